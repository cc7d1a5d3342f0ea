"""What a night would do, for a dry run and for Snakemake's graphs. It changes nothing."""

import os
from collections.abc import Iterator
from dataclasses import dataclass

from evenslice.errors import EvensliceError
from evenslice.exports.read_plans import dropped_counts
from evenslice.forgetting import intake
from evenslice.forgetting.collector import Collector
from evenslice.forgetting.kept_plans import KeptPlans
from evenslice.forgetting.replanning import Planned
from evenslice.night import disk, exports, jobs, publishing
from evenslice.night.options import TARGETS, Config, Goals, Options
from evenslice.night.start import checked_context
from evenslice.store import paths


@dataclass
class Preview:
    options: Options
    # The plan on the stored records, without the forgotten.
    planned: Planned
    # The jobs that would read a source, and the files that would be erased.
    reading: jobs.Jobs
    erased: set[str]
    open_requests: int
    # False if the stored records are not enough to plan all of the config.
    is_whole: bool

    @classmethod
    def of(cls, config: Config, options: Options, folder: str) -> "Preview":
        """`folder` is where the jobs that read would put their answers."""
        history = intake.open_history(config.datasets)
        context = checked_context(config, options, history)
        plans = KeptPlans(history, [context])
        (own,) = plans.own
        due, verdicts = exports.what_to_read(
            history, config, options, context, dropped_counts(history)
        )
        causes = [*own.failures.values(), *(one.refusal or one.error for one in verdicts.values())]
        if not (own.build_targets or due) and any(causes):
            raise EvensliceError(next(filter(None, causes)))
        reading = jobs.for_reading(due, folder).jobs
        is_whole = len(own.build_targets) == len(context.build_targets)
        erased = set(Collector(plans).garbage.files)
        return cls(options, own, reading, erased, len(plans.requests), is_whole)

    def due(self, goals: Goals, stamps: str) -> jobs.Jobs:
        def exists(path: str) -> bool:
            return path not in self.erased and os.path.exists(path)

        again = jobs.forced(self.planned, goals, self.options.selection, stamps)
        return jobs.due_or_forced(self.planned, goals, again, stamps, exists)

    def unpublished(self) -> list[str]:
        built = self.planned.plan.model_artifacts()
        return [name for name in built if not publishing.facts_if_in_place(name, built[name])]

    def lines(self, slots: int, is_local: bool) -> Iterator[str]:
        plan = self.planned.plan
        if self.open_requests:
            yield f"Open requests that would be carried out first: {self.open_requests:,}."
        if plan.tasks:
            due = self.due(TARGETS["all"], paths.PREVIEW)
            yield disk.announcement(plan, disk.in_turns(plan, due, slots, is_local))
        if self.options.goals.served:
            yield from (f"served/{name} would be published." for name in self.unpublished())
        if self.reading and self.is_whole:
            yield "That is on the stored records. What the source gives may add jobs."
        elif not self.is_whole:
            yield "The other jobs are known once the source is read: run `evenslice run plan`."
