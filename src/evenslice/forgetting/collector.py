"""The one collector: it removes every file of ours that no kept plan names.

It needs only the disk. Every artifact is a pure function of the records that its plan was made
from, so a plan that took a request into account names nothing that holds its records. No file
needs a list of whom it holds.
"""

import shutil
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from evenslice.datasets.records.wiping import wipe
from evenslice.forgetting import head_starts, survivors, upgrade
from evenslice.forgetting.garbage import find_garbage
from evenslice.forgetting.kept_plans import KeptPlans
from evenslice.forgetting.snapshot import hash_ids
from evenslice.journal.events import Erased
from evenslice.plan import stored
from evenslice.serving import folder
from evenslice.store import artifacts, files, outputs, paths


class Collector:
    """Making one finds the garbage. Only `collect` removes it."""

    def __init__(self, plans: KeptPlans) -> None:
        self.plans, self.history = plans, plans.history
        keys = plans.named_keys()
        self.rows_to_wipe = _removed_index_rows(plans.datasets, keys)
        keys |= set(map(paths.key_in, self.rows_to_wipe))
        self.garbage = find_garbage(keys, plans.datasets, checked=plans.datasets_with_requests)
        self.garbage.files += self._other_garbage()

    def _other_garbage(self) -> Iterator[str]:
        for planned in self.plans.own:
            for path, task in planned.plan.tasks.items():
                # Look for the checkpoint first: a running job writes it after its loss history.
                needs_history = task.traced and Path(path).exists()
                if needs_history and not Path(paths.beside("histories", path)).exists():
                    yield from (path, paths.checksum_file(path))
        # Settings hold nothing of a record, and a served model cannot be rebuilt without them.
        settings = set(map(paths.plan_inputs, self.plans.last_plans.values()))
        for path in artifacts.plans():
            if paths.key_in(path) not in self.plans.by_key and path not in settings:
                yield path
        yield from artifacts.partial_files()
        yield from folder.orphaned_facts()

    def collect(self) -> None:
        """Call with the folder locked. After a kill, the next call ends the same way."""
        self._note_last_plans()
        if self.plans.is_for_building:
            self._prepare_head_starts()
        for checksum_file in self.garbage.outputs:
            outputs.withdraw(checksum_file)
        # Records go after the other files. Until then, an interrupted collection can tell who left.
        files.remove(*sorted(self.garbage.files, key=lambda path: path.endswith(".arrow")))
        for path, rows in self.rows_to_wipe.items():
            wipe(path, rows)
        self._note_last_plans()  # a full disk may have room now
        if Path(paths.SCRATCH).exists():
            shutil.rmtree(paths.SCRATCH)
        snapshots = (one for found in self.plans.snapshots.values() for one in found)
        still_stored = [one.provenance.fingerprint for one in snapshots if Path(one.path).exists()]
        self.history.forget_exports(still_stored)
        self._record_the_erasure()

    def _note_last_plans(self) -> None:
        with suppress(OSError):  # a full disk must not hold up the erasure
            stored.write_last_plans(self.plans.last_plans)

    def _prepare_head_starts(self) -> None:
        """Take from the old files what the new ones can reuse, before the old ones go."""
        barred = [entry for ids in self.plans.planner.barred.values() for entry in ids]
        earlier = {key: old.plan for key, old in self.plans.stored_earlier.items()}
        for planned in self.plans.to_run:
            head_starts.prepare(planned.key, planned.plan, earlier, hash_ids(barred))

    def _record_the_erasure(self) -> None:
        requests = self.plans.requests
        if not (lines := [request.asked.line for request in requests if not request.erased]):
            return
        _empty_snakemake_logs()
        files.remove(*artifacts.run_logs())
        for dataset in {name for one in requests for name in self.history.reached_by(one)}:
            upgrade.redact_receipts(self.history, dataset, self.plans.planner.records(dataset))
        self.history.record(Erased(requests=lines))


def _removed_index_rows(datasets: Collection[str], keys: Collection[str]) -> dict[str, np.ndarray]:
    """For each index file of the samples that stay: the rows that none of those samples counts."""
    found: dict[str, np.ndarray] = {}
    for dataset in datasets:
        staying = (one for one in survivors.snapshots(dataset) if paths.key_in(one.path) in keys)
        for file in (file for one in staying for file in one.provenance.index_files):
            path = paths.artifact("indexes", dataset, file.key)
            removed = np.array(file.removed, np.intp)
            found[path] = np.intersect1d(removed, found.get(path, removed))
    return found


def _empty_snakemake_logs() -> None:
    """A job's error may quote a cell. Other workflows may run here, so their logs stay."""
    for log in Path(".snakemake").glob("*log*/**/*.log"):
        content = log.read_bytes()
        if f"{paths.RUN}/".encode() in content or b".train_slice.log" in content:
            log.write_bytes(b"")  # not removed, since this run may have it open
