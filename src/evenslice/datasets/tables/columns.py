"""A column of cells. Each value that repeats is held, parsed and hashed only once."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from evenslice.datasets.formats.grid import Values, filtered
from evenslice.datasets.formats.names import tidy
from evenslice.datasets.formats.spelling import TEXT, NotOneValue
from evenslice.datasets.tables.notation import MICROSECONDS_A_DAY, Notation
from evenslice.errors import EvensliceError
from evenslice.store.hashing import hash_buffers

Texts: TypeAlias = pa.Array | pa.ChunkedArray
# Whether a column's values repeat is judged on this many cells. It changes only the speed.
SAMPLED = 50_000
SEVERAL_VALUES = "its cells hold several values"
_PLAIN_DATE = r"[1-9]\d{3}-\d\d-\d\d([T ]\d\d:\d\d:\d\d(\.\d{1,6})?)?"


class Unreadable(EvensliceError):
    """A column's cells have no text."""


def unreadable(name: str, why: str = SEVERAL_VALUES) -> Unreadable:
    return Unreadable(
        f'Column "{name}" cannot be read: {why}. Give it one number, date or text in each cell, '
        "or leave it out."
    )


@dataclass
class Column:
    """A column, held as its distinct values and each row's position among them.

    `texts`, `numbers`, `missing` and the like have one entry for each value, not for each row.
    `spread` expands such an array to the rows.
    """

    name: str
    # The values, from each of the table's files.
    parts: list[Values]
    # Each row's position among the values, or None if each row has its own value.
    codes: np.ndarray | None
    notation: Notation

    @classmethod
    def of(cls, name: str, cells: Sequence[Values], notation: Notation) -> "Column":
        parts, codes = zip(*map(_without_repeats, cells), strict=True)
        if len(parts) == 1:
            return cls(name, [*parts], codes[0], notation)
        starts = np.cumsum([0, *map(len, parts)])
        positions = [
            start + (np.arange(len(part)) if own is None else own)
            for part, own, start in zip(parts, codes, starts, strict=False)
        ]
        return cls(name, [*parts], np.concatenate(positions), notation)

    def __len__(self) -> int:
        return sum(map(len, self.parts)) if self.codes is None else len(self.codes)

    def under(self, notation: Notation) -> "Column":
        """Return the same cells, to be read in another notation."""
        return self if notation == self.notation else replace(self, notation=notation)

    def only(self, rows: np.ndarray) -> "Column":
        """Keep the rows of this mask, with no trace of the other rows' values."""
        if rows.all():
            return self
        ends, used, codes = np.cumsum(list(map(len, self.parts))), rows, None
        if self.codes is not None:
            used = np.bincount(self.codes[rows], minlength=ends[-1]) > 0
            codes = (used.cumsum() - 1).astype(self.codes.dtype)[self.codes[rows]]
        parts = list(map(filtered, self.parts, np.split(used, ends[:-1])))
        return replace(self, parts=parts, codes=codes)

    def spread(self, values: np.ndarray, rows: Any = slice(None)) -> np.ndarray:
        return values[rows] if self.codes is None else values.take(self.codes[rows])

    def text_at(self, row: int) -> str:
        return str(self.texts[row if self.codes is None else self.codes[row]].as_py())

    def series(self, missing_as: str | None = None) -> pd.Series:
        texts = self.texts
        if missing_as is not None:
            texts = pc.if_else(self.missing, pa.scalar(missing_as, texts.type), texts)
        cells = texts if self.codes is None else texts.take(self.codes)
        return pd.Series(cells, dtype="str", name=self.name)

    @cached_property
    def texts(self) -> pa.ChunkedArray:
        try:
            chunks = [c for part in self.parts for c in self.notation.spell_all(part).chunks]
            return pa.chunked_array(map(_tidy, chunks), TEXT)
        except (pa.ArrowException, ValueError, OverflowError) as error:
            is_nested = isinstance(error, NotOneValue)
            raise unreadable(self.name, SEVERAL_VALUES if is_nested else str(error)) from None

    @cached_property
    def missing(self) -> np.ndarray:
        if self.all_numbers is not None:
            return np.zeros(len(self.all_numbers), bool)
        return matches(self.texts, self.notation.missing_pattern)

    @cached_property
    def all_numbers(self) -> np.ndarray | None:
        """The numbers, if every value is a plain one. Most columns then never need their texts."""
        (values, *others), mark = self.parts, self.notation.decimal
        if others or isinstance(values, list) or values.null_count:
            return None
        is_text = values.type in (pa.string(), TEXT) and mark == "."
        is_number = values.type == pa.float64() or pa.types.is_integer(values.type)
        if not (is_text or is_number) or (parsed := _cast(values, pa.float64())) is None:
            return None
        numbers = parsed.to_numpy() + 0.0  # -0.0 + 0.0 is 0.0
        is_listed = np.isin(numbers, list(self.notation.missing_numbers)).any()
        return numbers if np.isfinite(numbers).all() and not is_listed else None

    @cached_property
    def present(self) -> pa.ChunkedArray:
        return self.texts.filter(~self.missing) if self.missing.any() else self.texts

    @cached_property
    def plain_numbers(self) -> np.ndarray:
        """The numbers that Arrow can parse, which is many times quicker. NaN for the others."""
        if self.all_numbers is not None:
            return self.all_numbers
        numbers = np.full(len(self.texts), np.nan)
        mark, plain = self.notation.decimal, ~self.missing
        if mark != "." or (parsed := _cast(self.present, pa.float64())) is None:
            plain = plain & matches(self.texts, rf"-?\d+([{mark}]\d+)?")
            parsed = pc.replace_substring(self.texts.filter(plain), ",", ".").cast(pa.float64())
        numbers[plain] = parsed.to_numpy() + 0.0  # -0.0 + 0.0 is 0.0
        numbers[np.isinf(numbers)] = np.nan
        return numbers

    @cached_property
    def numbers(self) -> np.ndarray:
        """Each value as a number. NaN where it is missing, or is no number."""
        return self._completed(self.plain_numbers, self.notation.number)

    @cached_property
    def has_fractions(self) -> bool:
        return any((part > np.floor(part)).any() for part in (self.numbers[:100], self.numbers))

    @cached_property
    def dates(self) -> np.ndarray:
        days, plain = np.full(len(self.texts), np.nan), matches(self.texts, _PLAIN_DATE)
        plain = np.zeros_like(plain) if self.notation.date_format else plain & ~self.missing
        if (moments := _cast(self.texts.filter(plain), pa.timestamp("us"))) is not None:
            days[plain] = moments.cast(pa.int64()).to_numpy() / MICROSECONDS_A_DAY
        return self._completed(days, self.notation.date)

    @cached_property
    def category_hashes(self) -> np.ndarray:
        return hash_categories(self.texts.to_pylist(), self.notation)

    def _completed(self, values: np.ndarray, parse: Callable[[str], float]) -> np.ndarray:
        """Parse, one by one, the values that the quick way has left as NaN."""
        if (rest := np.isnan(values) & ~self.missing).any():
            values = values.copy()
            values[rest] = list(map(parse, self.texts.filter(rest).to_pylist()))
        return values


def hash_categories(texts: list[str], notation: Notation) -> np.ndarray:
    return hash_buffers(notation.category(text).encode(errors="replace") for text in texts)


def matches(texts: Texts, pattern: str) -> np.ndarray:
    return np.asarray(pc.match_substring_regex(texts, f"^(?:{pattern})$"), bool)


def _cast(texts: Texts, kind: pa.DataType) -> Texts | None:
    """Convert the texts, or return None. Arrow is slow to fail, so a few are tried first."""
    with suppress(pa.ArrowInvalid):
        texts[:200].cast(kind)
        return texts.cast(kind)
    return None


def _without_repeats(cells: Values) -> tuple[Values, np.ndarray | None]:
    with suppress(pa.ArrowNotImplementedError):
        sample = cells[:SAMPLED]
        if not isinstance(cells, list) and 0 < len(pc.unique(sample)) <= len(sample) // 2:
            chunks = pc.dictionary_encode(cells, "encode").chunks
            values = chunks[-1].dictionary
            kind = np.min_scalar_type(len(values))
            codes = np.concatenate([chunk.indices.to_numpy().astype(kind) for chunk in chunks])
            return pa.chunked_array([values]), codes
    return cells, None


def _tidy(texts: pa.Array) -> pa.Array:
    if pc.all(pc.string_is_ascii(texts)).as_py():
        return pc.utf8_trim_whitespace(texts)
    return pa.array(map(tidy, texts.to_pylist()), TEXT)
