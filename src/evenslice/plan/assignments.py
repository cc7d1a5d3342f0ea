"""Draws a study's training samples, assigns them to shards and slices, and stores the result."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

import pandas as pd

from evenslice.config.build_targets import BuildTarget
from evenslice.config.study import Study
from evenslice.datasets.records.selection import Records
from evenslice.errors import EvensliceError
from evenslice.plan.plan_inputs import PlanInputs
from evenslice.sharding.assignment import Assignment, assign
from evenslice.sharding.synthesis import Sample, after_requests, draw_sample
from evenslice.store import checksums, files, paths, tables

# Ascending positions take a few bits each in this encoding.
_PARQUET_OPTIONS = {**tables.PLAIN, "column_encoding": "DELTA_BINARY_PACKED"}


@contextmanager
def naming(key: str) -> Iterator[None]:
    """Put this config key in front of the message of any error that is raised inside."""
    try:
        yield
    except EvensliceError as error:
        raise EvensliceError(f"{key}: {error}") from None


def draw_samples(
    plan_inputs: PlanInputs, build_target: BuildTarget, records: Records
) -> list[Sample]:
    study, seed = plan_inputs.context.studies[build_target], plan_inputs.context.settings.seed
    with naming(build_target.setting):
        if study.rehearsal and (file := study.rehearsal.file):
            plan_inputs.context.confirm_list(file)
        return [draw_sample(records, study, seed, repeat) for repeat in range(study.repeats)]


def _assign_all(
    plan_inputs: PlanInputs, build_target: BuildTarget, records: Records
) -> Iterator[Assignment]:
    study = plan_inputs.context.studies[build_target]
    dataset = plan_inputs.context.datasets[study.dataset]
    samples = draw_samples(plan_inputs, build_target, records)

    def of_arm(name: str, samples: Iterable[Sample]) -> Iterator[Assignment]:
        arm = study.arms[name]
        resumes = study.model_of(arm, dataset).info.resumes
        for sample in samples:
            with naming(f"{build_target.setting}.arms.{name}"):
                yield assign(sample, study, arm, resumes)

    for name in study.arms:
        yield from of_arm(name, samples)
    for name in study.arms:
        yield from of_arm(name, _after_each_round(build_target, study, samples))


def _after_each_round(
    build_target: BuildTarget, study: Study, samples: list[Sample]
) -> Iterator[Sample]:
    for sample in samples:
        for number in range(1, study.rounds + 1):
            assert study.rehearsal
            with naming(build_target.setting):
                yield after_requests(sample, study, study.rehearsal.after_round(number))


def assignments_of(
    plan_inputs: PlanInputs, build_target: BuildTarget, records: Records, stores: bool
) -> Iterator[Assignment]:
    """Yield one assignment for each arm and repeat, and then those of a rehearsal's rounds.

    If they cannot be stored, as on a full disk, they are computed in memory.
    """
    path = plan_inputs.assignments[build_target]
    if stores and not checksums.is_intact(path):
        with suppress(OSError):
            _store(path, _assign_all(plan_inputs, build_target, records))
    if checksums.is_intact(path):
        return load_assignments(path)
    return _assign_all(plan_inputs, build_target, records)


def _store(path: str, assignments: Iterator[Assignment]) -> None:
    facts, facts_file = [], paths.companion(path, "json")

    def parts() -> Iterator[pd.DataFrame]:
        for assignment in assignments:
            facts.append(assignment.facts)
            yield assignment.places

    tables.write_parts(path, parts(), **_PARQUET_OPTIONS)
    files.write_json(facts_file, {"facts": facts}, indent=None)
    checksums.write(path, [facts_file])


def load_assignments(path: str) -> Iterator[Assignment]:
    for part, facts in enumerate(files.read_json(paths.companion(path, "json"))["facts"]):
        yield Assignment(tables.read_part(path, part, ["row", "shard", "slice"]), facts)
