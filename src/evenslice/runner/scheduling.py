"""Runs a step's jobs: one call of Snakemake, in a forked process.

Snakemake keeps global state, starts threads and sets signal handlers. The fork leaves the night's
own process free of those, and still shares its imports.
"""

import multiprocessing
import os
import signal
import sys
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing.connection import Connection

from evenslice.errors import EvensliceError, failures, show_failure
from evenslice.learners import learner_named
from evenslice.plan.context import BuildContext
from evenslice.runner.failures import JobWatcher
from evenslice.runner.interrupts import undone_on_interrupt
from evenslice.runner.server import ForkServers
from evenslice.steps.client import TABLES, TORCH
from evenslice.steps.work import Work

_PROCESS_NAME = "evenslice-jobs"
# The signal with which the night stops its fork. On SIGTERM, Snakemake would wait for the jobs.
_STOP = signal.SIGUSR1


def is_running_a_step() -> bool:
    """Whether this process is such a fork, as opposed to the user's own call of Snakemake."""
    return multiprocessing.current_process().name == _PROCESS_NAME


class ForkingScheduler(ABC):
    """A night's `Scheduler`. A subclass knows the user's options, and calls Snakemake with them."""

    is_local: bool
    slots: int
    # Whether our logger shows why a job failed. Snakemake's own only names the job's log.
    has_our_logger: bool
    has_run_jobs = False

    @abstractmethod
    def call_snakemake(self, targets: list[str], keep_going: bool) -> None: ...

    @contextmanager
    def started(self, context: BuildContext | None) -> Iterator[None]:
        with ForkServers(needs_timm=bool(context and context.weights)) as self._servers:
            yield

    def expect_training(self, context: BuildContext) -> None:
        if not self.is_local:
            return
        for study in context.studies.values():
            for arm in study.arms.values():
                model = study.model_of(arm, context.datasets[study.dataset])
                self._servers.wake(learner_named(model.learner).heavy_import or TABLES)
                if model.frozen:
                    self._servers.wake(TORCH)

    def run(self, work: Work, keep_going: bool) -> None:
        if self.is_local:
            for libraries in {job.libraries for job in work.jobs.values()}:
                self._servers.wake(libraries)
        self.has_run_jobs = True
        context = multiprocessing.get_context("fork")
        ours, theirs = context.Pipe(duplex=False)
        arguments = work.last_outputs, keep_going, theirs
        process = context.Process(target=self._in_the_fork, name=_PROCESS_NAME, args=arguments)
        process.start()
        theirs.close()

        def stop() -> None:
            os.kill(int(process.pid or 0), _STOP)
            process.join()  # the folder stays locked until a cluster's jobs are cancelled

        with undone_on_interrupt(stop), ours:
            try:
                failures[:] = ours.recv()
            except EOFError:
                show_failure(EvensliceError("Snakemake was killed. Run again."))
            process.join()

    def _in_the_fork(self, targets: list[str], keep_going: bool, answer: Connection) -> None:
        from snakemake.exceptions import print_exception
        from snakemake.logging import logger

        logger.addFilter(watcher := JobWatcher())
        signal.signal(signal.SIGINT, lambda *_: None)  # the night passes it on
        signal.signal(_STOP, lambda *_: self._stop_jobs(watcher))
        threading.Thread(target=_stop_with_the_night, daemon=True).start()
        try:
            self.call_snakemake(targets, keep_going)
        except SystemExit:
            pass
        except Exception as error:
            print_exception(error)
        if not self.has_our_logger:
            for cause in watcher.causes:
                show_failure(EvensliceError(cause))
        sys.stdout.flush()
        answer.send(failures)

    def _stop_jobs(self, watcher: JobWatcher) -> None:
        if self.is_local:
            os._exit(1)  # its jobs end with the fork servers
        if not watcher.slurm_job_name:
            raise KeyboardInterrupt  # another executor cancels its jobs itself
        # While it polls, SLURM's executor loses sight of its jobs. Replacing the process also ends
        # the threads that may still be submitting.
        os.execvp("scancel", ["scancel", f"--name={watcher.slurm_job_name}"])


def _stop_with_the_night() -> None:
    """Stop this fork when the night's process ends, even if that is killed."""
    if night := multiprocessing.parent_process():
        night.join()
        signal.pthread_kill(int(threading.main_thread().ident or 0), _STOP)
