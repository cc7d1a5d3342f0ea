"""A new export of a source is a candidate until it has passed its checks, and is then accepted.

Rows that it lacks, or has changed, are a request to forget like any other.
"""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from evenslice.datasets.fingerprint import fingerprint
from evenslice.datasets.ids.spelling import plain_id
from evenslice.datasets.reading import read_source
from evenslice.datasets.records import storage
from evenslice.datasets.records.building import build_rows
from evenslice.errors import EvensliceError
from evenslice.forgetting import gate, lookalikes, survivors
from evenslice.forgetting.survivors import Provenance, Reading
from evenslice.journal.events import Export, Found
from evenslice.journal.history import SOURCE_CHANGED, History
from evenslice.plan.survey import Survey
from evenslice.store import seals
from evenslice.store.hashing import many_among, texts_among


def read_export(
    history: History, survey: Survey, name: str, expected: str, allowed: Collection[str]
) -> tuple[str, list[str]]:
    """Store the source's rows as a candidate. Returns its path, and remarks for the terminal."""
    dataset, seed, barred = survey.datasets[name], survey.settings.seed, history.barred(name)
    extras, stored = survey.settings.columns_read_by_studies(name), survivors.readings(name)
    source = read_source(dataset, seed, extras, survey.schemas.get(name))
    subjects = source.subjects_as_listed(barred)
    lookalikes.check_export(history, name, subjects, stored)
    rows, _, inputs = build_rows(source, dataset, seed, barred)
    survey = replace(
        survey, schemas=survey.schemas | ({name: inputs.schema} if inputs.schema else {})
    )
    said = Provenance(
        basis=survey.basis(name),
        fingerprint=expected,
        column=history.datasets[name].column,
        barred=survivors.barred_mark(barred),
        is_partial=len(rows) + source.listed(barred).sum() < len(source.rows)
        or source.former_subjects is not None,
        table_schema=inputs.schema.model_dump(mode="json") if inputs.schema else None,
    )
    if last := _last_accepted(history, name, said, stored):
        stays = last.stays(barred)
        if "vanished" not in allowed:
            gate.check_vanished(name, dataset, last, stays, rows)
        if "worse" not in allowed and last.said.basis == said.basis:
            gate.check_cells(dataset, last, stays, rows, inputs)

    load = inputs.load
    if inputs.is_costly:
        alike = (one.stored for one in stored if one.stored.description["layout"] == inputs.layout)
        load = storage.reusing(next(alike, None), inputs.content, load)
    description = said.model_dump() | {"layout": inputs.layout, "dtype": inputs.dtype}
    description |= {"encoding": inputs.described(), "notes": inputs.notes}
    description |= {"settings": dataset.given(), "seed": seed}
    path = survivors.records_name(name, said, rows["subject_hash"].to_numpy())
    storage.write_inputs(path, rows, description, load)
    if fingerprint(dataset) != expected:
        raise EvensliceError(f"{dataset.source} changed while it was read. Run again.")
    seals.seal(path)
    asked = [entry for one in history.reaching(name) if not one.completed for entry in one.ids]
    if present := sorted(set(subjects[subjects.isin(asked)])) if asked else []:
        history.record(Found(dataset=name, ids=present))
    return path, inputs.remarks


def _last_accepted(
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
    last = _last_accepted(history, name, said, stored)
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
    stays, origins = last.stays(barred), new.stored["origin"]
    old = last.stored["origin"]
    if np.array_equal(old[stays], origins):  # the usual export, which lacks only the forgotten
        return None
    if not len(changed := np.flatnonzero(stays & ~many_among(old, origins))):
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
    before = last.stored.table.select(["id", "subject"]).take(changed).to_pandas()
    now = new.stored.frame(["id", "subject"])
    absent = before[~texts_among(before["id"], now["id"])]
    # An id that came back in another spelling is an edit.
    fresh = now["id"][~many_among(new.stored["id_hash"], last.stored["id_hash"])]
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
