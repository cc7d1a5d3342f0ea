"""The terminal during a run: one progress bar, and the cause of a failure."""

import logging
import time
from collections.abc import Mapping
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from threading import Thread
from typing import Any

from rich.markup import escape
from snakemake_interface_logger_plugins.base import LogHandlerBase
from snakemake_interface_logger_plugins.common import LogEvent

from evenslice.errors import failures
from evenslice.runner.failures import cluster_cause, logged_cause
from evenslice.steps.client import KILLED
from evenslice.store import paths

# Without a terminal, a line is printed this often instead.
SECONDS_BETWEEN_LINES = 20
# What Snakemake adds around a failed job, whose own log says more.
NOISE = (
    "Exiting because a job",
    "At least one job did not",
    "CalledProcessError",
    "Trying to restart",
)


class ProgressHandler(LogHandlerBase):
    writes_to_file = has_formatter = needs_rulegraph = False
    has_filter = True

    def __post_init__(self) -> None:
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeElapsedColumn

        # Only errors go to standard error, so that cron writes no mail when all is well.
        self.console, self.errors = (
            Console(stderr=stderr, markup=False, highlight=False, soft_wrap=True, emoji=False)
            for stderr in (False, True)
        )
        columns = BarColumn(), TaskProgressColumn(), TimeElapsedColumn(), "{task.fields[left]}"
        self.bar = Progress("{task.description}", *columns, console=self.console, transient=True)
        self.task = self.bar.add_task("Starting", total=None, left="")
        self.outputs: dict[int, str] = {}
        self.causes = set(failures)  # so that an earlier step's error is not shown again
        # The estimated seconds of each job that is still to finish.
        self.waiting: dict[str, float] = {}
        self.total = self.started_at = 0.0
        self.printed_at = time.monotonic()
        self.ran = self.failed = False

    @property
    def writes_to_stream(self) -> bool:
        """A dry or verbose run gets Snakemake's own messages."""
        return not (self.common_settings.dryrun or self.common_settings.verbose)

    def emit(self, record: logging.LogRecord) -> None:
        if not self.writes_to_stream:
            return
        fields = vars(record)
        event, message = fields.get("event"), record.getMessage()
        # Outside a run, as with --lint, a warning is the answer that was asked for.
        least = logging.ERROR if self.ran else logging.WARNING
        if event == LogEvent.RUN_INFO or message.startswith("Nothing to be done"):
            self.ran = True
            self.load_estimates()
        elif event == LogEvent.JOB_INFO:
            self.outputs[fields["jobid"]] = str(fields["output"][0]) if fields["output"] else ""
            if fields.get("rule_msg"):  # the rule's `message`, without the job's label
                self.bar.update(self.task, description=escape(fields["rule_msg"].partition(":")[0]))
            # A module's rules may have a prefix.
            if fields["rule_name"].endswith(("read_export", "extract_features")):
                Thread(target=self.follow_reading, args=[fields["jobid"]], daemon=True).start()
            if self.console.is_terminal:
                self.bar.start()
        elif event == LogEvent.JOB_FINISHED:
            self.advance(self.outputs.pop(fields["job_id"], ""))
        elif event == LogEvent.JOB_ERROR:
            if not fields["indent"]:  # else it is a member of a group that has been shown
                self.explain_job(fields)
        elif event == LogEvent.GROUP_ERROR:
            self.explain_group(fields)
        elif record.levelno >= least or "Report created" in message:
            if "At least one job" in message:
                self.failed = True
            if not any(noise in message for noise in NOISE):
                is_error = record.levelno >= logging.ERROR
                (self.errors if is_error else self.console).print(message)
                if is_error:
                    failures.append(message.strip())

    def follow_reading(self, job: int) -> None:
        """Show the progress that a long job notes in a file, until the job ends."""
        while job in self.outputs and not self.failed:
            time.sleep(0.25)
            with suppress(OSError):
                if job in self.outputs and (doing := Path(paths.PROGRESS).read_text()):
                    self.bar.update(self.task, description=escape(doing))
                    self.print_now_and_then(doing)

    def print_now_and_then(self, line: str) -> None:
        now = time.monotonic()
        if not self.console.is_terminal and now - self.printed_at > SECONDS_BETWEEN_LINES:
            self.printed_at = now
            self.console.print(line)

    def load_estimates(self) -> None:
        from evenslice.runner.scheduling import is_running_a_step
        from evenslice.steps.work import Work

        if is_running_a_step() and not self.total:
            self.waiting = {output: job.seconds for output, job in Work.read().jobs.items()}
            self.total, self.started_at = sum(self.waiting.values()), time.monotonic()

    def advance(self, output: str) -> None:
        if output not in self.waiting:
            return
        now = time.monotonic()
        done = self.bar.tasks[0].completed + self.waiting.pop(output)
        seconds = max((now - self.started_at) * (self.total - done) / done, 0)
        left = f"about {timedelta(seconds=round(seconds))} left"
        self.bar.update(self.task, total=self.total * 1.001, completed=done, left=left)
        self.print_now_and_then(f"{done / self.total:.0%} done, {left}")

    def explain_job(self, fields: Mapping[str, Any]) -> None:
        # The rule's own log comes first, and then a cluster's.
        own, *slurm_logs = fields["log"] or [""]
        on_cluster = "reason" in fields["aux"]
        if (cause := logged_cause(own, only_if_failed=on_cluster)) or not on_cluster:
            self.show_failure(cause, fields["rule_name"], [own])
        else:
            cause = cluster_cause(fields["aux"]["reason"], slurm_logs)
            self.show_failure(cause, fields["rule_name"], slurm_logs)

    def explain_group(self, fields: Mapping[str, Any]) -> None:
        jobs = [(job["rule_name"], log) for job in fields["job_error_info"] for log in job["log"]]
        causes = [(logged_cause(log, only_if_failed=True), rule, [log]) for rule, log in jobs]
        on_cluster = cluster_cause(fields.get("reason"), fields["aux_logs"])
        explained = [one for one in causes if one[0]]
        # A job that was killed cannot know why.
        if all(cause.endswith(KILLED) for cause, *_ in explained):
            explained = [(on_cluster, "a SLURM job", fields["aux_logs"])]
        for one in explained:
            self.show_failure(*one)

    def show_failure(self, cause: str, where: str, logs: list[str]) -> None:
        if cause not in self.causes:
            self.causes.add(cause)
            failures.append(cause or "A job failed, and left no message.")
            if self.console.is_terminal:
                self.bar.stop()
            self.errors.print(f"Error: {cause or 'the job left no message.'}", style="red")
            for log in filter(None, logs):
                self.errors.print(f"(in {where}; its log is {log})", style="dim")

    def close(self) -> None:
        if self.console.is_terminal:
            self.bar.stop()
        super().close()
