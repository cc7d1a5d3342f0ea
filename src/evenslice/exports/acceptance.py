"""Enters in the journal that an export is accepted, or held back.

Rows that an accepted export lacks, or has changed, are a request to forget like any other.
"""

from collections.abc import Collection

import pandas as pd

from evenslice.datasets.ids.spelling import plain_id
from evenslice.exports.change import Change, change_to
from evenslice.exports.verdicts import Verdict
from evenslice.forgetting import survivors
from evenslice.forgetting.decoder import open_snapshot
from evenslice.forgetting.snapshot import Snapshot
from evenslice.journal.events import Export, Requested, Waiver
from evenslice.journal.history import History
from evenslice.store import checksums
from evenslice.store.hashing import texts_among


def hold(history: History, name: str, verdict: Verdict) -> None:
    """Nothing is entered before a first export is accepted, or if the journal says so already."""
    last = history.last_export.get(name)
    if not (history.accepted[name] and last):
        return
    # A source that is missing for one night must not wipe out that the export needs a waiver.
    if last.needs_waiver and not verdict.waiver:
        return
    is_known = (last.export, last.outcome) == (verdict.export, "held")
    if not is_known or verdict.waiver not in {None, last.needs_waiver}:
        history.record(
            Export(dataset=name, export=verdict.export, outcome="held", needs_waiver=verdict.waiver)
        )


def accept(history: History, name: str, records: str, waivers: Collection[Waiver] = ()) -> Snapshot:
    new = open_snapshot(records)
    if not checksums.is_intact(records, thorough=False):
        checksums.write(records)
    export, last = new.provenance.fingerprint, history.last_export.get(name)
    request = _request_for_the_departed(history, name, new)
    with history.locked():
        if request:
            history.record(request)
        if not history.is_latest_accepted(name, export) or (last and last.outcome == "held"):
            history.record(
                Export(dataset=name, export=export, outcome="accepted", waived=sorted(waivers))
            )
    return new


def replaces_another(history: History, name: str, export: str | None) -> bool:
    """Whether an export has been accepted before, and the last such is not this one."""
    return bool(history.accepted[name]) and not history.is_latest_accepted(name, export)


def _request_for_the_departed(history: History, name: str, new: Snapshot) -> Requested | None:
    """None if no row has left the source, and none has been edited."""
    export = new.provenance.fingerprint
    request = Requested(dataset=name, cause="source changed", ids=[], export=export)
    if not (change := change_to(new, history, name, survivors.snapshots(name))):
        # With no snapshot left to compare with, any row of an earlier export may have gone.
        return request if replaces_another(history, name, export) else None
    changed = change.lost("origin").to_pandas(use_threads=False)
    if changed.empty:
        return None
    before, after, gone = change.last.provenance, new.provenance, changed[:0]
    if after.column.has_ids and before.column == after.column and change.keeps("id"):
        now = new.index.table(["id", "subject"]).to_pandas(use_threads=False)
        gone = _gone_for_good(changed, now["id"], change)
        if after.settings.get("id") or not after.settings.get("subject"):
            request.ids = sorted(gone["id"])
        request.subjects = sorted({*gone["subject"][~texts_among(gone["subject"], now["subject"])]})
    if before.reader_key == after.reader_key:
        request.edited = len(changed) - len(gone)
    return request


def _gone_for_good(changed: pd.DataFrame, ids_now: pd.Series, change: Change) -> pd.DataFrame:
    """A row whose id is still there, even in another spelling, has only been edited."""
    gone = changed[~texts_among(changed["id"], ids_now)]
    if gone.empty:
        return gone
    new_ids = set(map(plain_id, change.gained("id_hash")["id"].to_pylist()))
    return gone[~gone["id"].map(plain_id).isin(new_ids)]
