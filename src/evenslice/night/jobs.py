"""Which jobs a step hands to Snakemake. Keys decide that: a job is due if its file is missing."""

import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping

from evenslice.exports.read_plans import ReadPlan
from evenslice.exports.trials import Trial
from evenslice.forgetting.replanning import Planned
from evenslice.night.options import Goals, Selection
from evenslice.plan import published
from evenslice.plan.labels import labels_in
from evenslice.steps.client import TABLES, TORCH
from evenslice.steps.work import JobOutline, Work
from evenslice.store import outputs, paths

Jobs = dict[str, JobOutline]
# By kind of artifact: the rule that makes it.
RULES = {
    "features": "extract_features",
    "checkpoints": "train_slice",
    "scores": "score_model",
    "selections": "select_candidate",
    "predictions": "evaluate_ensemble",
    "audits": "audit_ensemble",
    "summaries": "compute_metrics",
    "bundles": "build_served",
}


def for_reading(reads: Mapping[str, ReadPlan], folder: str = paths.CURRENT) -> Work:
    jobs = {}
    for name, plan in reads.items():
        parts = [paths.parts_read(name, number, folder) for number in range(len(plan.jobs))]
        schema = []
        if parts and name not in plan.context["schemas"]:  # all parts are read under one schema
            schema = [paths.inferred_schema(name, folder)]
            jobs[schema[0]] = JobOutline("infer_schema")
        jobs |= {output: JobOutline("read_parts", schema) for output in parts}
        jobs[paths.export(name, folder)] = JobOutline("read_export", parts)
    return Work(jobs=jobs, reads=dict(reads))


def for_trials(trials: Collection[Trial]) -> Work:
    jobs: Jobs = {}
    for trial in trials:
        for model_artifact, planned in trial.plans.items():
            jobs = for_artifacts(planned, [model_artifact]) | jobs
        model_artifact = trial.comparison.model_artifact
        judging = _outline(trial.plans[model_artifact], model_artifact)
        judging.rule, judging.label = "judge_export", {"served": trial.served_name}
        judging.needs = [one for one in trial.plans if one in jobs]
        jobs[paths.verdict(trial.served_name)] = judging
    return Work(jobs=jobs, comparisons={one.served_name: one.comparison for one in trials})


def for_artifacts(
    planned: Planned, wanted: Iterable[str], exists: Callable[[str], bool] = os.path.exists
) -> Jobs:
    """The jobs that must run before the wanted files exist."""
    due = planned.plan.outstanding(wanted, exists)
    labels = labels_in(planned.key, planned.plan) if due else {}
    jobs = {output: _outline(planned, output) for output in planned.plan.tasks if output in due}
    for output, job in jobs.items():
        job.needs = [need for need in due[output].needs if need in due]
        job.label = labels.get(output, {})
    return jobs


def _outline(planned: Planned, output: str) -> JobOutline:
    task, context = planned.plan.tasks[output], planned.plan_inputs.context
    uses_gpu = task.heavy_import == TORCH and context.device == "cuda"
    return JobOutline(
        "unlearn_model" if paths.UNLEARNED in output else RULES[paths.kind_of(output)],
        plan=planned.key,
        libraries=task.heavy_import or TABLES,
        threads=context.settings.compute.threads,
        gpu=context.settings.compute.slurm if uses_gpu else None,
        seconds=task.seconds,
        memory_mb=task.memory_mb,
        short=task.short,
    )


def for_goals(
    planned: Planned,
    goals: Goals,
    stamps: str = paths.STAMPS,
    exists: Callable[[str], bool] = os.path.exists,
    is_current: Callable[[str, str], bool] = outputs.is_current,
) -> Jobs:
    """The jobs that are due for these goals.

    `is_current` says whether the published files behind a checksum file have the given key.
    """
    plan, plan_inputs = planned.plan, planned.plan_inputs
    publishing: Jobs = {}
    wanted: list[str] = []
    for study, summary in plan.summaries().items():
        if not (goals.all_studies or study in goals.studies):
            continue
        wanted += (needs := [summary, *plan.tasks[summary].needs])
        if not is_current(
            paths.results_checksums(study), published.results_key(plan_inputs, summary)
        ):
            publishing[paths.results_stamp(study, stamps)] = JobOutline("publish_results", needs)
    if plan.summaries():
        key = published.figures_key(plan_inputs, plan)
        if goals.figures and not is_current(paths.FIGURES_CHECKSUMS, key):
            publishing[paths.figures_stamp(stamps)] = JobOutline("draw_figures", [*publishing])
        key = published.report_key(plan_inputs, plan)
        if goals.report and not is_current(paths.REPORT_CHECKSUMS, key):
            needs = [*publishing, *plan.model_artifacts().values()]
            publishing[paths.report_stamp(stamps)] = JobOutline("write_report", needs)

    if goals.checkpoints:  # each one, so that a missing one is rebuilt even if its successor exists
        wanted += plan.kept_checkpoints()
    if goals.served:
        wanted += plan.model_artifacts().values()
    jobs = for_artifacts(planned, wanted, exists) | publishing
    for job in publishing.values():
        job.plan, job.needs = planned.key, [need for need in job.needs if need in jobs]
    return jobs


def whole_graph(planned: Planned, goals: Goals, stamps: str = paths.STAMPS) -> Jobs:
    """All jobs for these goals, even those that are done."""
    return for_goals(planned, goals, stamps, lambda path: False, lambda checksum_file, key: False)


def named(jobs: Jobs, names: Collection[str]) -> list[str]:
    """The outputs of the jobs whose rule or output is one of these names."""
    return [output for output, job in jobs.items() if job.rule in names or output in names]


def with_all_before(jobs: Jobs, outputs: Iterable[str]) -> set[str]:
    return _reached(outputs, {output: job.needs for output, job in jobs.items()})


def with_all_after(jobs: Jobs, outputs: Iterable[str]) -> set[str]:
    users = defaultdict(list)
    for output, job in jobs.items():
        for need in job.needs:
            users[need].append(output)
    return _reached(outputs, users)


def _reached(first: Iterable[str], neighbours: Mapping[str, list[str]]) -> set[str]:
    waiting, found = list(first), set()
    while waiting:
        if (output := waiting.pop()) not in found:
            found.add(output)
            waiting += neighbours.get(output, [])
    return found


def without(jobs: Jobs, names: Collection[str]) -> Jobs:
    """Leaves out these rules or outputs, and all that waits for them."""
    left_out = with_all_after(jobs, named(jobs, names))
    return {output: job for output, job in jobs.items() if output not in left_out}


def limited(jobs: Jobs, selection: Selection) -> Jobs:
    """Applies --omit-from and --until."""
    jobs = without(jobs, selection.omitted)
    if not selection.until:
        return jobs
    needed = with_all_before(jobs, named(jobs, selection.until))
    return {output: job for output, job in jobs.items() if output in needed}


def forced(planned: Planned, goals: Goals, selection: Selection, stamps: str) -> Jobs:
    """The jobs that --forceall or --forcerun names, and all that follow from them."""
    if not (selection.forces_all or selection.forced):
        return {}
    graph = whole_graph(planned, goals, stamps)
    if selection.forces_all:
        return graph
    found = with_all_after(graph, named(graph, selection.forced))
    return {output: job for output, job in graph.items() if output in found}


def due_or_forced(
    planned: Planned,
    goals: Goals,
    again: Jobs,
    stamps: str = paths.STAMPS,
    exists: Callable[[str], bool] = os.path.exists,
) -> Jobs:
    """As `for_goals`, where the jobs in `again` count as not done."""
    studies = planned.plan.summaries()
    checksum_files = {
        paths.results_stamp(study, stamps): paths.results_checksums(study) for study in studies
    }
    checksum_files[paths.figures_stamp(stamps)] = paths.FIGURES_CHECKSUMS
    checksum_files[paths.report_stamp(stamps)] = paths.REPORT_CHECKSUMS
    stale = {checksum_file for stamp, checksum_file in checksum_files.items() if stamp in again}
    return for_goals(
        planned,
        goals,
        stamps,
        lambda path: path not in again and exists(path),
        lambda checksum_file, key: (
            checksum_file not in stale and outputs.is_current(checksum_file, key)
        ),
    )
