"""`evenslice forget --dry-run`: plans with and without the request, in memory, and compares."""

from collections.abc import Collection, Iterator
from typing import Any

from evenslice.config.settings import Settings
from evenslice.datasets.records import build_records
from evenslice.forgetting.deletions import check_list
from evenslice.jobs.blueprint import Blueprint
from evenslice.jobs.plan import Plan, Task, history_of
from evenslice.jobs.planner import Planner
from evenslice.jobs.planning import assign_all, draw_samples
from evenslice.jobs.reading import open_source
from evenslice.jobs.survey import Survey
from evenslice.reporting.wording import joined


def preview(settings: Settings, datasets: list[str], ids: list[str]) -> str:
    blueprint = Blueprint(Survey.take(settings, download=False))
    before, after = Planner(blueprint), Planner(blueprint)
    for name in datasets:
        listed = check_list(settings, name)
        _plan(before, name, listed)
        _plan(after, name, {*listed, *ids})
    plan = after.finish()
    stored = _stored(before.finish())
    work = plan.outstanding(_stored(plan), exists=stored.__contains__)
    training = plan.of_kind("checkpoints")
    share = _samples(work) / max(_samples(training), 1)
    lines = [
        line
        for study, summary in plan.summaries().items()
        for entry in plan.tasks[summary].spec["ensembles"]
        for line in _describe(study, entry, work)
    ]
    total = (
        f"This would retrain {len(work):,} of {len(training):,} checkpoints, which is {share:.1%} "
        "of the training of all arms together. Nothing was changed."
    )
    return "\n".join([*lines, total])


def _plan(planner: Planner, dataset: str, forgotten: Collection[str]) -> None:
    settings = planner.blueprint.survey.settings
    source = open_source(settings, dataset)
    records, _ = build_records(source, settings.datasets[dataset], settings.seed, forgotten)
    for name, study in settings.studies.items():
        if study.dataset == dataset:
            samples = draw_samples(name, study, records, settings.seed)
            planner.add_study(name, records, assign_all(name, study, samples))


def _stored(plan: Plan) -> set[str]:
    traced = (history_of(path) for path, task in plan.tasks.items() if task.traced)
    return {*plan.kept_checkpoints(), *traced}


def _samples(tasks: dict[str, Task]) -> int:
    return sum(task.samples for task in tasks.values())


def _describe(study: str, entry: dict[str, Any], work: dict[str, Task]) -> Iterator[str]:
    if jobs := [job for job in entry["jobs"] if job["path"] in work]:
        share = sum(job["samples"] for job in jobs) / sum(job["samples"] for job in entry["jobs"])
        first = {job["shard"]: job["slice"] for job in sorted(jobs, key=lambda job: -job["slice"])}
        places = joined(f"shard {shard} from slice {first[shard]}" for shard in sorted(first))
        ensemble = f"{study}, {entry['arm']}, repeat {entry['repeat']}"
        yield f"{ensemble}: {places} ({share:.0%} of its own training)"
