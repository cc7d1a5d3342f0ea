"""Encodes a table's columns as inputs: numbers and dates first, then categories, each by name."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from evenslice.datasets import progress
from evenslice.datasets.problems import Misread, Problems
from evenslice.datasets.tables.cells import Cells
from evenslice.datasets.tables.columns import Column
from evenslice.errors import listing
from evenslice.store.hashing import mix

_UNIT = re.compile(r"[%$€£¥]")


def in_input_order(types: dict[str, str]) -> list[str]:
    return sorted(types, key=lambda name: (types[name] == "category", name))


@dataclass
class Encoded:
    """Each column with the value of each of its texts. Rows are put together only on demand."""

    columns: list[tuple[Column, np.ndarray]]

    def rows(self, positions: np.ndarray) -> np.ndarray:
        by_column = np.stack([column.spread(values, positions) for column, values in self.columns])
        return np.ascontiguousarray(by_column.T)

    def hashes(self) -> np.ndarray:
        total = np.zeros(len(self.columns[0][0]), np.uint64)
        for position, (column, values) in enumerate(self.columns):
            total += column.spread(mix(values.view(np.uint64), position))
        return total


def encode(cells: Cells, types: dict[str, str], rows: np.ndarray, problems: Problems) -> Encoded:
    """Bad cells are reported only in the rows of the mask `rows`."""
    columns = []
    for name in progress.tracked("Encoding columns", in_input_order(types)):
        with problems.collected():
            columns.append(
                (cells[name], checked_values(cells[name], types[name], rows, cells.place))
            )
    return Encoded(columns)


def checked_values(
    column: Column, kind: str, rows: np.ndarray, place: Callable[[int], str]
) -> np.ndarray:
    """The column's values. Raises at the first cell that is not missing and does not parse."""
    values = column.values(kind)
    wrong = np.isnan(values) & ~column.missing
    if not wrong.any() or not (wrong_rows := column.spread(wrong) & rows).any():
        return values
    first, count = int(wrong_rows.argmax()), int(wrong_rows.sum())
    text, name = column.text_at(first), column.name
    what = f'{place(first)}: column "{name}" holds {kind}s, but "{text[:60]}" is not one.'
    if count > 1:
        others = pc.unique(column.texts.filter(column.used_by(wrong_rows)))[:4].to_pylist()
        what += f" It has {count:,} such cells, like {listing(one[:30] for one in others)}."
    to_train = (
        f"{_way_to_read(column, kind, text)} If the column is really categories, set types: "
        f"{{{name}: category}} (init --category); to leave it out, set ignore (init --ignore)."
    )
    raise Misread(what, to_train, f"Write it like {_example(column, kind)}, or leave it empty.")


def _way_to_read(column: Column, kind: str, text: str) -> str:
    form, unit = column.notation.date_format, column.notation.unit
    if kind == "date":
        way = 'Set date_format (init --date-format), as in "%d/%m/%Y" or "%m/%d/%Y".'
        return f'It does not fit "{form}". {way}' if form else way
    if re.fullmatch(r"[-+]?[\d.,'\s]*\d[\d.,'\s]*", text.replace(unit or "", "")):
        return "Set decimal or thousands (init --decimal, --thousands) to match how it is written."
    if sign := _UNIT.search(text):
        if not unit:
            return f'If all its values are in {sign[0]}, set units: {{{column.name}: "{sign[0]}"}}.'
        if sign[0] not in unit:
            return f"The column is in {unit}. Convert its values to one unit."
    return "Correct it, or list it under missing (init --missing=TEXT) if it means no value."


def _example(column: Column, kind: str) -> str:
    if kind == "date":
        form = column.notation.date_format
        return f"2025-12-31 or {form}" if form else "2025-12-31"
    return f"1234{column.notation.decimal}5"
