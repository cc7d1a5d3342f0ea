"""The one encoder: from a table's cells to a model's inputs, in training and ever after.

An input holds the numbers and dates first, then the categories and then the texts, each in the
order of names. After one value for each column come the bytes of each text.
"""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pyarrow.compute as pc

from evenslice.config.dataset import Dataset
from evenslice.datasets import progress
from evenslice.datasets.formats.names import caseless, tidy
from evenslice.datasets.problems import Misread, Problems
from evenslice.datasets.source import ENCODING, Encoding, StoredNotation
from evenslice.datasets.tables import texts
from evenslice.datasets.tables.cells import Cells
from evenslice.datasets.tables.columns import Column, hash_categories, matches
from evenslice.datasets.tables.former import FormerNotation
from evenslice.datasets.tables.guessing.notations import ambiguity
from evenslice.datasets.tables.notation import Notation
from evenslice.errors import listing
from evenslice.store.hashing import hash_buffers, mix

_NUMBERS = {float, int, np.float64, np.int64}
# Where each type of column stands in an input.
_PLACES = {"number": 0, "date": 0, "category": 1, "text": 2}
_UNIT = re.compile(r"[%$€£¥]")


@dataclass(frozen=True)
class ColumnEncoder:
    """A number or a date becomes itself, or NaN. A category or a text becomes a hash."""

    name: str
    kind: str
    notation: Notation
    code_length: int = 0
    # The column's name as it salts the hashes of its categories, and as it is sorted.
    key: str = ""
    text_bytes: int = 0

    def all(self, column: Column, rows: np.ndarray, place: Callable[[int], str]) -> np.ndarray:
        """Encode each of the column's values. A bad cell in the rows of this mask is an error."""
        column = column.under(self.notation)
        values, wrong = self._values_and_faults(column)
        if wrong.any() and (wrong_rows := column.spread(wrong) & rows).any():
            raise self._misread(column, wrong_rows, place)
        return values

    def bad_cells(self, column: Column, place: Callable[[int], str]) -> dict[int, str]:
        """Map each row with a bad cell to what is wrong with it."""
        column = column.under(self.notation)
        rows = np.flatnonzero(column.spread(self._values_and_faults(column)[1])).tolist()
        return {row: f"{place(row)}: {self._fault(column.text_at(row))}" for row in rows}

    def _fault(self, text: str) -> str:
        if self.kind == "category":
            return f'"{text}" in column "{self.name}" has lost its leading zeros.'
        return f'column "{self.name}" holds {self.kind}s, but "{text[:60]}" is not one.'

    def _values_and_faults(self, column: Column) -> tuple[np.ndarray, np.ndarray]:
        """Return each text's encoded value, and whether it cannot be read."""
        if self.kind == "text":
            return _text_values(self.stored_texts(column)), np.zeros(len(column.texts), bool)
        if self.kind == "category":
            values, wrong = self._hashed(column.category_hashes), np.zeros(len(column.texts), bool)
            if self.code_length > 1:
                wrong = matches(column.texts, self._short_code) & ~column.missing
        else:
            values = column.numbers if self.kind == "number" else column.dates
            wrong = np.isnan(values) & ~column.missing
        return values, wrong

    def stored_texts(self, column: Column, chosen: np.ndarray | None = None) -> list[bytes]:
        """Return the bytes that are kept of each text, or of those at the chosen positions."""
        return [texts.cut(text, self.text_bytes) for text in _whole_texts(column, chosen)]

    def are_cut(self, column: Column) -> np.ndarray:
        whole = _whole_texts(column.under(self.notation), None)
        return np.array([len(text) > self.text_bytes for text in whole], bool)

    def stored_text(self, cell: Any) -> bytes:
        text = tidy(self.notation.spell(cell))
        whole = b"" if self.notation.is_missing(text) else texts.plain_bytes(text)
        return texts.cut(whole, self.text_bytes)

    @cached_property
    def one(self) -> Callable[[Any], float]:
        """A function that encodes one cell of any type. It raises a built-in error at a bad one."""
        if self.kind == "text":  # texts seldom repeat, and must not linger in a cache
            return self._one
        remembered = lru_cache(maxsize=4_096, typed=True)(self._one)
        if self.kind != "number":
            return remembered
        codes = self.notation.missing_numbers

        def number(cell: Any) -> float:
            # A number's text would be parsed back to the same number.
            if type(cell) in _NUMBERS and cell not in codes and not math.isinf(cell):
                return cell + 0.0 if cell == cell else math.nan
            return remembered(cell)

        return number

    @cached_property
    def missing_value(self) -> float:
        return self._one("")

    def is_missing(self, values: np.ndarray) -> np.ndarray:
        return np.isnan(values) | (values == self.missing_value)

    def _one(self, cell: Any) -> float:
        if self.kind == "text":
            return float(_text_values([self.stored_text(cell)])[0])
        text = tidy(self.notation.spell(cell))
        is_missing = self.notation.is_missing(text)
        if self.kind == "category":
            if self.code_length > 1 and re.fullmatch(self._short_code, text) and not is_missing:
                raise ValueError
            return float(self._hashed(hash_categories([text], self.notation))[0])
        parse = self.notation.number if self.kind == "number" else self.notation.date
        if is_missing:
            return math.nan
        if math.isnan(value := parse(text)):
            raise ValueError
        return value

    def _hashed(self, hashes: np.ndarray) -> np.ndarray:
        return (mix(hashes, self.key) >> 16).astype(np.float64)

    @property
    def _short_code(self) -> str:
        return rf"[0-9]{{1,{self.code_length - 1}}}([{self.notation.decimal}]0+)?"

    def _misread(self, column: Column, rows: np.ndarray, place: Callable[[int], str]) -> Misread:
        first, count = int(rows.argmax()), int(rows.sum())
        text, name, kind = column.text_at(first), self.name, self.kind
        what = f"{place(first)}: {self._fault(text)}"
        if kind == "category":
            return Misread(
                what,
                "Export the column as text. If the code is right, lower code_length in the schema.",
                "Keep the column as text; with pandas, read the file with dtype=str.",
            )
        if count > 1:
            others = pc.unique(column.only(rows).texts)[:4].to_pylist()
            what += f" It has {count:,} such cells, like {listing(one[:30] for one in others)}."
        if explanation := ambiguity(column, kind):
            what += f" {explanation}"
        to_train = (
            f"{self._remedy_for(text)} If the column is really categories, set types: "
            f"{{{name}: category}} (init --category); to leave it out, set ignore (init --ignore)."
        )
        example = f"1234{self.notation.decimal}5"
        if kind == "date":
            example = " or ".join(filter(None, ["2025-12-31", self.notation.date_format]))
        return Misread(what, to_train, f"Write it like {example}, or leave it empty.")

    def _remedy_for(self, text: str) -> str:
        form, unit = self.notation.date_format, self.notation.unit
        if self.kind == "date" and re.search(r"\d", text):
            remedy = (
                'Set date_format (init --date-format), as in "%d/%m/%Y" or "%m/%d/%Y", or list it '
                "under missing if it means no date."
            )
            return f'It does not fit "{form}". {remedy}' if form else remedy
        if re.fullmatch(r"[-+]?[\d.,'\s]*\d[\d.,'\s]*", text.replace(unit or "", "")):
            return (
                "Set decimal or thousands (init --decimal, --thousands) to match how it is written."
            )
        if sign := _UNIT.search(text):
            if not unit:
                return (
                    f'If all its values are in {sign[0]}, set units: {{{self.name}: "{sign[0]}"}}.'
                )
            if sign[0] not in unit:
                return f"The column is in {unit}. Convert its values to one unit."
        return "Correct it, or list it under missing (init --missing=TEXT) if it means no value."


def _whole_texts(column: Column, chosen: np.ndarray | None) -> list[bytes]:
    cells, missing = column.texts, column.missing
    if chosen is not None:
        cells, missing = cells.take(chosen), missing[chosen]
    pairs = zip(cells.to_pylist(), missing, strict=True)
    return [b"" if is_missing else texts.plain_bytes(cell) for cell, is_missing in pairs]


def _text_values(stored: list[bytes]) -> np.ndarray:
    return np.where(list(map(bool, stored)), texts.as_floats(hash_buffers(stored)), np.nan)


def encoders_of(description: Encoding, settings: Dataset | None = None) -> list[ColumnEncoder]:
    """List a model's encoders in the order of its inputs. Earlier encodings need the `settings`."""
    encoders, version = [], description.get("encoding", 1)
    for name, kind in description["types"].items():
        if version == ENCODING:
            assert description["notation"]
            notation, key = notation_in(description["notation"], name), caseless(name)
        else:
            assert settings is not None
            notation, key = _former_notation(settings, name, kind, version), name
        length = description["code_lengths"].get(name, 0)
        text_bytes = description["layout"]["text_bytes"] if kind == "text" else 0
        encoders.append(ColumnEncoder(name, kind, notation, length, key, text_bytes))
    return sorted(encoders, key=lambda one: (_PLACES[one.kind], one.key, one.name))


def notation_in(stored: StoredNotation, name: str) -> Notation:
    marks = tuple(stored["missing"]), stored["decimal"], stored["thousands"]
    return Notation(*marks, stored["date_formats"].get(name), stored["units"].get(name))


def _former_notation(settings: Dataset, name: str, kind: str, version: int) -> Notation:
    marks = tuple(settings.missing), settings.decimal, settings.thousands, settings.date_format
    notation = FormerNotation(*marks, settings.units.get(name), version)
    if kind == "date" and version == 1:
        no_dates = (text for text in settings.missing if math.isnan(notation.date(text)))
        return replace(notation, missing=tuple(no_dates))
    return notation


@dataclass
class Encoded:
    """Each column with its encoded values. Rows are put together only when they are asked for."""

    columns: list[tuple[Column, np.ndarray]]
    text_columns: list[tuple[Column, ColumnEncoder]] = field(default_factory=list)

    def rows(self, positions: np.ndarray) -> np.ndarray:
        by_column = np.stack([column.spread(values, positions) for column, values in self.columns])
        parts = [by_column.T]
        for column, encoder in self.text_columns:
            chosen = positions if column.codes is None else column.codes[positions]
            parts.append(texts.packed(encoder.stored_texts(column, chosen), encoder.text_bytes))
        return np.ascontiguousarray(np.hstack(parts) if self.text_columns else by_column.T)

    def hashes(self) -> np.ndarray:
        total = np.zeros(len(self.columns[0][0]), np.uint64)
        for position, (column, values) in enumerate(self.columns):
            total += column.spread(mix(values.view(np.uint64), position))
        return total


def encode(
    cells: Cells, encoders: list[ColumnEncoder], rows: np.ndarray, predicting: bool = False
) -> Encoded:
    """Encode the columns. One error names all that have a bad cell in the rows of this mask."""
    columns, problems = [], Problems(predicting)
    for encoder in progress.tracked("Encoding columns", encoders):
        with problems.collected():
            column = cells[encoder.name].under(encoder.notation)
            columns.append((column, encoder.all(column, rows, cells.place)))
    problems.raise_any()
    pairs = zip((column for column, _ in columns), encoders, strict=True)
    return Encoded(columns, [pair for pair in pairs if pair[1].kind == "text"])
