"""From a source to records: drop the deleted first, and only then look at what is left."""

from collections.abc import Collection
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd

from evenslice.config.base import MOST_CLASSES, MOST_GROUP_VALUES
from evenslice.config.dataset import Dataset
from evenslice.datasets.columns import spelt_alike
from evenslice.datasets.downloads import data_folder
from evenslice.datasets.images import read_images
from evenslice.datasets.source import GROUP, Inputs, Source
from evenslice.datasets.table import Extras, read_table
from evenslice.errors import EvensliceError, listing, suggestion
from evenslice.store.hashing import combine, hash_texts, uniform


@dataclass
class Records:
    # Sorted by id: id, subject, split, label, group:<name>, likelihood:<name>, date:<name>,
    # and the hashes id_hash, subject_hash, origin, content and digest (all that training reads).
    index: pd.DataFrame
    # layout, dtype, classes, types and notes
    description: dict[str, Any]

    @property
    def classes(self) -> list[str]:
        return list(self.description["classes"])

    @property
    def group_columns(self) -> list[str]:
        return [name.removeprefix(GROUP) for name in self.index if name.startswith(GROUP)]


def group_hashes(index: pd.DataFrame) -> np.ndarray:
    columns = (name for name in index if name.startswith(GROUP))
    return combine(((name, hash_texts(index[name])) for name in columns), len(index))


def read_source(settings: Dataset, seed: int, extras: Extras) -> Source:
    if not settings.has_columns and any(extras.values()):
        raise EvensliceError(f"likelihood.column: {settings.source} has no columns. Use shift.")
    if not settings.builtin:
        return (read_table if settings.table else read_images)(settings, extras)
    module, _, function = settings.builtin.reader.partition(":")
    reader = getattr(import_module(f"evenslice.datasets.builtin.{module}"), function)
    try:
        return reader(settings, seed)
    except (FileNotFoundError, KeyError, pd.errors.ParserError, pd.errors.EmptyDataError) as error:
        raise EvensliceError(
            f"{data_folder(settings)} is not laid out as {settings.name} is ({error}). "
            f"It must hold {settings.builtin.contents}."
        ) from None


def build_records(
    source: Source, settings: Dataset, seed: int, forgotten: Collection[str] = ()
) -> tuple[Records, Inputs]:
    rows = source.rows[~source.rows["subject"].isin(list(forgotten))]
    notes = list(source.notes)
    if unlabelled := int((rows["label"] == "").sum()):
        notes.append(f"Records left out because they have no label: {unlabelled:,}.")
    rows = rows[rows["label"] != ""]
    rows = source.select(rows) if source.select else rows
    _check_ids(rows, settings)
    rows = rows.sort_values("id")
    rows = rows.assign(id_hash=hash_texts(rows["id"]), subject_hash=hash_texts(rows["subject"]))
    rows["split"] = _splits(rows, settings, seed)
    classes = _classes(rows, settings)
    inputs = source.inputs(rows)
    rows = rows.assign(content=inputs.content, **inputs.columns)
    hashed = {"id": rows["id_hash"].to_numpy(), "label": hash_texts(rows["label"])}
    rows["digest"] = combine([*hashed.items(), ("input", inputs.content)], len(rows))
    rows["origin"] ^= rows["id_hash"]
    _check_groups(rows, settings, classes)
    description = {
        "layout": inputs.layout,
        "dtype": inputs.dtype,
        "classes": classes,
        "types": inputs.types,
        "code_lengths": inputs.code_lengths,
        "notes": notes + inputs.notes + _warnings(rows, classes),
    }
    return Records(rows.drop(columns="place").reset_index(drop=True), description), inputs


def _check_ids(rows: pd.DataFrame, settings: Dataset) -> None:
    for role in ("id", "subject"):
        for place in rows["place"][rows[role] == ""][:1]:
            raise EvensliceError(f"{place}: the {role} is empty. Every record needs one.")
    for repeated in rows["id"][rows["id"].duplicated()][:1]:
        first, second = rows["place"][rows["id"] == repeated][:2]
        raise EvensliceError(
            f'{second}: the id "{repeated}" is a duplicate of that in {first}. Ids must be '
            f'unique. If "{settings.id}" names a person with several records, make it the subject.'
        )


def _splits(rows: pd.DataFrame, settings: Dataset, seed: int) -> pd.Series:
    subjects = rows["subject_hash"].to_numpy()
    split = rows["split"].replace("", "train")
    for name, share in [("test", settings.test), ("validation", settings.validation)]:
        if not (split == name).any() and not (name == "test" and settings.test_file):
            split = split.mask((split == "train") & (uniform(subjects, seed, name) < share), name)
    return split


def _classes(rows: pd.DataFrame, settings: Dataset) -> list[str]:
    labels = rows["label"][rows["split"] == "train"]
    classes = sorted(labels.unique())
    where = f'column "{settings.label}" of {settings.source}' if settings.label else settings.source
    numbers = pd.to_numeric(pd.Series(classes, dtype="str").str.replace(",", "."), errors="coerce")
    is_numeric = len(classes) > 20 and numbers.notna().all()
    if is_numeric and ((numbers % 1 != 0).any() or len(classes) > len(labels) / 5):
        raise EvensliceError(
            f"label: {where} is continuous, with {len(classes):,} distinct numbers. "
            "evenslice classifies: bin the values into classes, or name another column."
        )
    if len(classes) > MOST_CLASSES or len(classes) > max(20, len(labels) / 2):
        raise EvensliceError(
            f"label: {where} has {len(classes):,} classes in {len(labels):,} training records. The "
            f"limit is {MOST_CLASSES:,}, with two records a class. "
            "Merge classes, or name another column."
        )
    if len(classes) < 2:
        found = f"only one class, {listing(classes)}," if classes else "no labelled record"
        raise EvensliceError(f"label: {where} has {found} to train on. It needs two classes.")
    if not (rows["split"] == "test").any():
        raise EvensliceError(
            f"test: {settings.source} leaves no test record. Raise test, or add rows."
        )
    if numbers.notna().all():
        return [classes[position] for position in numbers.argsort(kind="stable")]
    return classes


def _check_groups(rows: pd.DataFrame, settings: Dataset, classes: list[str]) -> None:
    if settings.favourable and settings.favourable not in classes:
        hint = suggestion(settings.favourable, classes)
        raise EvensliceError(f'favourable: there is no class "{settings.favourable}". {hint}')
    for name in settings.group_columns:
        values = rows[GROUP + name].unique()
        if len(values) > MOST_GROUP_VALUES:
            raise EvensliceError(
                f'groups: column "{name}" has {len(values):,} values, and the limit is '
                f"{MOST_GROUP_VALUES}. Bin them into a new column."
            )
        if (privileged := settings.privileged.get(name)) and privileged not in values:
            hint = suggestion(privileged, values)
            raise EvensliceError(f'privileged: column "{name}" has no "{privileged}". {hint}')


def _warnings(rows: pd.DataFrame, classes: list[str]) -> list[str]:
    notes = []
    if unseen := sorted(set(rows["label"].unique()) - set(classes)):
        notes.append(
            f"No training record has the class {listing(unseen)}, so it is never predicted."
        )
    if alike := spelt_alike(classes):
        notes.append(f"The classes {listing(alike)} differ only in spelling, and stay apart.")
    if shared := int(
        rows.drop_duplicates(["subject_hash", "split"])["subject_hash"].duplicated().sum()
    ):
        notes.append(f"Subjects in more than one split, which flatters the results: {shared:,}.")
    return notes
