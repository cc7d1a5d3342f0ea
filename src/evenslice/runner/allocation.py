"""Keeps the jobs that run at once within the memory and cores that they really have."""

import os
from typing import Any

from evenslice.steps.client import SERVED
from evenslice.steps.memory import available_mb

# SLURM's own variable does not reach a job's step: Snakemake's executor removes it.
ALLOCATED_MB = "EVENSLICE_ALLOCATED_MB"
# Every job's estimate includes the libraries, which the jobs of a fork server share.
SHARED_MB = 1_500


def is_in_own_slurm_job() -> bool:
    """As opposed to a local run that the user has started inside an allocation."""
    return "SLURM_JOB_ID" in os.environ and os.environ["SLURM_JOB_ID"] != os.getenv(SERVED)


def limit_slurm_step(workflow: Any) -> None:
    """Snakemake sizes a group's job for a few of ours at once, but starts it with no limits."""
    if "SLURM_STEP_ID" not in os.environ:  # the batch script, which starts the step
        os.environ[ALLOCATED_MB] = os.getenv("SLURM_MEM_PER_NODE", "")
        return
    if cores := os.getenv("SLURM_CPUS_PER_TASK"):
        workflow.register_resource("_cores", int(cores))
    if int(os.getenv(ALLOCATED_MB) or 0):
        workflow.register_resource("mem_mb", int(os.environ[ALLOCATED_MB]))


def limit_local_run(workflow: Any) -> None:
    """Several jobs on a large set of photos would not fit at once. `--resources` overrides this."""
    if workflow.global_resources.get("mem_mb").value is None:
        workflow.register_resource("mem_mb", available_mb() + SHARED_MB * workflow.cores)
