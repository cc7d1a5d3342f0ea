"""Run a frozen backbone or a sentence encoder over the records."""

import numpy as np

from evenslice.datasets.records import storage
from evenslice.datasets.records.storage import Stored
from evenslice.forgetting import head_starts
from evenslice.plan.specs import FeatureSpec
from evenslice.steps.embedding import embed_texts
from evenslice.steps.job import Job
from evenslice.store import paths


def extract_features(job: Job) -> None:
    (embed_texts if "encoder" in job.spec else _run_backbone)(job)


def _run_backbone(job: Job) -> None:
    from evenslice.learners.backbone import feature_extractor
    from evenslice.learners.neural.runtime import configure

    spec: FeatureSpec = job.spec
    records = Stored.open(spec["records"])
    configure(setup := job.blueprint.survey.torch_setup(convolutional=True))
    shape = records.description["layout"]["shape"]
    extract, width = feature_extractor(spec["name"], shape, spec["weights"], setup)

    def compute(rows: np.ndarray) -> np.ndarray:
        return np.concatenate([extract(batch) for batch in records.batches(rows)])

    layout = {"kind": "features", "shape": [width], "numbers": 0}
    load = storage.reusing(head_starts.features_for(job.output), records["content"], compute)
    storage.write_inputs(
        job.output, records.frame(["content"]), {"layout": layout, "dtype": "float32"}, load
    )
    job.discard([paths.beside("starts", job.output)])
    job.seal()
