"""A new export of a source is a candidate until it has passed its checks, and is then accepted.

Rows that it lacks, or has changed, are a request to forget like any other.
"""

from collections.abc import Collection, Iterator

import numpy as np
import pandas as pd

from evenslice.config.dataset import Dataset
from evenslice.datasets.fingerprint import fingerprint
from evenslice.datasets.ids.spelling import plain_id
from evenslice.datasets.records.sampling import Quota
from evenslice.datasets.sources.listing import is_read_in_parts, parts_of
from evenslice.datasets.sources.part import Part
from evenslice.errors import EvensliceError
from evenslice.exports import gate
from evenslice.exports.candidate import Candidate
from evenslice.exports.orders import Order
from evenslice.exports.part_reader import PartReader
from evenslice.forgetting import lookalikes, survivors
from evenslice.forgetting.survivors import Provenance, Reading
from evenslice.journal.events import Export, Found
from evenslice.journal.history import SOURCE_CHANGED, History
from evenslice.store.hashing import many_among, texts_among


def read_export(
    reader: PartReader, order: Order, allowed: Collection[str]
) -> tuple[str, list[str]]:
    """Store the source's rows as a candidate. Returns its path, and remarks for the terminal."""
    history, name, dataset = reader.history, reader.name, reader.dataset
    stored = survivors.readings(name)
    earlier = next((one for one in stored if one.path == order.reuses), None)
    earlier = earlier or _restocked(reader, order, stored)
    candidate, new = next(_candidates(reader, order, earlier))
    if order.fingerprint and order.fingerprint != fingerprint(dataset):
        raise EvensliceError(f"{dataset.source} changed while it was read. Run again.")

    near = pd.Series(sorted(candidate.near), dtype="str")
    lookalikes.check_export(history, name, near, stored)
    if last := last_accepted(history, name, new.said, stored):
        stays = last.stays(reader.barred)
        if "vanished" not in allowed:
            gate.check_vanished(name, dataset, last, stays, new)
        if "worse" not in allowed and gate.are_comparable(last, new):
            gate.check_cells(dataset, last, stays, new)
    asked = {entry for one in history.reaching(name) if not one.completed for entry in one.ids}
    if present := sorted(asked & candidate.near):
        history.record(Found(dataset=name, ids=present))
    new.seal()
    return new.path, list(candidate.remarks)


def _candidates(
    reader: PartReader, order: Order, earlier: Reading | None
) -> Iterator[tuple[Candidate, Reading]]:
    """The cheapest first. Once a sample's reserve is used up, every part is read again."""
    ways: list[tuple[Quota | None, Reading | None]] = [(order.quota, None), (None, None)]
    if is_read_in_parts(reader.dataset):
        for quota, reused in [(order.quota, earlier)] * bool(earlier) + ways:
            parts = parts_of(reader.dataset)
            candidate = Candidate(reader, quota, reused, order.fingerprint)
            if new := candidate.of_parts(parts if reader.dataset.query else list(parts)):
                yield candidate, new
    else:
        whole = reader.whole(order.fingerprint)
        for candidate in (Candidate(reader, *way, order.fingerprint) for way in ways):
            if new := candidate.of_whole(*whole):
                yield candidate, new


def _restocked(reader: PartReader, order: Order, stored: list[Reading]) -> Reading | None:
    """The accepted export read again, if its reserve is used up and its parts are still there.

    Deletions then go on, though the new export be held back.
    """
    accepted = survivors.accepted(reader.history, reader.name, stored)
    last = next(
        (one for one in accepted if one.said.basis == reader.survey.basis(reader.name)), None
    )
    if not (last and order.jobs) or last.said.fingerprint == order.fingerprint:
        return None
    if last.covers(order.quota, reader.barred):
        return None
    parts = _parts_behind(last, reader.dataset)
    candidate = Candidate(reader, order.quota, None, last.said.fingerprint)
    new = candidate.of_parts(parts) if parts else None
    if not (new and _parts_behind(last, reader.dataset)):  # one changed meanwhile
        return None
    new.seal()
    stored.insert(0, new)
    return new


def _parts_behind(reading: Reading, dataset: Dataset) -> list[Part]:
    """Empty unless every one is unchanged."""
    wanted = {part.fingerprint for part in reading.said.parts}
    found = [part for part in parts_of(dataset) if part.fingerprint in wanted]
    return found if len(found) == len(wanted) else []


def last_accepted(
    history: History, name: str, new: Provenance, stored: list[Reading]
) -> Reading | None:
    """The reading to compare a new one with: one with the same settings, if there is any."""
    earlier = survivors.accepted(history, name, stored)
    alike = [one for one in earlier if one.said.basis == new.basis] or earlier
    last = next((one for one in alike if one.said.fingerprint != new.fingerprint), None)
    is_compared = history.accepted[name][-1:] == [new.fingerprint]
    return None if is_compared and alike[:1] != [last] else last


def hold(history: History, name: str, fingerprint: str | None) -> None:
    last = history.last_export.get(name)
    if history.accepted[name] and last and (last.export, last.outcome) != (fingerprint, "held"):
        history.record(Export(dataset=name, export=fingerprint, outcome="held"))


def accept(history: History, name: str, new: Reading, stored: list[Reading]) -> None:
    said, last_event = new.said, history.last_export.get(name)
    last = last_accepted(history, name, said, stored)
    # With no reading left to compare with, any row may have gone.
    is_unknown = not last and history.accepted[name][-1:] not in ([], [said.fingerprint])
    departures = _departures(last, new, history.barred(name)) if last else None
    with history.locked():
        if departures or is_unknown:
            gone, subjects, edited = departures or ([], [], None)
            history.request(
                name,
                SOURCE_CHANGED,
                gone,
                subjects=subjects,
                edited=edited,
                export=said.fingerprint,
            )
        is_latest = history.accepted[name][-1:] == [said.fingerprint]
        if not is_latest or (last_event and last_event.outcome == "held"):
            history.record(Export(dataset=name, export=said.fingerprint, outcome="accepted"))


def _departures(
    last: Reading, new: Reading, barred: list[str]
) -> tuple[list[str], list[str], int | None] | None:
    """The records that are gone, the subjects with no record left, and how many were edited."""
    old, new_rows = (
        last.stays(barred) & last.outside_the_parts_of(new),
        new.outside_the_parts_of(last),
    )
    before, origins = last.values("origin", old), new.values("origin", new_rows)
    if not len(before) or np.array_equal(before, origins):  # only the forgotten are lacking
        return None
    if not len(changed := np.flatnonzero(old)[~many_among(before, origins)]):
        return None
    settings = [one.stored.description["settings"] for one in (last, new)]
    has_same_ids = (
        new.said.column.has_ids
        and last.said.column == new.said.column
        and (settings[0].get("id") == settings[1].get("id"))
    )
    is_comparable = last.said.basis == new.said.basis
    if not has_same_ids:
        return [], [], len(changed) if is_comparable else None
    rows = last.index.rows(changed, ["id", "subject"])
    now = new.index.frame(["id", "subject"])
    absent = rows[~texts_among(rows["id"], now["id"])]
    # An id that came back in another spelling is an edit.
    is_fresh = ~many_among(new.values("id_hash", new_rows), last.values("id_hash", old))
    fresh = now["id"].iloc[np.flatnonzero(new_rows)[is_fresh]]
    gone = absent[
        ~absent["id"].map(plain_id).isin(set(map(plain_id, fresh)) if len(absent) else ())
    ]
    subjects = gone["subject"][~texts_among(gone["subject"], now["subject"])]
    edited = len(changed) - len(gone) if is_comparable else None
    return (
        sorted(gone["id"]) if settings[1].get("id") or not settings[1].get("subject") else [],
        sorted(set(subjects)),
        edited,
    )
