"""What a plan is made from: records, samples and assignments, stored or made on the spot."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import cast

from evenslice.config.dataset import Dataset
from evenslice.config.serve import SERVED_STUDY
from evenslice.config.study import Study
from evenslice.datasets.records import storage
from evenslice.datasets.records.building import Description, Records, read_source
from evenslice.datasets.source import Source
from evenslice.errors import EvensliceError
from evenslice.plan.blueprint import Blueprint
from evenslice.sharding.assignment import Assignment, assign
from evenslice.sharding.synthesis import Sample, draw_sample, size_groups
from evenslice.store import files, paths, tables


@lru_cache(maxsize=1)
def _parse(dataset: str, seed: int, extras: str, fingerprint: str) -> Source:
    return read_source(Dataset.model_validate_json(dataset), seed, json.loads(extras))


def open_source(blueprint: Blueprint, name: str) -> Source:
    """A process parses the same source only once."""
    settings, survey = blueprint.survey.settings, blueprint.survey
    given, extras = settings.datasets[name].given(), settings.columns_read_by_studies(name)
    return _parse(json.dumps(given), settings.seed, json.dumps(extras), survey.sources[name])


def load_records(path: str, lean: bool = False) -> Records:
    """For planning, `lean` leaves out the ids, and gives texts as categories."""
    index = storage.read_lean_index(path) if lean else storage.read_index(path)
    return Records(index, cast(Description, tables.read_description(path)))


@contextmanager
def naming(key: str) -> Iterator[None]:
    """Put the config key in front of an error."""
    try:
        yield
    except EvensliceError as error:
        raise EvensliceError(f"{key}: {error}") from None


def key_of_study(name: str) -> str:
    """Where a planned study stands in the config."""
    is_served = name.startswith(SERVED_STUDY)
    return f"serve.{name.removeprefix(SERVED_STUDY)}" if is_served else f"studies.{name}"


def draw_samples(name: str, study: Study, records: Records, seed: int) -> list[Sample]:
    with naming(key_of_study(name)):
        return [draw_sample(records, study, seed, repeat) for repeat in range(study.repeats)]


def assign_all(
    name: str, study: Study, dataset: Dataset, samples: list[Sample]
) -> Iterator[Assignment]:
    for arm_name, arm in study.arms.items():
        for sample in samples:
            with naming(f"{key_of_study(name)}.arms.{arm_name}"):
                yield assign(sample, study, arm, study.model_of(arm, dataset).info.resumes)


def load_samples(blueprint: Blueprint, name: str, records: Records) -> list[Sample]:
    settings = blueprint.survey.settings
    study = blueprint.studies[name]
    return [
        Sample(
            records.index.iloc[tables.read_part(blueprint.samples[name], repeat)["row"]],
            size_groups(study, records.classes, repeat),
            settings.seed,
            repeat,
        )
        for repeat in range(study.repeats)
    ]


def load_assignments(blueprint: Blueprint, name: str) -> Iterator[Assignment]:
    path = blueprint.assignments[name]
    for part, facts in enumerate(files.read_json(paths.companion(path, "json"))["facts"]):
        yield Assignment(tables.read_part(path, part, ["row", "shard", "slice"]), facts)
