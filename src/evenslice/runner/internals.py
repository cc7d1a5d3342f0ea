"""Every use of Snakemake beyond its documented interface. Check these after an upgrade of it."""

from collections.abc import AsyncIterator, Callable
from typing import Any

from snakemake.resources import Resources

from evenslice.learners.importing import import_without
from evenslice.plan.labels import Label, in_words


def keep_cluster_reasons(workflow: Any) -> None:
    """Pass the executor's message on a failed job, such as that time ran out, to our logger.

    For a group of jobs Snakemake drops that message, but it logs any other argument.
    """
    executor = workflow.scheduler._executor
    report = executor.print_job_error

    def report_with_reason(job: Any, msg: str | None = None, **details: Any) -> None:
        report(job, msg, reason=msg, **details)

    executor.print_job_error = report_with_reason


def allow_jobs_at_once(workflow: Any, count: int) -> None:
    """Raise the `--jobs 1` that Snakemake sets within a cluster's job. It has no option for it."""
    workflow.register_resource("_nodes", count)


def call_error_hook(workflow: Any) -> None:
    """Run the user's `onerror`. Snakemake itself does so only after one of its jobs has failed."""
    hook = workflow.globals.get("onerror")
    if hook and not workflow.execution_settings.no_hooks:
        hook()


def import_smart_open_without_clouds() -> None:
    """Import the library that Snakemake reads a Snakefile with, but not its cloud clients.

    Importing those takes longer than all the rest of a small call, and our Snakefile is on disk.
    """
    remote = [f"smart_open.{name}" for name in ("azure", "gcs", "http", "s3", "ssh", "webhdfs")]
    import_without("smart_open", remote)


def forget_which_files_exist(workflow: Any) -> None:
    """Drop Snakemake's cached listings of folders, which a night has just changed."""
    workflow.iocache.deactivate()


def default_resource(workflow: Any, name: str, wildcards: Any, **job: Any) -> str | None:
    """Return the profile's default for one job's resource.

    Once a rule sets a resource for some of its jobs, Snakemake gives the others no default.
    """
    defaults = Resources.from_mapping(workflow.resource_settings.default_resources or {})
    return defaults.get(name).evaluate(wildcards, async_run=workflow.async_run, **job).value


def label_jobs(workflow: Any, label_of: Callable[[str], Label]) -> None:
    """Name each job by its arm, shard and slice in --dag and --summary.

    They would show its wildcards and its files, which are only hashes.
    """
    wildcards_of, summary = workflow.dag.new_wildcards, workflow.dag.summary

    def labels_of(job: Any) -> Any:
        return (label_of(job.output[0]).items() if job.output else None) or wildcards_of(job)

    async def labelled_summary(detailed: bool) -> AsyncIterator[str]:
        yield f"{await anext(lines := summary(detailed=detailed))}\tjob"
        async for line in lines:
            output = line.partition("\t")[0]
            yield f"{line}\t{in_words(label_of(output)) or '-'}"

    workflow.dag.new_wildcards, workflow.dag.summary = labels_of, labelled_summary
