"""Draw the samples, assign the shards, write the plan, and erase what it does not name."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from evenslice.config.study import Study
from evenslice.datasets.records.building import Records
from evenslice.forgetting import closing
from evenslice.plan import inputs
from evenslice.plan.blueprint import owner
from evenslice.plan.planner import make_plan
from evenslice.plan.tasks import Plan
from evenslice.steps.job import Job
from evenslice.store import files, paths, tables

# Ascending positions take a few bits each in this encoding.
_COUNTING: dict[str, Any] = tables.PLAIN | {"column_encoding": "DELTA_BINARY_PACKED"}


def _study(job: Job, named: dict[str, str]) -> tuple[str, Study, Records]:
    name = owner(job.output, named)
    study = job.blueprint.studies[name]
    return name, study, inputs.load_records(job.blueprint.records[study.dataset], lean=True)


def synthesize_imbalance(job: Job) -> None:
    name, study, records = _study(job, job.blueprint.samples)
    samples = inputs.draw_samples(name, study, records, job.blueprint.survey.settings.seed)
    parts = (pd.DataFrame({"repeat": s.repeat, "row": s.rows.index}) for s in samples)
    tables.write_parts(job.output, parts, **_COUNTING)
    job.seal([job.blueprint.records[study.dataset]])


def assign_shards(job: Job) -> None:
    """One row group for each arm and repeat."""
    name, study, records = _study(job, job.blueprint.assignments)
    facts, facts_file = [], paths.companion(job.output, "json")

    def parts() -> Iterator[pd.DataFrame]:
        samples = inputs.load_samples(job.blueprint, name, records)
        dataset = job.blueprint.survey.settings.datasets[study.dataset]
        for assignment in inputs.assign_all(name, study, dataset, samples):
            facts.append(assignment.facts)
            yield assignment.places

    tables.write_parts(job.output, parts(), **_COUNTING)
    files.write_json(facts_file, {"facts": facts}, indent=None)
    job.seal([job.blueprint.records[study.dataset]], [facts_file])


def plan_jobs(job: Job) -> None:
    blueprint = job.blueprint
    studies = (
        (
            name,
            inputs.load_records(blueprint.records[study.dataset], lean=True),
            inputs.load_assignments(blueprint, name),
        )
        for name, study in blueprint.studies.items()
    )
    make_plan(blueprint, studies).write(job.run)


def erase_stale(job: Job) -> None:
    job.clear_stamps()
    plan = Plan.read(job.run)
    plan.remove_unfinished()
    closing.erase_before_training(job.blueprint, plan)
    job.stamp()
