"""Keeps the jobs that run at once within the memory and cores that they really have."""

import atexit
import os
from collections.abc import Collection
from typing import Any

from evenslice.plan import stored
from evenslice.runner import internals
from evenslice.runner.memory import available_mb
from evenslice.runner.server import ForkServers
from evenslice.steps.client import NO_PLAN
from evenslice.steps.work import JobOutline

# Each job's estimate of its memory includes this much for the libraries. The jobs of a fork server
# share those, so a local run adds it back for each core.
SHARED_MB = 1_500


def prepare_step(workflow: Any) -> None:
    """Set up a call of Snakemake that a night has made. It runs none of the user's hooks."""
    workflow.onsuccess(lambda log: None)
    workflow.onerror(lambda log: None)
    if workflow.local_exec:
        workflow.onstart(lambda log: None)
        limit_local_run(workflow)
    else:
        workflow.onstart(lambda log: internals.keep_cluster_reasons(workflow))


def limit_local_run(workflow: Any) -> None:
    """Start only as many jobs at once as fit in memory, unless `--resources` sets a limit."""
    if workflow.global_resources.get("mem_mb").value is None:
        workflow.register_resource("mem_mb", available_mb() + SHARED_MB * workflow.cores)


def is_batch_job(workflow: Any) -> bool:
    """Whether this call of Snakemake is a job that SLURM's executor has submitted."""
    return bool(workflow.remote_exec and os.getenv("SLURM_JOB_ID"))


def prepare_remote_job(workflow: Any, jobs: Collection[JobOutline]) -> None:
    """Start fork servers within a cluster's job, since it may hold many jobs of ours."""
    if not (workflow.remote_exec and jobs):
        return
    plans = {job.plan for job in jobs} - {NO_PLAN}
    needs_timm = any(stored.raw_context(key)["weights"] for key in plans)
    servers = ForkServers(needs_timm).__enter__()
    atexit.register(servers.close)
    if not is_batch_job(workflow):
        return
    # Snakemake sizes the SLURM job for several of ours at once, but would then start one at a time.
    cores, threads = int(os.getenv("SLURM_CPUS_PER_TASK") or 1), max(job.threads for job in jobs)
    internals.allow_jobs_at_once(workflow, max(cores // threads, 1))
    if megabytes := int(os.getenv("SLURM_MEM_PER_NODE") or 0):
        workflow.register_resource("mem_mb", megabytes)
