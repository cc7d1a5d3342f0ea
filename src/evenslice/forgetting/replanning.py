"""Plans from the disk alone: the stored records, without the forgotten, and some settings."""

import os
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import cast

from evenslice.config import code
from evenslice.config.build_targets import BuildTarget, ServedName, StudyName
from evenslice.forgetting import survivors
from evenslice.forgetting.snapshot import Snapshot
from evenslice.forgetting.survivors import Survivors
from evenslice.journal.history import History
from evenslice.plan import stored
from evenslice.plan.context import BuildContext
from evenslice.plan.plan_inputs import PlanInputs
from evenslice.plan.planner import Unplannable, make_plan
from evenslice.plan.quotas import quota_of
from evenslice.plan.stored import StoredPlan
from evenslice.plan.tasks import Plan
from evenslice.store import checksums, paths


@dataclass
class Planned:
    """As much of a build context as could be planned."""

    plan_inputs: PlanInputs
    plan: Plan
    is_stored: bool
    # Why a build target cannot be planned. Others that are left out lack only their records.
    failures: dict[BuildTarget, str] = field(default_factory=dict)

    @property
    def key(self) -> str:
        return self.plan_inputs.key

    @property
    def build_targets(self) -> list[BuildTarget]:
        return self.plan_inputs.context.build_targets


class Replanner:
    """It goes by the requests as they were when it was made. A later request needs a new one."""

    def __init__(
        self,
        history: History,
        snapshots: dict[str, list[Snapshot]],
        earlier: dict[str, StoredPlan],
        writes: bool,
    ) -> None:
        self.history, self.earlier, self.writes = history, earlier, writes
        self.accepted = {n: survivors.accepted(history, n, found) for n, found in snapshots.items()}
        self._last_line = history.chain.head[0]
        self.barred = {name: history.barred(name) for name in snapshots}
        self.applied = {name: history.applied(name) for name in snapshots}
        self._tried: set[str] = set()
        self._survivors = {
            one.path: Survivors(one, self.barred[name])
            for name, found in self.accepted.items()
            for one in found
        }

    def _latest(self, dataset: str, reader_key: str | None) -> Survivors | None:
        snapshot = survivors.latest(self.accepted.get(dataset, []), reader_key)
        return self._survivors[snapshot.path] if snapshot else None

    def records(self, dataset: str, reader_key: str | None = None) -> str | None:
        """Stores the survivors of the latest export, and returns their path.

        With a `reader_key`, only records that were read with those settings count.
        """
        found = self._latest(dataset, reader_key)
        if found and self.writes and found.path not in self._tried:
            self._tried.add(found.path)
            with suppress(OSError):  # on a full disk they are lost, and the source is needed
                found.store()
        return found.path if found else None

    def on_what_is_stored(self, context: BuildContext) -> BuildContext:
        """After an upgrade, the only records with these settings may be those read before it."""
        older: dict[str, str] = {}
        for name, dataset in context.datasets.items():
            if self._latest(name, context.reader_key(name)):
                continue
            wanted = dataset.given(), context.settings.seed, context.schemas.get(name)
            for stored_as in (one.provenance for one in self.accepted.get(name, [])):
                if (stored_as.settings, stored_as.seed, stored_as.table_schema) == wanted:
                    older.setdefault(name, stored_as.reader_key)
        return replace(context, older_reader_keys=older)

    def can_plan(self, context: BuildContext, build_target: BuildTarget) -> bool:
        """Whether the contents that this study or served model reads are stored."""
        dataset = context.studies[build_target].dataset
        found = self._latest(dataset, context.reader_key(dataset))
        return bool(found and found.snapshot.covers(quota_of(context, build_target), found.barred))

    def plan(self, context: BuildContext, is_for_building: bool) -> Planned:
        """Plans as much as it can. A served model that cannot be planned is left out.

        If a study cannot, a plan for building leaves out all studies, since they share a report.
        """
        found = {name: self.records(name, context.reader_key(name)) for name in context.datasets}
        left_out = {one for one in context.studies if not self.can_plan(context, one)}
        failures: dict[BuildTarget, str] = {}
        while True:
            rest: list[BuildTarget] = [
                build_target
                for build_target, study in context.studies.items()
                if build_target not in left_out
                if not (study.rehearses and StudyName(study.rehearses) in left_out)
            ]
            if is_for_building and any(isinstance(one, StudyName) for one in left_out):
                rest = [one for one in rest if isinstance(one, ServedName)]
            part = context.only(rest)
            records = {name: str(found[name]) for name in part.datasets}
            plan_inputs = PlanInputs(part, records, {name: self.applied[name] for name in records})
            try:
                return Planned(plan_inputs, *self._plan_of(plan_inputs, is_for_building), failures)
            except Unplannable as error:
                failures[error.build_target] = str(error)
                left_out.add(error.build_target)

    def _plan_of(self, plan_inputs: PlanInputs, is_for_building: bool) -> tuple[Plan, bool]:
        old = self.earlier.get(plan_inputs.key)
        if old and (
            not is_for_building or all(checksums.is_intact(p, False) for p in old.plan.made_from)
        ):
            return old.plan, True
        stores = self.writes and is_for_building
        found = {
            name: self._latest(name, plan_inputs.context.reader_key(name))
            for name in plan_inputs.records
        }
        with code.pinned(plan_inputs.context.code if is_for_building else {}):
            plan = make_plan(
                plan_inputs, lambda name: cast(Survivors, found[name]).records(), stores
            )
        if self.writes:
            with suppress(OSError):
                stored.store(plan_inputs, plan)
                return plan, not stores or all(map(os.path.exists, plan.made_from))
        return plan, False

    def is_up_to_date(self, old: StoredPlan) -> bool:
        """Whether the plan took every request into account."""
        return not any(
            request.asked.line <= self._last_line
            for name, applied in old.applied.items()
            for request in self.history.missed_by(applied, name)
        )

    def is_superseded(self, plan: Plan) -> bool:
        """Whether the plan was made from all records and now a sample is stored, or the reverse."""
        return any(
            (latest := survivors.latest(found, one.provenance.reader_key))
            and latest.is_sample != one.is_sample
            for found in self.accepted.values()
            for one in found
            if one.path in plan.made_from
        )

    def is_from_latest_export(self, plan: Plan) -> bool:
        latest = {
            one.path
            for found in self.accepted.values()
            for one in found
            if one.provenance.fingerprint == found[0].provenance.fingerprint
        }
        return all(path in latest for path in plan.made_from if paths.kind_of(path) == "records")
