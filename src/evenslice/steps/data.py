"""Run a frozen backbone or a sentence encoder over the records."""

from typing import cast

import numpy as np

from evenslice.datasets.records import storage
from evenslice.datasets.records.storage import Stored
from evenslice.forgetting import head_starts
from evenslice.plan.specs import EmbeddingSpec, FeatureSpec
from evenslice.steps.embedding import embed_texts
from evenslice.steps.job import Job
from evenslice.store import paths


def extract_features(job: Job[FeatureSpec | EmbeddingSpec]) -> None:
    if "encoder" in job.spec:
        embed_texts(cast(Job[EmbeddingSpec], job))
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
