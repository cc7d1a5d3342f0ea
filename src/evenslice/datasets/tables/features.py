"""The inputs of a table's surviving rows, and the further columns that are stored beside them."""

from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from evenslice.config.base import MOST_TEXT_COLUMNS
from evenslice.config.dataset import Dataset
from evenslice.datasets.formats.names import Names
from evenslice.datasets.source import (
    ENCODING,
    GROUP,
    NO_VALUE,
    Encoding,
    ExtraColumns,
    Inputs,
    StoredLayout,
    StoredNotation,
)
from evenslice.datasets.tables.cells import Cells
from evenslice.datasets.tables.columns import SEVERAL_VALUES, unreadable
from evenslice.datasets.tables.encoding import ColumnEncoder, encode, encoders_of, notation_in
from evenslice.datasets.tables.guessing.doubts import doubts_on_feature, doubts_on_label
from evenslice.datasets.tables.guessing.roles import FREE_TEXT
from evenslice.datasets.tables.schema import BY_CONFIG, Schema
from evenslice.datasets.tables.texts import CUT, slots_for
from evenslice.errors import EvensliceError, listing

# The columns that placement reads, by role. None stands for the table's only date column.
Extras = dict[str, list[Any]]


def mask_of(cells: Cells, kept: pd.DataFrame) -> np.ndarray:
    surviving = np.zeros(len(cells), bool)
    surviving[kept.index] = True
    return surviving


def table_inputs(cells: Cells, kept: pd.DataFrame, settings: Dataset, schema: Schema) -> Inputs:
    types, surviving, positions = schema.types, mask_of(cells, kept), kept.index.to_numpy()
    # The config may ask for a column that has no type because it cannot be read.
    for name in map(Names(schema.columns).spelling, settings.features or ()):
        entry = schema.columns.get(name)
        if entry and entry.because == SEVERAL_VALUES and not Names(settings.ignore).find(name):
            raise unreadable(name)
    left_out = {
        n: c.because
        for n, c in schema.columns.items()
        if c.role == "ignored" and c.because not in {None, BY_CONFIG}
    }
    if not types:
        reasons = [f'"{name}" is left out ({why}).' for name, why in left_out.items()][-8:]
        if free_text := [name for name, why in left_out.items() if why == FREE_TEXT]:
            reasons.append(f"To learn from it, set types: {{{free_text[0]}: text}}.")
        raise EvensliceError(
            " ".join([f"{settings.source} has no column to learn from.", *reasons])
        )
    lengths = {n: length for n in types if (length := schema.columns[n].code_length)}
    notation = _notation(schema, list(types), settings.header)
    layout = _layout(types, settings)
    description = Encoding(
        layout=layout, types=types, code_lengths=lengths, notation=notation, encoding=ENCODING
    )
    encoded = encode(cells, encoders_of(description), surviving)
    remarks: list[str] = []
    if not cells.is_part:
        remarks += doubts_on_label(cells[str(settings.label)].only(surviving))
        for column, _ in encoded.columns:
            remarks += doubts_on_feature(column.only(surviving), types[column.name])
    return Inputs(
        layout,
        "float64",
        encoded.hashes()[positions],
        lambda rows: encoded.rows(positions[rows]),
        types=types,
        code_lengths=lengths,
        notation=notation,
        schema=schema,
        notes=[*_notes_on(left_out, settings)],
        remarks=[*remarks, *_remarks_on_new_columns(cells, settings, schema)],
    )


def _layout(types: dict[str, str], settings: Dataset) -> StoredLayout:
    kinds = list(types.values())
    numbers, texts = kinds.count("number") + kinds.count("date"), kinds.count("text")
    if texts > MOST_TEXT_COLUMNS:
        raise EvensliceError(
            f"{settings.source} has {texts:,} columns of text, and the limit is "
            f"{MOST_TEXT_COLUMNS}. Join some, or add them to ignore."
        )
    shape = [len(types) + texts * slots_for(settings.text_bytes)]
    layout = StoredLayout(kind="table", shape=shape, numbers=numbers)
    if texts:
        layout["texts"], layout["text_bytes"] = texts, settings.text_bytes
    return layout


def _notation(schema: Schema, names: list[str], has_header: bool = True) -> StoredNotation:
    return StoredNotation(
        missing=schema.missing,
        decimal=schema.decimal,
        thousands=schema.thousands,
        units={name: unit for name in names if (unit := schema.columns[name].unit)},
        date_formats={name: form for name in names if (form := schema.columns[name].date_format)},
        width=0 if has_header else len(schema.columns),
    )


def _notes_on(left_out: Mapping[str, str | None], settings: Dataset) -> Iterator[str]:
    """Explain why columns are left out that the user may expect the model to see."""
    ignored, listed = Names(settings.ignore), Names(settings.features or left_out)
    for name, because in sorted(left_out.items()):
        if listed.find(name) and not ignored.find(name):
            yield f'Column "{name}" is left out ({because}). To use it, give it a type under types.'


def _remarks_on_new_columns(cells: Cells, settings: Dataset, schema: Schema) -> Iterator[str]:
    known = Names([*schema.columns, *settings.ignore])
    if new := [name for name in cells.grids[0].columns if not known.find(name)]:
        yield (
            f"The model does not see {listing(new)}, which the schema lacks. To use a new column, "
            "give it a type under types, and add it to features if the config has that key."
        )


def extra_columns(
    cells: Cells, kept: pd.DataFrame, settings: Dataset, schema: Schema, extras: Extras
) -> ExtraColumns:
    """Compute the binned groups, the count of cut texts, and the columns that placement reads."""
    columns, surviving = ExtraColumns(), mask_of(cells, kept)
    stored, spelling = _notation(schema, list(schema.columns)), Names(schema.columns).spelling

    def values_of(name: str, kind: str) -> np.ndarray:
        encoder = ColumnEncoder(name, kind, notation_in(stored, spelling(name)))
        return cells[name].spread(encoder.all(cells[name], surviving, cells.place), kept.index)

    for name in (name for name, kind in schema.types.items() if kind == "text"):
        encoder = ColumnEncoder(name, "text", notation_in(stored, name), 0, "", settings.text_bytes)
        are_cut = cells[name].spread(encoder.are_cut(cells[name]), kept.index)
        columns[CUT] = columns.get(CUT, 0) + are_cut.astype(np.uint8)
    for name, cuts in settings.bins.items():
        values = values_of(name, "number")
        bins = np.where(np.isnan(values), len(cuts) + 1, np.searchsorted(cuts, values, "right"))
        names = pa.array([*_bin_names(cuts), NO_VALUE]).take(bins)
        columns[GROUP + name] = pd.array(names, dtype="str")
    for role, kind in [("likelihood", "number"), ("date", "date")]:
        for given in extras.get(role, []):
            name = given or _only_date_column(settings, schema)
            columns[f"{role}:{given or ''}"] = values = values_of(name, kind)
            unusable = np.isnan(values)
            if role == "likelihood":
                unusable |= values < 0
            if len(rows := kept.index[unusable & (kept["split"] == "train").to_numpy()]):
                needed = "a date" if kind == "date" else "a number, zero or more"
                raise EvensliceError(
                    f'{cells.place(rows.min())}: placement needs {needed} in column "{name}".'
                )
    return columns


def _bin_names(cuts: list[float]) -> list[str]:
    edges = [f"{cut:.12g}" for cut in cuts]
    between = [f"{low} to under {high}" for low, high in pairwise(edges)]
    return [f"under {edges[0]}", *between, f"{edges[-1]} and over"]


def date_columns(schema: Schema) -> list[str]:
    """List the features that are dates, or else any columns that are."""
    dates = [name for name, column in schema.columns.items() if column.type == "date"]
    return [name for name in dates if schema.columns[name].role == "feature"] or dates


def _only_date_column(settings: Dataset, schema: Schema) -> str:
    if len(dates := date_columns(schema)) != 1:
        found = f"the date columns {listing(dates)}" if dates else "no date column"
        raise EvensliceError(f"by-date: {settings.source} has {found}. Set the arm's date.")
    return dates[0]
