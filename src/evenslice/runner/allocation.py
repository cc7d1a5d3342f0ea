"""Keeps the jobs that run at once within the memory and cores that they really have."""

import os
from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import Any

from evenslice.steps.client import SERVED

# SLURM's own variable does not reach a job's step: Snakemake's executor removes it.
ALLOCATED_MB = "EVENSLICE_ALLOCATED_MB"
# Every job's estimate includes the libraries, which the jobs of a fork server share.
SHARED_MB = 1_500
OWN_CGROUPS, CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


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
        physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        available_mb = min([physical, *_cgroup_limits()]) >> 20
        workflow.register_resource("mem_mb", available_mb + SHARED_MB * workflow.cores)


def _cgroup_limits() -> Iterator[int]:
    """In bytes: those of this process's cgroup, as in a container, and of each group above it."""
    for line in _read(OWN_CGROUPS).splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers:  # version 2
            root, name = CGROUPS, "memory.max"
        elif "memory" in controllers.split(","):
            root, name = CGROUPS / controllers, "memory.limit_in_bytes"
        else:
            continue
        # A container may be told the host's name for its group, yet see that group as the root.
        own = PurePath(group.lstrip("/"))
        limits = (_read(root / folder / name).strip() for folder in [own, *own.parents])
        yield from (int(limit) for limit in limits if limit.isdigit())


def _read(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
