"""All that is asked of Snakemake beyond its documented interface, each with its reason."""

from collections.abc import Callable, Collection, Iterable
from types import SimpleNamespace
from typing import Any

from snakemake.io import IOFile

from evenslice.runner.interrupts import on_interrupt

# Snakemake's default: so many jobs in so many seconds.
DEFAULT_RATE = (100, 1)


def lift_rate_limit(workflow: Any) -> None:
    """The limiter leaves a timer that renews itself for every finished job, so the scheduler's
    work would grow with the square of the jobs. No option turns it off."""
    limit = workflow.scheduling_settings.max_jobs_per_timespan
    if limit and (limit.max_jobs, limit.timespan) == DEFAULT_RATE:
        workflow.scheduling_settings.max_jobs_per_timespan = None


def keep_cluster_reasons(workflow: Any) -> None:
    """When a group fails, Snakemake drops the executor's message, such as that time ran out, before
    any logger sees it. It does log any other argument."""
    executor = workflow.scheduler._executor
    report = executor.print_job_error

    def report_with_reason(job: Any, msg: str | None = None, **details: Any) -> None:
        report(job, msg, reason=msg, **details)

    executor.print_job_error = report_with_reason


def cancel_cluster_jobs_on_interrupt(workflow: Any) -> None:
    """On SIGTERM Snakemake would wait for them, and no hook is told of a signal."""
    executor = workflow.scheduler._executor
    on_interrupt(lambda: executor.cancel_jobs(list(executor.active_jobs)))


def insist_on(workflow: Any, output: str) -> None:
    """Snakemake does not miss a checkpoint's output while the files behind it exist."""
    workflow.dag.forcefiles.add(output)


def judge_again_after(workflow: Any, checkpoint: str) -> None:
    """Until a checkpoint has run, every job behind it counts as out of date. Snakemake judges only
    the nearest ones again, so a user's rule would run whenever there was any planning."""
    dag = workflow.dag
    for job in dag.bfs(dag.depending, *(job for job in dag.jobs if job.rule.name == checkpoint)):
        dag.reason(job).updated_input_run.clear()


def postpone_limits(workflow: Any, rules: Collection[str]) -> Callable[[Iterable[str]], None]:
    """--until and --omit-from cut the graph before the checkpoint has added the jobs of `rules`,
    which leaves nothing to do. Returns what applies them, given the files that are to be made."""
    dag = workflow.dag
    until = set() if dag.untilrules.isdisjoint(rules) else set(dag.untilrules)
    omitted = dag.omitrules.intersection(rules)
    dag.untilrules -= until
    dag.omitrules -= omitted

    def apply(wanted: Iterable[str]) -> None:
        if until or dag.omitrules or omitted:
            dag.untilrules |= until
            dag.omitrules |= omitted
            # Once the jobs that asked for a file are cut off, nothing else would miss it.
            dag.targetfiles.update(wanted)
            # No job that follows one of --until is ever started, though it be the next slice.
            dag.dag_processors.append(SimpleNamespace(process=dag.untilrules.clear))

    return apply


def disregard_changed_inputs(workflow: Any, output: str, inputs: Iterable[str]) -> None:
    """A file that is named by its key holds, though the same rows now come from another file.
    Rerun triggers cannot be set for one rule, so this does what --cleanup-metadata does."""
    if workflow.persistence.input(IOFile(output)) not in (None, sorted(inputs)):
        workflow.persistence.cleanup_metadata(IOFile(output))


def label_graph(workflow: Any, label_of: Callable[[str], dict[str, Any]]) -> None:
    """--dag labels a job by its wildcards. Ours is a hash, because arms share their jobs."""
    wildcards_of = workflow.dag.new_wildcards

    def labels_of(job: Any) -> Any:
        return (label_of(job.output[0]).items() if job.output else None) or wildcards_of(job)

    workflow.dag.new_wildcards = labels_of
