"""A user's table: which column plays which role."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from evenslice.config.dataset import Dataset
from evenslice.datasets import columns
from evenslice.datasets.cells import read_cells
from evenslice.datasets.source import GROUP, NO_VALUE, Inputs, Source, array_inputs
from evenslice.errors import EvensliceError, listing, suggestion

Extras = dict[str, list[Any]]
SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
SPLITS |= dict.fromkeys(["validation", "valid", "val", "dev"], "validation")


def read_table(settings: Dataset, extras: Extras) -> Source:
    cells, places, split = read_files(settings, extras)
    return table_source(cells, places, split, settings, extras)


def table_source(
    cells: pd.DataFrame, places: pd.Series, split: pd.Series, settings: Dataset, extras: Extras
) -> Source:
    rows = rows_of(cells, places, split, settings, settings.id)
    return Source(rows, lambda kept: _inputs(cells, kept, settings, extras), cells=cells)


def read_files(settings: Dataset, extras: Extras) -> tuple[pd.DataFrame, pd.Series, pd.Series]:
    """The cells of the table and of its test file, where each row stands, and its split."""
    frames: list[pd.DataFrame] = []
    places, splits = [], []
    for file, named in [(settings.source, ""), (settings.test_file, "test")]:
        if file:
            cells = read_cells(Path(file), settings, [str(settings.label)])
            _check_columns(file, cells, settings, extras)
            if frames and (differing := set(cells) ^ set(frames[0])):
                raise EvensliceError(
                    f"Only one of {settings.source} and {file} has {listing(sorted(differing))}. "
                    "Give both the same columns."
                )
            frames.append(cells)
            places.append(places_in(file, cells))
            splits.append(pd.Series(named, cells.index, dtype="str"))
    cells, place, split = (
        pd.concat(parts, ignore_index=True) for parts in (frames, places, splits)
    )
    if settings.split:
        split = cells[settings.split].str.lower().map(SPLITS)
        for row in cells.index[split.isna()][:1]:
            raise EvensliceError(
                f'{place[row]}: column "{settings.split}" says "{cells[settings.split][row]}". '
                "A split column must say train, validation or test."
            )
    return cells, place, split


def places_in(file: str | Path, cells: pd.DataFrame) -> pd.Series:
    word = "row" if Path(file).suffix.lower() in {".parquet", ".xlsx", ".xls"} else "line"
    return f"{file}, {word} " + cells.index.to_series().astype("str")


def _check_columns(file: str, cells: pd.DataFrame, settings: Dataset, extras: Extras) -> None:
    named: Extras = {
        role: [getattr(settings, role)] for role in ("label", "id", "subject", "split")
    }
    named |= {"groups": settings.groups, "ignore": settings.ignore, "types": [*settings.types]}
    named |= {"path_column": [settings.path_column] if settings.images else [], **extras}
    for role, names in named.items():
        for name in names:
            if name is not None and name not in cells:
                hint = suggestion(name, cells.columns)
                raise EvensliceError(f'{role}: {file} has no column "{name}". {hint}')


def content_ids(origin: np.ndarray) -> tuple[pd.Series, pd.Series]:
    """Ids and subjects for a table that has none. Identical rows are one subject."""
    subjects = pd.Series([f"{value:016x}" for value in origin.tolist()], dtype="str")
    copies = pd.Series(origin).groupby(origin).cumcount().astype("str")
    return subjects + "-" + copies, subjects


def rows_of(
    cells: pd.DataFrame,
    places: pd.Series,
    split: pd.Series,
    settings: Dataset,
    id_column: str | None,
) -> pd.DataFrame:
    origin = columns.row_hashes(cells, settings)
    ids, subjects = (cells[id_column],) * 2 if id_column else content_ids(origin)
    labels = cells[settings.label]
    rows = {
        "id": ids,
        "subject": cells[settings.subject] if settings.subject else subjects,
        "label": labels.mask(columns.is_missing(labels, settings), ""),
        "split": split,
        "place": places,
        "origin": origin,
    }
    for name in settings.groups:
        rows[GROUP + name] = cells[name].mask(columns.is_missing(cells[name], settings), NO_VALUE)
    return pd.DataFrame(rows)


def extra_columns(
    cells: pd.DataFrame, kept: pd.DataFrame, settings: Dataset, extras: Extras
) -> dict[str, np.ndarray]:
    """The likelihoods and dates that placement reads."""
    parsed = {}
    training = (kept["split"] == "train").to_numpy()
    for role, kind in [("likelihood", "number"), ("date", "date")]:
        for given in extras.get(role, []):
            name = given or _only_date_column(cells[training], settings)
            values = columns.parse_column(cells[name], kind, settings, kept["place"])
            unusable = np.isnan(values) | ((values < 0) & (role == "likelihood"))
            for place in kept["place"][unusable & training][:1]:
                needed = "a date" if kind == "date" else "a number, zero or more"
                raise EvensliceError(f'{place}: placement needs {needed} in column "{name}".')
            parsed[f"{role}:{given or ''}"] = values
    return parsed


def _only_date_column(cells: pd.DataFrame, settings: Dataset) -> str:
    dates = [name for name in cells if columns.infer_type(cells[name], settings) == "date"]
    if len(dates) != 1:
        found = f"the date columns {listing(dates)}" if dates else "no date column"
        raise EvensliceError(f"by-date: {settings.source} has {found}. Set the arm's date.")
    return str(dates[0])


def _not_booleans(values: Iterable[str]) -> list[str]:
    """Booleans are one category however they are spelt."""
    return [value for value in values if value.lower() not in {"true", "false"}]


def _inputs(cells: pd.DataFrame, kept: pd.DataFrame, settings: Dataset, extras: Extras) -> Inputs:
    cells = cells.loc[kept.index]
    training = (kept["split"] == "train").to_numpy()
    others = {settings.label, settings.id, settings.subject, settings.split, *settings.ignore}
    types: dict[str, str] = {}
    notes = []
    for name in sorted(set(cells.columns) - others):
        seen = cells[name][training]
        kind = settings.types.get(name) or columns.infer_type(seen, settings)
        if kind is None:
            notes.append(f'Column "{name}" is empty in the training rows, and is left out.')
            continue
        types[name] = kind
        if kind == "category" and name not in settings.types and columns.holds_numbers(seen):
            notes.append(f'Column "{name}" mixes numbers with text, and is read as categories.')
        if kind == "category" and (alike := columns.spelt_alike(_not_booleans(seen.unique()))):
            notes.append(
                f'In column "{name}", {listing(alike, 4)} differ only in spelling, and stay apart.'
            )
    if not types:
        raise EvensliceError(f"{settings.source} has no column left to learn from. Ignore fewer.")
    return array_inputs(
        columns.encode(cells, types, settings, kept["place"]),
        "table",
        numbers=sum(kind != "category" for kind in types.values()),
        columns=extra_columns(cells, kept, settings, extras),
        types=types,
        code_lengths={
            name: int(codes.str.len().min())
            for name, kind in types.items()
            if kind == "category"
            and (codes := columns.digit_codes(cells[name][training])).str.match(r"0\d").any()
        },
        notes=notes,
    )
