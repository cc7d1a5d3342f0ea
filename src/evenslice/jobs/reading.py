"""The job that reads a dataset's source into records."""

from pathlib import Path

import pandas as pd

from evenslice.config.settings import Settings
from evenslice.datasets import storage
from evenslice.datasets.fingerprint import fingerprint
from evenslice.datasets.records import Records, build_records, read_source
from evenslice.datasets.source import Source
from evenslice.errors import EvensliceError
from evenslice.forgetting.deletions import read_ids, source_of
from evenslice.forgetting.departures import readings
from evenslice.jobs.blueprint import owner
from evenslice.jobs.context import Context
from evenslice.store import files, paths, tables
from evenslice.store.keys import key_of


def open_source(settings: Settings, name: str) -> Source:
    return read_source(
        settings.datasets[name], settings.seed, settings.columns_read_by_studies(name)
    )


def load_records(path: str) -> Records:
    return Records(storage.read_index(path), tables.read_description(path))


def read_records(job: Context) -> None:
    survey = job.blueprint.survey
    name = owner(job.output, job.blueprint.records)
    dataset = survey.settings.datasets[name]
    forgotten = read_ids(survey.settings.deletion_list(name))
    source = open_source(survey.settings, name)
    records, inputs = build_records(source, dataset, survey.settings.seed, forgotten)
    matches = pd.Series(sorted(forgotten), dtype="str").isin(source.rows["subject"])
    records.description |= {
        "source": source_of(dataset),
        "forgotten": len(forgotten),
        # Positions in the sorted list, so that no artifact holds a forgotten id.
        "unmatched": matches.index[~matches].tolist(),
    }
    load = inputs.load
    if inputs.is_costly:
        alike = [p for p in readings(name) if tables.read_description(p)["layout"] == inputs.layout]
        load = storage.reusing(alike, inputs.content, load)
    unchecked = Path(paths.companion(job.output, "unchecked"))
    storage.write_inputs(str(unchecked), records.index, records.description, load)
    if (fingerprint(dataset), key_of(sorted(forgotten))) != (
        survey.sources[name],
        survey.deletions[name],
    ):
        files.remove(unchecked)
        raise EvensliceError(f"{dataset.source} or its deletion list changed just now. Run again.")
    unchecked.replace(job.output)
