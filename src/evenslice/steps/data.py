"""Read a source into records, and run a frozen backbone over them."""

from pathlib import Path

import numpy as np

from evenslice.datasets import progress
from evenslice.datasets.records import storage
from evenslice.datasets.records.storage import Stored
from evenslice.errors import EvensliceError, message_of
from evenslice.forgetting import exports, head_starts
from evenslice.journal.history import History
from evenslice.plan.specs import FeatureSpec
from evenslice.plan.survey import Survey
from evenslice.steps.job import ExportOutcome, Job, tell
from evenslice.store import files, paths


def read_export(job: Job) -> None:
    """An export that is refused fails the run at its end, so that it holds up no request."""
    name, survey = Path(job.output).stem, Survey.from_dict(job.intent.survey)
    outcome, fingerprint = ExportOutcome(), job.intent.fingerprints[name]
    try:
        if fingerprint is None:
            raise EvensliceError(f"The source of {name} cannot be read in this run.")
        with progress.reported_to(_note_progress):
            outcome.records, remarks = exports.read_export(
                History.writer(), survey, name, fingerprint, job.intent.allowed
            )
        for remark in remarks:
            tell("Note", remark)
    except (EvensliceError, OSError) as error:
        outcome.refusal = message_of(error)
    files.remove(paths.PROGRESS)
    files.write_json(job.output, outcome.model_dump())


def _note_progress(doing: str, fraction: float) -> None:
    Path(paths.PROGRESS).write_text(f"{doing}: {fraction:.0%}")


def extract_features(job: Job) -> None:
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
    job.discard([paths.start_of(job.output)])
    job.seal()
