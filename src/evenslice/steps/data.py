"""Run a frozen backbone or a sentence encoder over the records."""

from collections.abc import Sequence
from typing import cast

import numpy as np

from evenslice.datasets import progress
from evenslice.datasets.records import storage
from evenslice.datasets.records.storage import Stored
from evenslice.forgetting import head_starts
from evenslice.learners.interface import Layout, Setup
from evenslice.learners.text.embeddings import Embeddings
from evenslice.learners.text.encoder_files import read_files
from evenslice.plan.specs import EmbeddingSpec, FeatureSpec
from evenslice.steps.job import Job, note, note_progress
from evenslice.store import files, paths


def extract_features(job: Job[FeatureSpec | EmbeddingSpec]) -> None:
    if "encoder" in job.spec:
        _embed_texts(cast(Job[EmbeddingSpec], job))
    else:
        _run_backbone(cast(Job[FeatureSpec], job))


def _run_backbone(job: Job[FeatureSpec]) -> None:
    from evenslice.learners.backbone import FrozenBackbone
    from evenslice.learners.neural.runtime import configure

    spec = job.spec
    records = Stored.open(spec["records"])
    configure(setup := job.plan_inputs.context.torch_setup(convolutional=True))
    shape = records.description["layout"]["shape"]
    backbone = FrozenBackbone(spec["name"], shape, spec["weights"], setup)

    def compute(rows: np.ndarray) -> np.ndarray:
        return np.concatenate([backbone.features(batch) for batch in records.batches(rows)])

    layout = {"kind": "features", "shape": [backbone.width], "numbers": 0}
    load = storage.reusing(head_starts.features_for(job.output), records["content"], compute)
    storage.write_inputs(
        job.output, records.frame(["content"]), {"layout": layout, "dtype": "float32"}, load
    )
    job.discard([paths.beside("starts", job.output)])
    job.write_checksums()


def _embed_texts(job: Job[EmbeddingSpec]) -> None:
    """Run a sentence encoder over the texts that it has not encoded before."""
    from evenslice.learners.neural.runtime import configure
    from evenslice.learners.text.encoder import SentenceEncoder

    spec = job.spec
    context, name, records = job.plan_inputs.context, spec["encoder"], Stored.open(spec["records"])
    configure(setup := Setup(context.device, threads=context.settings.compute.threads))
    encoder = SentenceEncoder(read_files(context.encoders[name]), name, setup)

    def encode(texts: Sequence[str]) -> np.ndarray:
        with progress.reported_to(note_progress):
            vectors, cut = encoder(texts)
        print(f"Encoded {len(texts):,} texts")
        if cut:
            most = encoder.settings.most_tokens
            note(f"New texts cut at the {most:,} tokens that {name} takes: {cut:,}.")
        return vectors

    start = head_starts.features_for(job.output)
    known = Embeddings.stored_in(start) if start else Embeddings.none(encoder.settings.width)
    layout = Layout(**records.description["layout"])
    known = known.completed(records.batches(np.arange(len(records))), layout, encode)
    files.remove(paths.PROGRESS)
    job.confirm_plan()
    known.write(job.output, records)
    job.discard([paths.beside("starts", job.output)])
    job.write_checksums()
