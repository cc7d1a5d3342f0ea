"""Checks that the ids given to `forget` name somebody, reading the source only if it must."""

from collections.abc import Mapping
from contextlib import suppress

import pandas as pd

from evenslice.config.dataset import Dataset
from evenslice.datasets.ids.arrays import named_by
from evenslice.datasets.ids.normal import is_rounded, rounded_id
from evenslice.datasets.ids.spelling import lookalike_pairs
from evenslice.datasets.tables.schema import stored_schema
from evenslice.errors import EvensliceError, listing
from evenslice.forgetting import intake, survivors
from evenslice.journal.history import History


def check_known(
    history: History,
    name: str,
    datasets: Mapping[str, Dataset],
    ids: list[str],
    allow_unknown: bool,
) -> None:
    people, dataset = history.people(name), datasets.get(name)
    asked = (e for e in ids if any(r.asked.dataset in people for r in history.naming(e)))
    unknown = set(ids) - set(asked)
    for entry in sorted(filter(is_rounded, unknown)):
        raise rounded_id("Nothing was changed", entry)
    for snapshot in (
        (one for other in people for one in survivors.snapshots(other)) if unknown else ()
    ):
        unknown -= set(snapshot.holds(list(unknown)))
    own = survivors.snapshots(name)[:1] if unknown else []
    for snapshot in own:
        if snapshot.holds(list(unknown), "id"):
            _refuse_record_ids(name, unknown, snapshot.index.table(["id", "subject"]).to_pandas())
    if not unknown or (allow_unknown and (own or not (dataset and dataset.subject))):
        return
    try:
        if not dataset:
            raise EvensliceError("the config does not declare it.")
        if dataset.builtin:
            from evenslice.datasets.builtin.downloads import builtin_files

            builtin_files(dataset, download=True)
        rows = _rows_like(unknown, name, dataset)
    except EvensliceError as error:
        if allow_unknown:
            return
        raise EvensliceError(
            f"No stored file holds {listing(sorted(unknown))}, and the source cannot be read: "
            f"{error} Nothing was changed. Add --allow-unknown to bar the id all the same."
        ) from None
    unknown = set(intake.lacking(unknown, list(rows["subject"])))
    _refuse_record_ids(name, unknown, rows)
    if allow_unknown:
        return
    for other in sorted(people - {name}):
        with suppress(EvensliceError):
            if unknown and (theirs := datasets.get(other) or _last_settings(other)):
                subjects = _rows_like(unknown, other, theirs)["subject"]
                unknown = set(intake.lacking(unknown, list(subjects)))
    if unknown:
        raise _no_such_ids(name, sorted(unknown), rows["subject"], len(ids))


def _rows_like(ids: set[str], name: str, dataset: Dataset) -> pd.DataFrame:
    """The source's rows that one of these ids names, or may have been meant to."""
    from evenslice.datasets.reading import names_in  # it is slow to import, and seldom needed

    typed, found = [*ids, *(entry.partition("/")[2] for entry in ids)], []
    for rows in names_in(dataset, 0, stored_schema(name, dataset)):
        subjects = [*typed, *(one for one, _ in lookalike_pairs(rows["subject"], typed))]
        found.append(rows[named_by(rows["subject"], subjects) | named_by(rows["id"], ids)])
    return pd.concat(found or [pd.DataFrame(columns=["id", "subject"], dtype="str")])


def _last_settings(name: str) -> Dataset | None:
    """The settings of the stored records of a dataset that only another config declares."""
    found = survivors.snapshots(name)
    return Dataset(**found[0].provenance.settings) if found else None


def _refuse_record_ids(name: str, unknown: set[str], rows: pd.DataFrame) -> None:
    if len(named := rows[named_by(rows["id"], unknown)]):
        record = named.iloc[0]
        raise EvensliceError(
            f'"{record["id"]}" is a record of the subject "{record["subject"]}". {name} forgets '
            "whole subjects: give the subject's id. Nothing was changed."
        )


def _no_such_ids(name: str, unknown: list[str], subjects: pd.Series, given: int) -> EvensliceError:
    typed = unknown[0]
    # An image's id is its path without the folder that holds them all.
    shortened = typed.partition("/")[2]
    alike = [entry for entry, _ in lookalike_pairs(subjects, [typed])]
    if near := [*alike, *subjects[subjects == shortened]]:
        way = f'Did you mean "{near[0]}"?'
        return EvensliceError(f'{name} has no "{typed}". {way} Nothing was changed.')
    way = (
        "None of the ids matches anybody: check that they come from the right column and dataset."
        if len(unknown) == given > 1
        else "Check the spelling, or add --allow-unknown to bar the id from later exports."
    )
    return EvensliceError(f"{name} has no {listing(unknown)}. Nothing was changed. {way}")
