"""Checks that the ids given to `forget` name somebody, reading the source only if it must."""

from contextlib import suppress

import pandas as pd

from evenslice.config.dataset import Dataset
from evenslice.config.loading import load_settings
from evenslice.datasets.builtin.downloads import builtin_files
from evenslice.datasets.records.building import read_source
from evenslice.datasets.source import Source
from evenslice.errors import EvensliceError, listing
from evenslice.forgetting import erasure, holdings, receipts
from evenslice.forgetting.ledger import Ledger
from evenslice.forgetting.spelling import respellings
from evenslice.plan.blueprint import Blueprint
from evenslice.plan.inputs import open_source
from evenslice.runner.admission import admit, survey_of
from evenslice.runner.client import TABLES
from evenslice.runner.dispatch import perform
from evenslice.store import seals


def check_known(
    configfile: str, name: str, dataset: Dataset, ids: list[str], allow_unknown: bool
) -> bool:
    """Returns whether it had to parse the source."""
    if not ids:
        return False
    ledger, unknown = Ledger.load(name), set(ids)
    ledger.describe(dataset)
    for folder in erasure.folders_of(ledger):
        unknown -= holdings.stored_subjects(folder, unknown)
        unknown -= receipts.erased_earlier(folder, unknown).keys() if unknown else set()
        for reading in holdings.readings(folder) if unknown and dataset.subject else ():
            _refuse_record_ids(name, unknown, holdings.read_columns(reading, ["id", "subject"]))
    if not unknown or (allow_unknown and (holdings.readings(name) or not dataset.subject)):
        return False
    try:
        source = _open(configfile, name, dataset)
    except EvensliceError as error:
        if allow_unknown:
            return False
        raise EvensliceError(
            f"No stored file holds {listing(sorted(unknown))}, and the source cannot be read: "
            f"{error} Nothing was changed. Add --allow-unknown to bar the id all the same."
        ) from None
    for subjects in (source.rows["subject"], source.former_subjects):
        unknown -= set() if subjects is None else set(subjects[subjects.isin(unknown)])
    _refuse_record_ids(name, unknown, source.rows)
    if unknown and not allow_unknown:
        raise _no_such_ids(name, sorted(unknown), source.rows["subject"])
    return True


def store_reading(configfile: str, name: str, only_served: bool) -> None:
    """Run the reading job here, where the source is already parsed. A run reports any error."""
    with suppress(EvensliceError):
        blueprint = admit(load_settings([configfile]), only_served)
        if (reading := blueprint.records.get(name)) and not seals.is_intact(reading, False):
            perform(blueprint.key, "data.read_records", TABLES, reading)


def _open(configfile: str, name: str, dataset: Dataset) -> Source:
    blueprint = None
    with suppress(EvensliceError):
        blueprint = Blueprint(survey_of(load_settings([configfile])))
    if blueprint and name in blueprint.records:
        return open_source(blueprint, name)
    if dataset.builtin:
        builtin_files(dataset, download=True)
    return read_source(dataset, 0, {})


def _refuse_record_ids(name: str, unknown: set[str], rows: pd.DataFrame | None) -> None:
    if rows is not None and len(named := rows[rows["id"].isin(unknown)]):
        record = named.iloc[0]
        raise EvensliceError(
            f'"{record["id"]}" is a record of the subject "{record["subject"]}". {name} forgets '
            "whole subjects: give the subject's id. Nothing was changed."
        )


def _no_such_ids(name: str, unknown: list[str], subjects: pd.Series) -> EvensliceError:
    typed = unknown[0]
    # An image's id is its path without the folder that holds them all.
    shortened = typed.partition("/")[2]
    near = [*respellings(subjects, [typed]), *subjects[subjects == shortened]]
    if near:
        hint = f'Did you mean "{near[0]}"?'
        return EvensliceError(f'{name} has no "{typed}". {hint} Nothing was changed.')
    return EvensliceError(
        f"{name} has no {listing(unknown)}. Nothing was changed. Check the spelling, "
        "or add --allow-unknown to bar the id from later exports all the same."
    )
