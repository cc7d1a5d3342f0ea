"""All that is asked of Snakemake beyond its documented interface. Each has its reason."""

from collections.abc import AsyncIterator, Callable
from importlib import import_module
from typing import Any

from snakemake.resources import Resources

from evenslice.plan.labels import Label, in_words
from evenslice.runner.server import hidden_modules


def keep_cluster_reasons(workflow: Any) -> None:
    """When a group fails, Snakemake drops the executor's message, such as that time ran out, before
    any logger sees it. It does log any other argument."""
    executor = workflow.scheduler._executor
    report = executor.print_job_error

    def report_with_reason(job: Any, msg: str | None = None, **details: Any) -> None:
        report(job, msg, reason=msg, **details)

    executor.print_job_error = report_with_reason


def allow_jobs_at_once(workflow: Any, count: int) -> None:
    """Within a cluster's job, Snakemake sets `--jobs 1`, and has no setting to raise it again."""
    workflow.register_resource("_nodes", count)


def call_error_hook(workflow: Any) -> None:
    """Run the user's `onerror`. Snakemake itself does so only after one of its jobs has failed."""
    hook = workflow.globals.get("onerror")
    if hook and not workflow.execution_settings.no_hooks:
        hook()


def import_smart_open_without_clouds() -> None:
    """Snakemake reads even a local Snakefile with smart_open, which imports the client of every
    cloud that is installed. That takes longer than all the rest of a small call."""
    remote = [f"smart_open.{name}" for name in ("azure", "gcs", "s3", "ssh")]
    with hidden_modules(remote):
        import_module("smart_open")


def forget_which_files_exist(workflow: Any) -> None:
    """While it builds its graph, Snakemake lists each folder only once. A night changes them."""
    workflow.iocache.deactivate()


def default_resource(workflow: Any, name: str, wildcards: Any, **job: Any) -> str | None:
    """A resource that a rule sets for some jobs hides the profile's default from the others."""
    defaults = Resources.from_mapping(workflow.resource_settings.default_resources or {})
    return defaults.get(name).evaluate(wildcards, async_run=workflow.async_run, **job).value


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
