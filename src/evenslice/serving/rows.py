"""Encodes a caller's rows for a model of a table, whatever container they come in."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from operator import call
from typing import Any

import numpy as np
import pandas as pd

from evenslice.config.dataset import Dataset
from evenslice.datasets.formats.frames import frame_grid, is_frame
from evenslice.datasets.formats.grid import Grid
from evenslice.datasets.formats.names import Names, column_names
from evenslice.datasets.source import Encoding
from evenslice.datasets.tables.encoding import encoders_of
from evenslice.datasets.tables.notation import Notation
from evenslice.datasets.tables.seen import MANY_ROWS, ColumnCheck, Seen, warn_of_empty_rows
from evenslice.datasets.tables.texts import packed
from evenslice.datasets.tables.unlabelled import FRAME, TableEncoder, needed_cells
from evenslice.errors import EvensliceError, listing

FEW_ROWS = 16
ROWS = "The input"
Rows = list[list[Any]]
_COLUMNS = (list, tuple, range, np.ndarray, pd.Series, pd.Index, pd.api.extensions.ExtensionArray)


class RowEncoder:
    """Dicts and small frames go cell by cell, which for one row is far quicker than by column."""

    def __init__(self, settings: Dataset, description: Encoding, seen: Seen) -> None:
        self.settings, self.description, self.seen = settings, description, seen
        encoders = encoders_of(description, settings)
        self._functions = [encoder.one for encoder in encoders]
        self._checks = [ColumnCheck(encoder, seen) for encoder in encoders]
        self.columns = [encoder.name for encoder in encoders]
        self._texts = {at: encoder for at, encoder in enumerate(encoders) if encoder.kind == "text"}
        self._positions = lru_cache(maxsize=64)(self._positions_in)

    def __call__(self, given: Any) -> np.ndarray:
        if (rows := self._as_rows(given)) is None:
            return self._by_column(FRAME, frame_grid(FRAME, given))
        with suppress(ValueError, TypeError, OverflowError):
            return self._by_cell(rows)
        # Encoding by column fails too, with a message that names the bad cells.
        columns = dict(zip(self.columns, map(list, zip(*rows, strict=True)), strict=True))
        return self._by_column(ROWS, Grid(columns, f"{ROWS}, row", np.arange(1, len(rows) + 1)))

    def _by_column(self, name: str, grid: Grid) -> np.ndarray:
        cells = needed_cells(name, grid, self.settings, self.columns)
        return TableEncoder(self.settings, self.description, self.seen).encode(name, cells)

    def _by_cell(self, rows: Rows) -> np.ndarray:
        values = [list(map(call, self._functions, row)) for row in rows]
        inputs = np.array(values, np.float64).reshape(len(rows), len(self.columns))
        is_usual = (all(map(ColumnCheck.is_usual, self._checks, row)) for row in values)
        if len(rows) >= MANY_ROWS or not all(is_usual):
            self._warn(rows, inputs)
        empty = [all(map(ColumnCheck.is_missing, self._checks, row)) for row in values]
        if any(empty):
            warn_of_empty_rows(ROWS, np.array(empty))
        for at, encoder in self._texts.items():
            stored = [encoder.stored_text(row[at]) for row in rows]
            inputs = np.hstack([inputs, packed(stored, encoder.text_bytes)])
        return inputs

    def _warn(self, rows: Rows, inputs: np.ndarray) -> None:
        for check, cells, values in zip(
            self._checks, zip(*rows, strict=True), inputs.T, strict=True
        ):
            if len(rows) >= MANY_ROWS or not all(map(check.is_usual, values.tolist())):
                check.warn(ROWS, values, partial(_text_at, check.encoder.notation, cells))

    def _as_rows(self, given: Any) -> Rows | None:
        """The cells of the features. None for a frame that is better taken by column."""
        if isinstance(given, pd.Series):
            return [self._picked(tuple(given.index), list(given.array))]
        if isinstance(given, Mapping):
            cells = self._picked(tuple(given), list(given.values()))
            if not any(map(_is_column, cells)):
                return [cells]
            if not all(_is_column(c) and len(c) == len(cells[0]) for c in cells):
                raise EvensliceError("Give each column of a dict one value, or equally many.")
            return list(map(list, zip(*(getattr(c, "array", c) for c in cells), strict=True)))
        if isinstance(given, list | tuple) and all(isinstance(row, Mapping) for row in given):
            return [self._picked(tuple(row), list(row.values())) for row in given]
        if not is_frame(given):
            raise EvensliceError(
                "The model takes a DataFrame, a dict or a list of dicts, "
                f"not {type(given).__name__}."
            )
        if not len(given):
            return []
        if not isinstance(given, pd.DataFrame) or len(given) > FEW_ROWS or any(given.index.names):
            return None
        # As a Python float, a float32 would gain digits that it was never written with.
        if any(map(_is_float32, set(given.dtypes.array))):
            return None
        names = tuple(given.columns.tolist())
        return [self._picked(names, row) for row in given.to_numpy(object).tolist()]

    def _picked(self, names: tuple[Any, ...], cells: Sequence[Any]) -> list[Any]:
        return [cells[position] for position in self._positions(names)]

    def _positions_in(self, names: tuple[Any, ...]) -> list[int]:
        header = column_names(ROWS, list(map(str, names)))
        find = Names(header).find
        if lacking := [name for name in self.columns if not find(name)]:
            raise EvensliceError(
                f"A row lacks the column {listing(lacking)}, which the model was trained on. "
                "Add it; its value may be None."
            )
        return [header.index(str(find(name))) for name in self.columns]


def _is_column(value: Any) -> bool:
    return isinstance(value, _COLUMNS) and getattr(value, "ndim", 1) > 0


def _text_at(notation: Notation, cells: Sequence[Any], row: int) -> str:
    return notation.spell(cells[row])


def _is_float32(dtype: Any) -> bool:
    if isinstance(dtype, pd.CategoricalDtype):
        return _is_float32(dtype.categories.dtype)
    return dtype.kind == "f" and getattr(dtype, "subtype", dtype).itemsize == 4
