"""Reads a new export into a candidate, and makes the checks on it that need no model."""

import pandas as pd

from evenslice.config.dataset import Dataset
from evenslice.datasets.fingerprint import fingerprint
from evenslice.datasets.records.sampling import Quota
from evenslice.datasets.sources.listing import is_read_in_parts, parts_of
from evenslice.datasets.sources.part import Part
from evenslice.errors import EvensliceError
from evenslice.exports import gate
from evenslice.exports.candidate import Candidate
from evenslice.exports.change import Change, change_to
from evenslice.exports.part_reader import PartReader
from evenslice.exports.read_plans import ReadPlan
from evenslice.exports.verdicts import FailedCheck, Verdict
from evenslice.forgetting import lookalikes, survivors
from evenslice.forgetting.snapshot import Snapshot
from evenslice.journal.events import Found
from evenslice.store import checksums


def read_export(reader: PartReader, plan: ReadPlan, verdict: Verdict) -> None:
    """Raises if the export is refused. `verdict` then has what was learnt of it so far."""
    history, name, dataset = reader.history, reader.name, reader.dataset
    stored = survivors.snapshots(name)
    earlier = next((one for one in stored if one.path == plan.reuses), None)
    if not earlier and (earlier := _with_a_new_reserve(reader, plan, stored)):
        stored.insert(0, earlier)
    candidate, new = _candidate(reader, plan, earlier)
    if plan.export and plan.export != fingerprint(dataset):
        raise EvensliceError(f"{dataset.source} changed while it was read. Run again.")

    lookalikes.check_export(history, name, pd.Series(sorted(candidate.near), dtype="str"), stored)
    verdict.export, verdict.remarks = new.provenance.fingerprint, list(candidate.remarks)
    change = change_to(new, history, name, stored)
    if "vanished" not in plan.waivers:
        if change:
            gate.check_vanished(name, dataset, change)
        else:
            gate.check_not_held(history, name, verdict.export, "vanished")
    if "worse" not in plan.waivers:
        _check_cells(reader, change, verdict)

    requested = {entry for one in history.open_requests(name) for entry in one.ids}
    if in_the_source := sorted(requested & candidate.near):
        history.record(Found(dataset=name, ids=in_the_source))
    # A candidate gets its checksum file only once it is accepted, so that nothing takes it for the
    # stored records. But one that has just overwritten those very records needs it now.
    if any(one.path == new.path for one in stored):
        checksums.write(new.path)
    verdict.records = new.path


def _check_cells(reader: PartReader, change: Change | None, verdict: Verdict) -> None:
    """Also notes in the verdict whether the served models are to be compared."""
    history, name = reader.history, reader.name
    has_served = any(event.dataset == name for event in history.served)
    if not (change and gate.are_comparable(change)):
        gate.check_not_held(history, name, verdict.export, "worse")
        if change and has_served:
            verdict.remarks.append(f"The settings of {name} changed, so no models are compared.")
        return
    verdict.doubt = gate.check_cells(reader.dataset, change)
    if verdict.doubt and not has_served:
        raise FailedCheck(verdict.doubt, "worse")
    # An export that only lacks rows is a deletion, and no model's accuracy may hold that up.
    if len(change.gained("origin")):
        verdict.compared_with = change.last.path


def _candidate(
    reader: PartReader, plan: ReadPlan, earlier: Snapshot | None
) -> tuple[Candidate, Snapshot]:
    """Tries the cheapest way first: only the new parts, then a new sample, then all records."""
    whole = None if is_read_in_parts(reader.dataset) else reader.whole(plan.export)
    ways: list[tuple[Quota | None, Snapshot | None]] = [(plan.quota, None), (None, None)]
    if earlier and not whole:
        ways.insert(0, (plan.quota, earlier))
    for quota, reused in ways:
        candidate = Candidate(reader, quota, reused, plan.export)
        if whole:
            new = candidate.of_whole(*whole)
        else:
            parts = parts_of(reader.dataset)
            new = candidate.of_parts(parts if reader.dataset.query else list(parts))
        if new:
            return candidate, new
    raise AssertionError("Storing all records always gives a snapshot.")


def _with_a_new_reserve(
    reader: PartReader, plan: ReadPlan, stored: list[Snapshot]
) -> Snapshot | None:
    """Reads the accepted export again, if its reserve is used up and its parts are still there.

    Deletions can then go on even if the new export is held back.
    """
    accepted = survivors.accepted(reader.history, reader.name, stored)
    last = survivors.latest(accepted, reader.context.reader_key(reader.name))
    if not (last and plan.jobs) or last.provenance.fingerprint == plan.export:
        return None
    if last.covers(plan.quota, reader.barred):
        return None
    if not (parts := _unchanged_parts(last, reader.dataset)):
        return None
    new = Candidate(reader, plan.quota, None, last.provenance.fingerprint).of_parts(parts)
    if not (new and _unchanged_parts(last, reader.dataset)):  # one may have changed meanwhile
        return None
    checksums.write(new.path)
    return new


def _unchanged_parts(snapshot: Snapshot, dataset: Dataset) -> list[Part]:
    """All the parts that the snapshot was read from, or none if any of them has changed."""
    wanted = {part.fingerprint for part in snapshot.provenance.parts}
    found = [part for part in parts_of(dataset) if part.fingerprint in wanted]
    return found if len(found) == len(wanted) else []
