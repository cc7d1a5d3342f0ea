"""A new export of a source is a candidate until it has passed its checks, and is then accepted.

Rows that it lacks, or has changed, are a request to forget like any other.
"""

from collections.abc import Collection, Iterator

import pandas as pd
import pyarrow as pa

from evenslice.config.dataset import Dataset
from evenslice.datasets.fingerprint import fingerprint
from evenslice.datasets.ids.spelling import plain_id
from evenslice.datasets.records.sampling import Quota
from evenslice.datasets.sources.listing import is_read_in_parts, parts_of
from evenslice.datasets.sources.part import Part
from evenslice.errors import EvensliceError
from evenslice.exports import gate
from evenslice.exports.candidate import Candidate
from evenslice.exports.change import Change
from evenslice.exports.part_reader import PartReader
from evenslice.exports.read_plans import ReadPlan
from evenslice.exports.verdicts import FailedCheck, Verdict
from evenslice.forgetting import lookalikes, survivors
from evenslice.forgetting.snapshot import Snapshot
from evenslice.forgetting.survivors import Survivors
from evenslice.journal.events import Export, Found, Requested, Waiver
from evenslice.journal.history import History
from evenslice.store import checksums
from evenslice.store.hashing import texts_among


def read_export(reader: PartReader, plan: ReadPlan, verdict: Verdict) -> None:
    """Store the source's rows as a candidate, and fill in the verdict. Raises if it is refused."""
    history, name, dataset = reader.history, reader.name, reader.dataset
    stored = survivors.snapshots(name)
    earlier = next((one for one in stored if one.path == plan.reuses), None)
    earlier = earlier or _restocked(reader, plan, stored)
    candidate, new = next(_candidates(reader, plan, earlier))
    if plan.export and plan.export != fingerprint(dataset):
        raise EvensliceError(f"{dataset.source} changed while it was read. Run again.")

    near = pd.Series(sorted(candidate.near), dtype="str")
    lookalikes.check_export(history, name, near, stored)
    verdict.export, verdict.remarks = new.provenance.fingerprint, list(candidate.remarks)
    change = change_to(new, history, name, stored)
    if "vanished" not in plan.waivers:
        if change:
            gate.check_vanished(name, dataset, change)
        else:
            gate.check_not_held(history, name, verdict.export, "vanished")
    if "worse" not in plan.waivers:
        has_served = any(event.dataset == name for event in history.served)
        if change and gate.are_comparable(change):
            verdict.doubt = gate.check_cells(dataset, change)
            if verdict.doubt and not has_served:
                raise FailedCheck(verdict.doubt, "worse")
            # An export that only lacks rows is a deletion, which no model's accuracy may hold up.
            if len(change.gained("origin")):
                verdict.compared_with = change.last.path
        else:
            gate.check_not_held(history, name, verdict.export, "worse")
            if change and has_served:
                verdict.remarks.append(
                    f"The settings of {name} changed, so no models are compared."
                )
    asked = {entry for one in history.reaching(name) if not one.completed for entry in one.ids}
    if present := sorted(asked & candidate.near):
        history.record(Found(dataset=name, ids=present))
    # Until it is accepted it has no checksum file, so nothing takes it for the stored records. The
    # exception is a second snapshot of those very records.
    if any(one.path == new.path for one in stored):
        checksums.write(new.path)
    verdict.records = new.path


def _candidates(
    reader: PartReader, plan: ReadPlan, earlier: Snapshot | None
) -> Iterator[tuple[Candidate, Snapshot]]:
    """The cheapest first. Once a sample's reserve is used up, every part is read again."""
    ways: list[tuple[Quota | None, Snapshot | None]] = [(plan.quota, None), (None, None)]
    if is_read_in_parts(reader.dataset):
        if earlier:
            ways.insert(0, (plan.quota, earlier))
        for quota, reused in ways:
            parts = parts_of(reader.dataset)
            candidate = Candidate(reader, quota, reused, plan.export)
            if new := candidate.of_parts(parts if reader.dataset.query else list(parts)):
                yield candidate, new
    else:
        whole = reader.whole(plan.export)
        for candidate in (Candidate(reader, *way, plan.export) for way in ways):
            if new := candidate.of_whole(*whole):
                yield candidate, new


def _restocked(reader: PartReader, plan: ReadPlan, stored: list[Snapshot]) -> Snapshot | None:
    """The accepted export read again, if its reserve is used up and its parts are still there.

    Deletions then go on, though the new export be held back.
    """
    accepted = survivors.accepted(reader.history, reader.name, stored)
    last = survivors.latest(accepted, reader.context.reader_key(reader.name))
    if not (last and plan.jobs) or last.provenance.fingerprint == plan.export:
        return None
    if last.covers(plan.quota, reader.barred):
        return None
    parts = _parts_behind(last, reader.dataset)
    candidate = Candidate(reader, plan.quota, None, last.provenance.fingerprint)
    new = candidate.of_parts(parts) if parts else None
    if not (new and _parts_behind(last, reader.dataset)):  # one changed meanwhile
        return None
    checksums.write(new.path)
    stored.insert(0, new)
    return new


def _parts_behind(snapshot: Snapshot, dataset: Dataset) -> list[Part]:
    """Empty unless every one is unchanged."""
    wanted = {part.fingerprint for part in snapshot.provenance.parts}
    found = [part for part in parts_of(dataset) if part.fingerprint in wanted]
    return found if len(found) == len(wanted) else []


def change_to(new: Snapshot, history: History, name: str, stored: list[Snapshot]) -> Change | None:
    """From the last accepted snapshot: one with the same settings, if there is any."""
    earlier = survivors.accepted(history, name, stored)
    alike = [
        one for one in earlier if one.provenance.reader_key == new.provenance.reader_key
    ] or earlier
    last = next(
        (one for one in alike if one.provenance.fingerprint != new.provenance.fingerprint), None
    )
    is_compared = history.accepted[name][-1:] == [new.provenance.fingerprint]
    if not last or (is_compared and alike[0] is not last):
        return None
    return Change(Survivors(last, history.barred(name)), new)


def hold(history: History, name: str, verdict: Verdict) -> None:
    last = history.last_export.get(name)
    if not (history.accepted[name] and last):
        return
    if last.needs_waiver and not verdict.waiver:  # such as a source that is missing for a night
        return
    is_known = (last.export, last.outcome) == (verdict.export, "held")
    if not is_known or verdict.waiver not in {None, last.needs_waiver}:
        history.record(
            Export(dataset=name, export=verdict.export, outcome="held", needs_waiver=verdict.waiver)
        )


def accept(history: History, name: str, records: str, waivers: Collection[Waiver] = ()) -> Snapshot:
    new = Snapshot.open(records)
    if not checksums.is_intact(records, thorough=False):
        checksums.write(new.path)
    stored = survivors.snapshots(name)
    provenance, last_event = new.provenance, history.last_export.get(name)
    request = Requested(dataset=name, cause="source changed", ids=[], export=provenance.fingerprint)
    if change := change_to(new, history, name, stored):
        if is_request := len(changed := change.lost("origin")) > 0:
            _name_the_departed(request, change, changed)
    else:  # with no snapshot left to compare with, any row may have gone
        is_request = history.accepted[name][-1:] not in ([], [provenance.fingerprint])
    with history.locked():
        if is_request:
            history.record(request)
        is_latest = history.accepted[name][-1:] == [provenance.fingerprint]
        if not is_latest or (last_event and last_event.outcome == "held"):
            history.record(
                Export(
                    dataset=name,
                    export=provenance.fingerprint,
                    outcome="accepted",
                    waived=sorted(waivers),
                )
            )
    return new


def _name_the_departed(request: Requested, change: Change, changed: pa.Table) -> None:
    """Fills in the records that are gone, the subjects with none left, and how many were edited."""
    last, new = change.last, change.new
    rows = changed.to_pandas(use_threads=False)
    if (
        new.provenance.column.has_ids
        and last.provenance.column == new.provenance.column
        and change.keeps("id")
    ):
        now = new.index.table(["id", "subject"]).to_pandas(use_threads=False)
        if len(gone := rows[~texts_among(rows["id"], now["id"])]):
            # An id that came back in another spelling is an edit.
            fresh = set(map(plain_id, change.gained("id_hash")["id"].to_pylist()))
            gone = gone[~gone["id"].map(plain_id).isin(fresh)]
        if new.provenance.settings.get("id") or not new.provenance.settings.get("subject"):
            request.ids = sorted(gone["id"])
        request.subjects = sorted({*gone["subject"][~texts_among(gone["subject"], now["subject"])]})
    else:
        gone = rows[:0]
    if last.provenance.reader_key == new.provenance.reader_key:
        request.edited = len(rows) - len(gone)
