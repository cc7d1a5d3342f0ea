"""The first step of a night, and what the later ones share."""

import shutil
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Protocol

from evenslice.config.build_targets import BuildTarget
from evenslice.config.settings import Settings
from evenslice.datasets.tables.schema import stored_schema
from evenslice.errors import EvensliceError, show_failure, suggestion
from evenslice.exports.read_plans import dropped_counts
from evenslice.journal import receipts
from evenslice.journal.history import History
from evenslice.night import notices, owners
from evenslice.night.folder import take_folder
from evenslice.night.options import Config, Options
from evenslice.plan.context import BuildContext
from evenslice.steps.work import Work
from evenslice.store import artifacts, files, paths


class Scheduler(Protocol):
    """Snakemake, with the user's choice of where and how jobs run."""

    is_local: bool
    # How many jobs may run at once.
    slots: int

    def started(self, context: BuildContext | None) -> AbstractContextManager[None]: ...

    def expect_training(self, context: BuildContext) -> None:
        """Begin to import the learners' libraries."""

    def run(self, work: Work, keep_going: bool) -> None:
        """Returns once no job can run any more. It has then shown why any failed."""


@dataclass(frozen=True)
class Night:
    config: Config
    options: Options
    scheduler: Scheduler
    history: History
    # None if the config cannot be used.
    context: BuildContext | None
    # The journal's length when the night began.
    first_line: int
    # By dataset: how many barred ids its stored records lacked when the night began.
    dropped: dict[str, int]

    def run_jobs(self, work: Work, keep_going: bool = True) -> None:
        """Waits for the jobs. Their results, or the lack of them, are then on the disk."""
        if not work.jobs:
            return
        files.remove(*work.jobs)  # such as the stamp of results that are out of date
        work.write()
        self.scheduler.run(work, keep_going)
        files.remove(paths.WORK)
        notices.show_notes()
        self.history.read_on()


@contextmanager
def start(config: Config, options: Options, scheduler: Scheduler) -> Iterator[Night]:
    if config.error and not paths.is_project():
        raise config.error  # there is nothing to erase
    history, context = take_folder(config.datasets), None
    first_line = history.chain.head[0]
    _clear_messages()
    try:
        context = checked_context(config, options, history)
        if history.writes:
            receipts.write_missing(history)
    except (EvensliceError, OSError) as error:
        show_failure(error)
    try:
        with scheduler.started(context):
            yield Night(
                config, options, scheduler, history, context, first_line, dropped_counts(history)
            )
    finally:
        shutil.rmtree(paths.CURRENT, ignore_errors=True)


def _clear_messages() -> None:
    """Removes the jobs' answers and logs that a killed night left, since they may quote a cell."""
    shutil.rmtree(paths.CURRENT, ignore_errors=True)
    files.remove(*artifacts.run_logs())


def checked_context(config: Config, options: Options, history: History) -> BuildContext:
    """Raises if the config cannot be used in this folder."""
    if not (settings := config.settings):
        raise config.error or EvensliceError("There is no config. Write one with `evenslice init`.")
    if options.only_served and not settings.serve:
        raise EvensliceError(
            "The config serves nothing. Add serve: {NAME: {study: STUDY, arm: ARM}}."
        )
    for name in sorted(options.goals.studies - settings.studies.keys()):
        raise EvensliceError(
            f'The config has no study "{name}". ' + suggestion(name, settings.studies)
        )
    owners.claim_names(settings, config.layers, history)
    return context_of(
        settings, settings.served_targets if options.only_served else settings.build_targets
    )


def context_of(settings: Settings, build_targets: Collection[BuildTarget]) -> BuildContext:
    used = {settings.study_of(build_target).dataset for build_target in build_targets}
    schemas = {name: stored_schema(name, settings.datasets[name]) for name in used}
    return BuildContext.take(
        settings, build_targets, {name: one for name, one in schemas.items() if one}
    )
