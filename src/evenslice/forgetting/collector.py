"""The one collector: filter the stored records, plan, and remove whatever no plan names.

It needs only the disk. Every artifact is a pure function of the records that its plan was made
from, so a plan that took a request into account names nothing that holds its records. No file
needs a list of whom it holds.
"""

import shutil
import traceback
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from evenslice.config.build_targets import BuildTarget, ServedName
from evenslice.datasets.records.wiping import wipe
from evenslice.datasets.tables.schema import stored_schema
from evenslice.errors import EvensliceError, message_of
from evenslice.forgetting import head_starts, intake, survivors, upgrade
from evenslice.forgetting.garbage import find_garbage
from evenslice.forgetting.replanning import Planned, Replanner
from evenslice.forgetting.snapshot import hash_ids
from evenslice.journal.events import Erased
from evenslice.journal.history import History
from evenslice.plan import stored
from evenslice.plan.context import BuildContext
from evenslice.plan.stored import StoredPlan
from evenslice.serving import folder
from evenslice.store import artifacts, files, outputs, paths


class Collector:
    """Making one works everything out. Unless it `writes`, that changes nothing on the disk.

    `contexts` are those of the configs at hand. With `only`, it keeps just what these studies and
    the models in service need.
    """

    def __init__(
        self,
        history: History,
        contexts: Collection[BuildContext] = (),
        writes: bool = False,
        only: Collection[BuildTarget] | None = None,
    ) -> None:
        self.history, self.is_to_run = history, only is None
        reached = {name for one in history.open_requests() for name in history.reached_by(one)}
        datasets = sorted({*artifacts.datasets(), *history.datasets})
        self.snapshots = {name: survivors.snapshots(name, name in reached) for name in datasets}
        self.earlier, self.last_plans = StoredPlan.all(), stored.last_plans()
        with history.locked():
            intake.note_matches(history, self.snapshots)
            self.requests = history.open_requests()
            self.planner = Replanner(history, self.snapshots, self.earlier, writes)

        self.datasets = {name for context in contexts for name in context.datasets}
        self.own = list(map(self._plan_own, contexts))
        self.kept = {one.key: one.plan for one in self.own}
        # The served models outside `own` that hold a forgotten record, planned with their last
        # settings. Those that cannot be lack either their records or usable settings.
        self.rebuilds: list[Planned] = []
        self.lacking_records: list[BuildContext] = []
        self.unusable: dict[BuildTarget, str] = {}
        # Why even the last valid settings of a build target give no model on the survivors.
        self.untrainable: dict[BuildTarget, str] = {}
        # Why those of a build target could not be planned at all, so none of its files can stay.
        self.lost: dict[BuildTarget, str] = {}
        # Whether studies go because only a sample is stored from now on.
        self.superseded = False
        if self.is_to_run:
            self._plan_rebuilds()
        self._keep_the_others(only)
        self.keys = self._keys()
        self.removed_rows = _removed_rows(datasets, self.keys)
        self.keys |= set(map(paths.key_in, self.removed_rows))
        self.garbage = find_garbage(self.keys, datasets, checked=reached)
        self.garbage.files += self._spent()

    @property
    def to_run(self) -> list[Planned]:
        return [one for one in [*self.own, *self.rebuilds] if one.is_stored]

    @property
    def stored_own(self) -> Planned | None:
        """For a night, which has at most one config: its plan, if that could be stored."""
        return next((one for one in self.own if one.is_stored), None)

    def _plan_own(self, context: BuildContext) -> Planned:
        try:
            return self.planner.plan(context, self.is_to_run)
        except Exception as error:  # nothing in the user's own code may hold up an erasure
            nothing = self.planner.plan(context.only([]), self.is_to_run)
            nothing.failures = dict.fromkeys(context.build_targets, _cause_of(error))
            return nothing

    def _plan_rebuilds(self) -> None:
        own = {build_target for one in self.own for build_target in one.build_targets}
        build_targets_of = defaultdict(list)
        for model in folder.all_in_service():
            build_target = ServedName(model.name)
            if build_target in own or not self.history.held_by(model.version, model.dataset):
                continue
            if build_target in self.last_plans:
                build_targets_of[self.last_plans[build_target]].append(build_target)
            else:
                self.unusable[build_target] = "its settings are not known"
        for key, build_targets in build_targets_of.items():
            try:
                context = _with_schemas(stored.last_context(key, build_targets)).taken_again()
                again = self.planner.plan(self.planner.on_what_is_stored(context), is_to_run=True)
            except Exception as error:
                self.unusable |= dict.fromkeys(build_targets, _cause_of(error))
                continue
            self.untrainable |= again.failures
            if again.build_targets:
                self.rebuilds.append(again)
                self.kept[again.key] = again.plan
            if lacking := set(build_targets) - {*again.build_targets, *again.failures}:
                self.lacking_records.append(context.only(lacking))

    def _keep_the_others(self, only: Collection[BuildTarget] | None) -> None:
        """What other configs, and earlier versions of this one, have built."""
        planned = {
            build_target
            for one in [*self.own, *self.rebuilds]
            for build_target in one.build_targets
        }
        build_targets_of = defaultdict(list)
        for build_target, key in self.last_plans.items():
            if isinstance(build_target, ServedName):
                is_wanted = folder.is_in_service(build_target.name)
            else:
                is_wanted = only is None or build_target in only
            if is_wanted and build_target not in planned:
                build_targets_of[key].append(build_target)
        self.last_plans = {
            one: key for key, build_targets in build_targets_of.items() for one in build_targets
        }
        self.last_plans |= {
            build_target: one.key for one in self.to_run for build_target in one.build_targets
        }
        for key, old in self.earlier.items():
            # A setting that is changed back costs nothing, until the records change.
            is_in_use = key in build_targets_of or self.planner.is_from_latest_export(old.plan)
            if self.planner.is_superseded(old.plan):
                is_in_use, self.superseded = False, self.superseded or bool(old.plan.summaries())
            if only is None and is_in_use and self.planner.is_up_to_date(old):
                self.kept.setdefault(key, old.plan)
                build_targets_of.pop(key, None)
        for key, build_targets in build_targets_of.items():
            try:
                again = self.planner.plan(stored.last_context(key, build_targets), is_to_run=False)
            except Exception as error:
                # Otherwise its files went earlier, or its settings were never stored.
                if key in self.earlier and not isinstance(error, files.DamagedFile):
                    self.lost |= dict.fromkeys(build_targets, _cause_of(error))
                continue
            self.untrainable |= again.failures
            if key in self.earlier:
                self.lost |= again.failures
            if again.build_targets:
                self.kept[again.key] = again.plan
            if again.is_stored:
                self.last_plans |= dict.fromkeys(again.build_targets, again.key)

    def _keys(self) -> set[str]:
        # The next export is compared with the latest one's records.
        compared = self.snapshots if self.is_to_run else self.datasets
        needed = [self.planner.records(name) for name in compared]
        for plan in self.kept.values():
            needed += plan.made_from
            needed += (path for path, task in plan.tasks.items() if task.kept or self.is_to_run)
        return {paths.key_in(path) for path in needed if path}

    def _spent(self) -> Iterator[str]:
        """Whatever else of ours is on the disk, and is of no use."""
        for path, task in (item for one in self.own for item in one.plan.tasks.items()):
            # The checkpoint first: a running job writes it after its history.
            needs_history = task.traced and Path(path).exists()
            if needs_history and not Path(paths.beside("histories", path)).exists():
                yield from (path, paths.checksum_file(path))
        # Settings hold nothing of a record, and a served model cannot be rebuilt without them.
        settings = set(map(paths.plan_inputs, self.last_plans.values()))
        yield from (
            p for p in artifacts.plans() if paths.key_in(p) not in self.kept and p not in settings
        )
        yield from artifacts.partial_files()
        yield from folder.orphaned_facts()

    def collect(self) -> None:
        """Call with the folder locked. After a kill, the next call ends the same way."""
        self._note_last_plans()
        for own in self.to_run if self.is_to_run else ():
            barred = [entry for ids in self.planner.barred.values() for entry in ids]
            earlier = {key: old.plan for key, old in self.earlier.items()}
            head_starts.prepare(own.key, own.plan, earlier, hash_ids(barred))

        for checksum_file in self.garbage.outputs:
            outputs.withdraw(checksum_file)
        # Records go last: while they are there, an interrupted collection can tell who has left.
        files.remove(*sorted(self.garbage.files, key=lambda path: path.endswith(".arrow")))
        for path, removed in self.removed_rows.items():
            if Path(path).exists():
                wipe(path, removed)
        self._note_last_plans()  # a full disk may have room now
        if Path(paths.SCRATCH).exists():
            shutil.rmtree(paths.SCRATCH)
        left = (one for found in self.snapshots.values() for one in found)
        stay = [one.provenance.fingerprint for one in left if Path(one.path).exists()]
        self.history.forget_exports(stay)
        if due := [one.asked.line for one in self.requests if not one.erased]:
            _empty_logs()
            files.remove(*artifacts.run_logs())
            for dataset in {name for one in self.requests for name in self.history.reached_by(one)}:
                upgrade.redact_receipts(self.history, dataset, self.planner.records(dataset))
            self.history.record(Erased(requests=due))

    def _note_last_plans(self) -> None:
        with suppress(OSError):  # a full disk must not hold up the erasure
            stored.write_last_plans(self.last_plans)


def _removed_rows(datasets: Collection[str], keys: Collection[str]) -> dict[str, np.ndarray]:
    """For each index file of the samples that stay: the rows that none of them counts."""
    found: dict[str, np.ndarray] = {}
    for dataset in datasets:
        for snapshot in survivors.snapshots(dataset):
            if paths.key_in(snapshot.path) not in keys:
                continue
            for file in snapshot.provenance.index_files:
                path, removed = (
                    paths.artifact("indexes", dataset, file.key),
                    np.array(file.removed, int),
                )
                found[path] = np.intersect1d(removed, found.get(path, removed))
    return found


def _with_schemas(context: BuildContext) -> BuildContext:
    """Settings that were stored before a table's schema was written go with today's."""
    missing = {name: one for name, one in context.datasets.items() if name not in context.schemas}
    found = {name: schema for name, one in missing.items() if (schema := stored_schema(name, one))}
    return replace(context, schemas=context.schemas | found)


def _cause_of(error: Exception) -> str:
    if isinstance(error, EvensliceError | OSError):
        return message_of(error)
    place = traceback.extract_tb(error.__traceback__)[-1]
    return f"{Path(place.filename).name}, line {place.lineno}: {error!r}"


def _empty_logs() -> None:
    """Snakemake's own too, but only those that name our files: other workflows may run here."""
    for log in Path(".snakemake").glob("*log*/**/*.log"):
        content = log.read_bytes()
        if f"{paths.RUN}/".encode() in content or b".train_slice.log" in content:
            log.write_bytes(b"")  # not removed, since this run may have it open
