"""Decides which plans stay in a working folder. The collector removes what none of them names.

Three kinds stay, each planned on the survivors of the last accepted export:

- those of the configs at hand;
- those that rebuild another config's served model, if it holds a forgotten record;
- those that other configs, and earlier versions of this one, have built.
"""

import traceback
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

from evenslice.config.build_targets import BuildTarget, ServedName
from evenslice.datasets.tables.schema import stored_schema
from evenslice.errors import EvensliceError, message_of
from evenslice.forgetting import intake, survivors
from evenslice.forgetting.replanning import Planned, Replanner
from evenslice.journal.history import History
from evenslice.plan import stored
from evenslice.plan.context import BuildContext
from evenslice.plan.stored import StoredPlan
from evenslice.plan.tasks import Plan
from evenslice.serving import folder
from evenslice.store import artifacts, files, paths


class KeptPlans:
    """Making one works everything out. With `writes`, it also stores the survivors and the plans.

    `contexts` are those of the configs at hand. `clean` gives `only`: then nothing is to be built,
    and just these studies and the models in service are kept.
    """

    def __init__(
        self,
        history: History,
        contexts: Collection[BuildContext] = (),
        writes: bool = False,
        only: Collection[BuildTarget] | None = None,
    ) -> None:
        self.history, self.contexts, self.only = history, contexts, only
        self.datasets = sorted({*artifacts.datasets(), *history.datasets})
        # Every byte of these datasets' files is checked, since damage could hide a record.
        self.datasets_with_requests = {
            name for request in history.open_requests() for name in history.reached_by(request)
        }
        self.snapshots = {
            name: survivors.snapshots(name, thorough=name in self.datasets_with_requests)
            for name in self.datasets
        }
        self.stored_earlier, self.last_plans = StoredPlan.all(), stored.last_plans()
        with history.locked():
            intake.note_matches(history, self.snapshots)
            self.requests = history.open_requests()
            self.planner = Replanner(history, self.snapshots, self.stored_earlier, writes)

        # One for each of the `contexts`.
        self.own = list(map(self._plan_own, contexts))
        # For the served models outside `own` that hold a forgotten record.
        self.rebuilds: list[Planned] = []
        # Every plan that stays.
        self.by_key: dict[str, Plan] = {planned.key: planned.plan for planned in self.own}

        # The settings of such served models whose records are not stored. They need the source.
        self.lacking_records: list[BuildContext] = []
        # Why such a served model cannot be rebuilt from here, as when its code is gone.
        self.cannot_rebuild: dict[BuildTarget, str] = {}
        # Why even its last valid settings give no model on the survivors.
        self.untrainable: dict[BuildTarget, str] = {}
        # Why its last settings cannot be planned, so that none of its files can stay.
        self.loses_its_files: dict[BuildTarget, str] = {}
        self.studies_give_way_to_a_sample = False

        if self.is_for_building:
            self._plan_rebuilds()
        self._keep_the_others()

    @property
    def is_for_building(self) -> bool:
        """Whether the plans are made in order to build them. They are, except for `clean`."""
        return self.only is None

    @property
    def to_run(self) -> list[Planned]:
        """The plans whose jobs may run."""
        return [planned for planned in [*self.own, *self.rebuilds] if planned.is_stored]

    @property
    def stored_own(self) -> Planned | None:
        """A night has at most one config. This is its plan, if that could be stored."""
        return next((planned for planned in self.own if planned.is_stored), None)

    def named_keys(self) -> set[str]:
        """The keys of the artifacts that stay."""
        # The next export is compared with the last one, so its records stay even with no plan.
        own_datasets = {name for context in self.contexts for name in context.datasets}
        compared = self.datasets if self.is_for_building else own_datasets
        needed = [self.planner.records(name) for name in compared]
        for plan in self.by_key.values():
            needed += plan.made_from
            needed += (
                path for path, task in plan.tasks.items() if task.kept or self.is_for_building
            )
        return {paths.key_in(path) for path in needed if path}

    def _plan_own(self, context: BuildContext) -> Planned:
        try:
            return self.planner.plan(context, self.is_for_building)
        except Exception as error:  # nothing in the user's own code may hold up an erasure
            empty = self.planner.plan(context.only([]), self.is_for_building)
            empty.failures = dict.fromkeys(context.build_targets, _cause_of(error))
            return empty

    def _plan_rebuilds(self) -> None:
        own = {target for planned in self.own for target in planned.build_targets}
        due: dict[BuildTarget, str] = {}
        for model in folder.all_in_service():
            target = ServedName(model.name)
            if target in own or not self.history.requests_held_by(model.version, model.dataset):
                continue
            if target in self.last_plans:
                due[target] = self.last_plans[target]
            else:
                self.cannot_rebuild[target] = "its settings are not known"
        for key, targets in _by_plan(due).items():
            try:
                context = _with_schemas(stored.last_context(key, targets)).taken_again()
                planned = self.planner.plan(
                    self.planner.on_what_is_stored(context), is_for_building=True
                )
            except Exception as error:
                self.cannot_rebuild |= dict.fromkeys(targets, _cause_of(error))
                continue
            self.untrainable |= planned.failures
            if planned.build_targets:
                self.rebuilds.append(planned)
                self.by_key[planned.key] = planned.plan
            if lacking := set(targets) - {*planned.build_targets, *planned.failures}:
                self.lacking_records.append(context.only(lacking))

    def _keep_the_others(self) -> None:
        """A stored plan stays if no request has come since it. Otherwise it is made again."""
        planned = {target for one in [*self.own, *self.rebuilds] for target in one.build_targets}
        others = {
            target: key
            for target, key in self.last_plans.items()
            if target not in planned and self._is_wanted(target)
        }
        self.last_plans = others | {
            target: one.key for one in self.to_run for target in one.build_targets
        }
        to_plan_again = _by_plan(others)
        for key, old in self.stored_earlier.items():
            if self.planner.is_superseded(old.plan):
                if old.plan.summaries():
                    self.studies_give_way_to_a_sample = True
                continue
            # Any plan of the latest export stays, so that changing a setting back costs nothing.
            is_in_use = key in to_plan_again or self.planner.is_from_latest_export(old.plan)
            if self.is_for_building and is_in_use and self.planner.is_up_to_date(old):
                self.by_key.setdefault(key, old.plan)
                to_plan_again.pop(key, None)
        for key, targets in to_plan_again.items():
            self._plan_again(key, targets)

    def _is_wanted(self, target: BuildTarget) -> bool:
        if isinstance(target, ServedName):
            return folder.is_in_service(target.name)
        return self.only is None or target in self.only

    def _plan_again(self, key: str, targets: list[BuildTarget]) -> None:
        """With the settings of the plan `key`, so that the files which no request reached stay."""
        had_files = key in self.stored_earlier
        try:
            planned = self.planner.plan(stored.last_context(key, targets), is_for_building=False)
        except Exception as error:
            if had_files and not isinstance(error, files.DamagedFile):
                self.loses_its_files |= dict.fromkeys(targets, _cause_of(error))
            return
        self.untrainable |= planned.failures
        if had_files:
            self.loses_its_files |= planned.failures
        if planned.build_targets:
            self.by_key[planned.key] = planned.plan
        if planned.is_stored:
            self.last_plans |= dict.fromkeys(planned.build_targets, planned.key)


def _by_plan(plan_keys: Mapping[BuildTarget, str]) -> dict[str, list[BuildTarget]]:
    targets = defaultdict(list)
    for target, key in plan_keys.items():
        targets[key].append(target)
    return dict(targets)


def _with_schemas(context: BuildContext) -> BuildContext:
    """Settings that were stored before a table's schema was written go with today's schema."""
    missing = {name: one for name, one in context.datasets.items() if name not in context.schemas}
    found = {name: schema for name, one in missing.items() if (schema := stored_schema(name, one))}
    return replace(context, schemas=context.schemas | found)


def _cause_of(error: Exception) -> str:
    if isinstance(error, EvensliceError | OSError):
        return message_of(error)
    place = traceback.extract_tb(error.__traceback__)[-1]
    return f"{Path(place.filename).name}, line {place.lineno}: {error!r}"
