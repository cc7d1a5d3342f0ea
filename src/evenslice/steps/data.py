"""Read a source into records, and run a frozen backbone over them."""

from pathlib import Path

import numpy as np

from evenslice.datasets import progress
from evenslice.datasets.fingerprint import fingerprint
from evenslice.datasets.records import storage
from evenslice.datasets.records.building import build_records
from evenslice.errors import EvensliceError
from evenslice.forgetting import returns
from evenslice.forgetting.holdings import COLUMNS, readings
from evenslice.forgetting.ledger import Ledger, listed_column, source_of
from evenslice.forgetting.lists import read_ids
from evenslice.forgetting.survivors import derive_reading
from evenslice.forgetting.vanishing import check_vanished, holding_back_if_unreadable
from evenslice.plan.blueprint import owner
from evenslice.plan.inputs import open_source
from evenslice.plan.survey import list_digest, weights_name
from evenslice.steps.job import Job
from evenslice.store import artifacts, files, paths, seals, tables


def read_records(job: Job) -> None:
    name = owner(job.output, job.blueprint.records)
    forgotten = read_ids(job.blueprint.survey.settings.datasets[name].list_for(name))
    if list_digest(forgotten) != job.blueprint.survey.deletions[name]:
        raise EvensliceError(f"The deletion list of {name} changed just now. Run again.")
    with progress.reported_to(_note_progress):
        if not derive_reading(job.output, job.output, forgotten):
            _read_the_source(job, name, forgotten)
    files.remove(paths.PROGRESS, paths.held_back(name))
    job.seal([job.output])


def _note_progress(doing: str, fraction: float) -> None:
    Path(paths.PROGRESS).write_text(f"{doing}: {fraction:.0%}")


def _read_the_source(job: Job, name: str, forgotten: list[str]) -> None:
    survey = job.blueprint.survey
    dataset = survey.settings.datasets[name]
    with holding_back_if_unreadable(name, dataset, survey.sources[name]):
        source = open_source(job.blueprint, name)
    # A list may hold an id as an earlier release spelt it.
    spelt = source.rows["subject"] if source.former_subjects is None else source.former_subjects
    subjects = (
        source.rows["subject"].mask(spelt.isin(forgotten), spelt)
        if forgotten
        else source.rows["subject"]
    )
    if twins := returns.check_source(name, dataset, subjects, forgotten):
        ledger = Ledger.load(name)
        ledger.other_people = sorted({*ledger.other_people, *twins})
        ledger.save()
    with holding_back_if_unreadable(name, dataset, survey.sources[name]):
        records, inputs = build_records(source, dataset, survey.settings.seed, forgotten)
    check_vanished(name, dataset, survey.sources[name], records.index, forgotten)
    present = set(subjects[subjects.isin(forgotten)]) if forgotten else set()
    description = {
        **records.description,
        "source": source_of(dataset),
        "settings": dataset.given(),
        "column": listed_column(dataset),
        "fingerprint": survey.sources[name],
        "basis": job.blueprint.basis(name),
        "forgotten": len(forgotten),
        # Positions in the sorted list, so that no artifact holds a forgotten id.
        "unmatched": [at for at, entry in enumerate(sorted(forgotten)) if entry not in present],
    }
    load = inputs.load
    if inputs.is_costly:
        alike = [path for path, then in readings(name).items() if then["layout"] == inputs.layout]
        intact = [Path(path) for path in alike if seals.is_intact(path, thorough=False)]
        load = storage.reusing(intact, inputs.content, load)
    with files.atomic(job.output) as unchecked:
        storage.write_inputs(str(unchecked), records.index, description, load)
        if fingerprint(dataset) != survey.sources[name]:
            raise EvensliceError(f"{dataset.source} changed just now. Run again.")


def extract_features(job: Job) -> None:
    from evenslice.learners.backbone import feature_extractor
    from evenslice.learners.neural.runtime import configure

    survey, (dataset, model) = job.blueprint.survey, job.blueprint.features[job.output]
    records, backbone = job.blueprint.records[dataset], job.blueprint.backbone_key(model)
    index, described = (
        tables.read_table(records, ["content", *COLUMNS]),
        tables.read_description(records),
    )
    configure(setup := survey.torch_setup(convolutional=True))
    weights, shape = survey.weights[weights_name(model)]["path"], described["layout"]["shape"]
    extract, width = feature_extractor(str(model.pretrained), shape, weights, setup)

    def compute(rows: np.ndarray) -> np.ndarray:
        return np.concatenate([extract(batch) for batch in storage.read_in_batches(records, rows)])

    earlier = (p for p in artifacts.finished(dataset, "features") if seals.is_intact(p, False))
    alike = [Path(p) for p in earlier if tables.read_description(p)["backbone"] == backbone]
    description = {
        "layout": {"kind": "features", "shape": [width], "numbers": 0},
        "dtype": "float32",
        "backbone": backbone,
        "column": described["column"],
    }
    load = storage.reusing(alike, index["content"].to_numpy(), compute)
    storage.write_inputs(job.output, index, description, load)
    job.seal([job.output])
