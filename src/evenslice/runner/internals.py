"""All that is asked of Snakemake beyond its documented interface, each with its reason."""

from collections.abc import AsyncIterator, Callable, Collection, Iterable
from types import SimpleNamespace
from typing import Any

from snakemake.io import checkpoint_target

from evenslice.runner.interrupts import on_interrupt
from evenslice.runner.labels import Label, in_words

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


def _checkpoints(workflow: Any, output: str) -> list[Any]:
    return [job for job in workflow.dag.jobs if job.is_checkpoint and output in job.output]


def has_run(workflow: Any, output: str) -> bool:
    """Of a checkpoint. Its `get` also passes if the jobs before it are still to be found."""
    return any(map(workflow.dag.finished, _checkpoints(workflow, output)))


def judge_again_after(workflow: Any, output: str) -> None:
    """Until a checkpoint has run, every job behind it counts as out of date. Snakemake judges only
    the nearest ones again, so a user's rule would run though its input had not changed."""
    dag = workflow.dag
    for job in dag.bfs(dag.depending, *_checkpoints(workflow, output)):
        dag.reason(job).updated_input_run.clear()


def for_order_only(file: Any) -> Any:
    """A job with such an input follows a job that makes it, but is not out of date by any time,
    code or changed input. Rerun triggers cannot be set for one rule."""
    return checkpoint_target(file)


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


def label_jobs(workflow: Any, label_of: Callable[[str], Label]) -> None:
    """--dag shows a job's wildcards, and --summary its files. Ours are hashes, because arms share
    their jobs."""
    wildcards_of, summary = workflow.dag.new_wildcards, workflow.dag.summary

    def labels_of(job: Any) -> Any:
        return (label_of(job.output[0]).items() if job.output else None) or wildcards_of(job)

    async def labelled_summary(detailed: bool) -> AsyncIterator[str]:
        yield f"{await anext(lines := summary(detailed=detailed))}\tjob"
        async for line in lines:
            output = line.partition("\t")[0]
            yield f"{line}\t{in_words(label_of(output)) or '-'}"

    workflow.dag.new_wildcards, workflow.dag.summary = labels_of, labelled_summary
