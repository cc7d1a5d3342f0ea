"""Finds why a job failed, in its own log or else in SLURM's."""

import logging
import re
from collections.abc import Iterable
from pathlib import Path

from snakemake_interface_logger_plugins.common import LogEvent

from evenslice.steps.client import FAILED

CAUSE_LINES = 25
# Where the useful part of the SLURM executor's message ends.
TRAILERS = "sbatch call:", "For further error details", "Detailed failure reason unavailable"
# Newer versions begin a line with the time, where older ones name the daemon.
_FROM_SLURM = r"(slurmstepd\S*:|\[\S+\]) error: "
_SLURM_RUN = "SLURM run ID: "
_SET = "Ask for more with --set-resources train_slice:{}."
_ADVICE = {
    "sbatch failed": "Check the partition, the account and their limits in the profile.",
    "TIMEOUT|DUE TO TIME LIMIT": _SET.format("runtime=MINUTES"),
    "OUT_OF_MEMORY|oom.kill|memory limit": _SET.format("mem_mb=MEGABYTES"),
}


class JobWatcher(logging.Filter):
    """Notes what Snakemake's messages say of the jobs, and lets all of them pass."""

    def __init__(self) -> None:
        super().__init__()
        self.causes: dict[str, None] = {}
        # The name that SLURM's executor gives all of its jobs.
        self.slurm_job_name: str | None = None

    def filter(self, record: logging.LogRecord) -> bool:
        fields = vars(record)
        if fields.get("event") in (LogEvent.JOB_ERROR, LogEvent.GROUP_ERROR):
            logs = (log for job in fields.get("job_error_info", [fields]) for log in job["log"])
            causes = (logged_cause(log, only_if_failed=True) for log in logs)
            self.causes |= dict.fromkeys(filter(None, causes))
        elif str(record.msg).startswith(_SLURM_RUN):
            self.slurm_job_name = str(record.msg).removeprefix(_SLURM_RUN)
        return True


def logged_cause(log: str, only_if_failed: bool = False) -> str:
    lines = _lines(log)
    if only_if_failed and FAILED not in lines:
        return ""
    return "\n".join([line for line in lines if line != FAILED][-CAUSE_LINES:])


def cluster_cause(message: str | None, slurm_logs: Iterable[str]) -> str:
    """Join the executor's message, the errors in SLURM's log, and advice on them."""
    lines = [line for log in slurm_logs for line in _lines(log)]
    slurm_lines = [*dict.fromkeys(line for line in lines if re.match(_FROM_SLURM, line))]
    summary = re.split("|".join(TRAILERS), message or "")[0].strip()
    # If SLURM names no error, the log's end shows why our job never began, such as a lost library.
    cause = "\n".join(filter(None, [summary, *(slurm_lines or lines)[-CAUSE_LINES:]]))
    advice = [text for signs, text in _ADVICE.items() if re.search(signs, cause, re.IGNORECASE)]
    return "\n".join([cause, *advice[:1]])


def _lines(log: str) -> list[str]:
    return Path(log).read_text(errors="replace").splitlines() if Path(log).is_file() else []
