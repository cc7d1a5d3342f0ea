"""Plain `snakemake`: the user's own call, of our Snakefile or of one that uses it as a module.

When that call first needs one of our files, the night runs, with the call's own options for its
jobs. The call then finds finished files, and judges the user's rules by them as by any others.
"""

import atexit
import os
import sys
import uuid
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

from snakemake.api import GreedySchedulerSettings, SnakemakeApi
from snakemake.io import ancient
from snakemake.settings.types import DAGSettings

from evenslice.errors import EvensliceError, explained
from evenslice.night import jobs
from evenslice.night.finishing import Outcome
from evenslice.night.options import (
    TARGETS,
    Config,
    Goals,
    Options,
    are_only_served,
    goals_for_file,
    no_such_file,
)
from evenslice.night.order import run_night
from evenslice.runner import internals, selection
from evenslice.runner.interrupts import stopping_on_signals
from evenslice.runner.scheduling import ForkingScheduler
from evenslice.store import files, paths


class SameSettings(ForkingScheduler):
    """Runs a night's jobs in another Snakemake, with the Snakefile and settings of the user's."""

    def __init__(self, workflow: Any) -> None:
        self.workflow = workflow
        self.is_local = workflow.local_exec
        resources, output = workflow.resource_settings, workflow.output_settings
        self.slots = (resources.cores if self.is_local else resources.nodes) or 1
        self.has_our_logger = "evenslice" in output.log_handler_settings and not output.verbose

    def call_snakemake(self, targets: list[str], keep_going: bool) -> None:
        call = self.workflow
        execution = replace(
            call.execution_settings,
            keep_going=keep_going or call.execution_settings.keep_going,
            lock=False,
            ignore_incomplete=True,
            no_hooks=False,
        )
        asked = call.scheduling_settings
        scheduling = replace(
            asked,
            scheduler="greedy",
            max_jobs_per_timespan=selection.rate_limit(asked.max_jobs_per_timespan, self.is_local),
            subsample=selection.jobs_to_choose_from(asked.subsample, self.slots),
        )
        with SnakemakeApi(call.output_settings) as api:
            try:
                api.workflow(
                    snakefile=Path(call.main_snakefile),
                    resource_settings=replace(call.resource_settings),
                    config_settings=call.config_settings,
                    storage_settings=call.storage_settings,
                    storage_provider_settings=call.storage_provider_settings,
                    workflow_settings=call.workflow_settings,
                    deployment_settings=call.deployment_settings,
                ).dag(DAGSettings(targets=frozenset(targets))).execute_workflow(
                    executor=call.executor_plugin.name,
                    executor_settings=call.executor_settings,
                    execution_settings=execution,
                    remote_execution_settings=call.remote_execution_settings,
                    scheduling_settings=scheduling,
                    scheduler_settings=GreedySchedulerSettings(),
                    group_settings=call.group_settings,
                )
            except Exception as error:
                api.print_exception(error)


class NoJobs(ForkingScheduler):
    """Runs no job, so its night only erases. It serves a call whose executor is not yet known."""

    OPTIONS = Options(Goals())
    is_local, slots, has_our_logger = True, 1, False

    def call_snakemake(self, targets: list[str], keep_going: bool) -> None:
        pass


def options_of(workflow: Any, our_names: dict[str, str]) -> Options:
    """`our_names` has our name for each of our rules, which a module may have renamed."""
    asked = workflow.dag_settings
    given = asked.targets or [workflow.default_target]
    targets = [our_names.get(one) or os.path.relpath(one) for one in given]
    goals = [TARGETS.get(our_names.get(one, "")) for one in given]
    goals += map(goals_for_file, targets)
    return Options(
        Goals.together(filter(None, goals)),
        only_served=are_only_served(targets),
        selection=selection.among_ours(
            asked.forceall,
            [*asked.forcerun, *given] if asked.forcetargets else asked.forcerun,
            asked.until,
            asked.omit_from,
            lambda name: our_names.get(name, name),
        ),
    )


class Execution:
    """A call that is to run jobs."""

    def __init__(self, workflow: Any, config: Config, options: Options) -> None:
        self.workflow, self.config, self.options = workflow, config, options
        self.outcome: Outcome | None = None
        self.scheduler, self.has_failed = SameSettings(workflow), False
        # The jobs that --until or --omit-from kept the night from. This call must skip them too.
        self.jobs: jobs.Jobs = {}

    def inputs_of_target(self, goals: Goals) -> list[Any]:
        if left := self._reach(goals):
            return left
        # A rule with no input always runs, and Snakemake then calls the user's hooks.
        return [] if self.has_failed or self.scheduler.has_run_jobs else [ancient(paths.LAST_RUN)]

    def inputs_of_file(self, file: str, goals: Goals) -> list[Any]:
        if left := self._reach(goals):
            return left
        if not os.path.exists(file):
            self._fail(no_such_file(file))
        chosen = self.options.selection
        if not (self.has_failed or chosen.forced):
            return [ancient(paths.LAST_RUN)]
        # The user's rules follow a forced job. After a failure, some job must run for `onerror` to.
        files.write_bytes(paths.LAST_RUN, uuid.uuid4().hex.encode())
        return [paths.LAST_RUN]

    def _reach(self, goals: Goals) -> list[str]:
        """Bring the goals up to date. Return the outputs that --until or --omit-from left out."""
        if not self.outcome or goals | self.options.goals != self.options.goals:
            self._run_night(goals)
        assert self.outcome and self.outcome.planned
        if not self.options.selection.is_limited:
            return []
        self.jobs |= (left := jobs.for_goals(self.outcome.planned, goals))
        return list(left)

    def _run_night(self, goals: Goals) -> None:
        """A user's rules may ask for one study after another. The sources are read only once."""
        self.options = replace(self.options, goals=goals | self.options.goals)
        options = self.options
        if self.outcome:
            options = replace(options, goals=goals, looks_at="none")
        try:
            with explained(), stopping_on_signals():
                self.outcome = run_night(self.config, options, self.scheduler)
        except SystemExit:
            self._fail()
        internals.forget_which_files_exist(self.workflow)
        if self.outcome.missing:
            self._fail()
        if not os.path.exists(paths.LAST_RUN):
            files.write_bytes(paths.LAST_RUN, b"")
        if self.outcome.status and not self.has_failed:
            self.has_failed = True
            # The user's rules still get the last good files, so that a deletion reaches theirs.
            self.workflow.onsuccess(lambda log: self._fail())
            atexit.register(_exit_with_failure)  # with no job to run, Snakemake calls no hook

    def _fail(self, error: EvensliceError | None = None) -> NoReturn:
        """Exit with 1. After an exception, Snakemake would go on with an old file instead."""
        atexit.unregister(_exit_with_failure)
        try:
            with explained():
                if error:
                    raise error
        finally:
            internals.call_error_hook(self.workflow)
        sys.exit(1)


def _exit_with_failure() -> None:
    sys.stdout.flush()
    os._exit(1)
