"""What a study's plan is made from: its samples and its assignments."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from evenslice.config.build_targets import BuildTarget
from evenslice.config.study import Study
from evenslice.datasets.records.selection import Records
from evenslice.errors import EvensliceError
from evenslice.plan.plan_inputs import PlanInputs
from evenslice.sharding.assignment import Assignment, assign
from evenslice.sharding.synthesis import Sample, after_requests, draw_sample
from evenslice.store import checksums, files, paths, tables

# Ascending positions take a few bits each in this encoding.
_COUNTING: Mapping[str, Any] = tables.PLAIN | {"column_encoding": "DELTA_BINARY_PACKED"}


@contextmanager
def naming(key: str) -> Iterator[None]:
    """Put the config key in front of an error."""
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
    study, samples = (
        plan_inputs.context.studies[build_target],
        draw_samples(plan_inputs, build_target, records),
    )
    for drawn in (samples.__iter__, partial(_after_each_round, build_target, study, samples)):
        for arm_name, arm in study.arms.items():
            model = study.model_of(arm, plan_inputs.context.datasets[study.dataset])
            for sample in drawn():
                with naming(f"{build_target.setting}.arms.{arm_name}"):
                    yield assign(sample, study, arm, model.info.resumes)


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
    """By arm and repeat, and then those of any rounds. On a full disk they are not stored."""
    path = plan_inputs.assignments[build_target]
    if stores and not checksums.is_intact(path):
        with suppress(OSError):
            _store(path, _assign_all(plan_inputs, build_target, records))
    return (
        load_assignments(path)
        if checksums.is_intact(path)
        else _assign_all(plan_inputs, build_target, records)
    )


def _store(path: str, assignments: Iterator[Assignment]) -> None:
    facts, facts_file = [], paths.companion(path, "json")

    def parts() -> Iterator[Any]:
        for assignment in assignments:
            facts.append(assignment.facts)
            yield assignment.places

    tables.write_parts(path, parts(), **_COUNTING)
    files.write_json(facts_file, {"facts": facts}, indent=None)
    checksums.write(path, [facts_file])


def load_assignments(path: str) -> Iterator[Assignment]:
    for part, facts in enumerate(files.read_json(paths.companion(path, "json"))["facts"]):
        yield Assignment(tables.read_part(path, part, ["row", "shard", "slice"]), facts)
