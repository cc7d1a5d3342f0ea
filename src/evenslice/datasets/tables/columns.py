"""A column of cells. Each text that repeats is held, parsed and hashed only once."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from evenslice.datasets.tables import notation as spelling
from evenslice.datasets.tables.notation import Notation, Texts
from evenslice.store.hashing import hash_strings, mix

# Whether a column's texts repeat is judged on this many cells. It changes only the speed.
SAMPLED = 50_000


@dataclass
class Column:
    """Each array has one entry per item of `texts`. `spread` expands it to one entry per row."""

    name: str
    texts: Texts
    # Each row's position in `texts`, or None if each row has its own.
    codes: np.ndarray | None
    notation: Notation

    @classmethod
    def of(cls, name: str, cells: pa.ChunkedArray, notation: Notation) -> "Column":
        sample = cells[:SAMPLED]
        if len(pc.unique(sample)) > len(sample) // 2:
            return cls(name, _tidy(cells), None, notation)
        chunks = pc.dictionary_encode(cells).chunks
        texts = chunks[-1].dictionary
        kind = np.min_scalar_type(len(texts))
        codes = np.concatenate([chunk.indices.to_numpy().astype(kind) for chunk in chunks])
        return cls(name, _tidy(pa.chunked_array([texts])), codes, notation)

    def __len__(self) -> int:
        return len(self.texts if self.codes is None else self.codes)

    def under(self, notation: Notation) -> "Column":
        return self if notation == self.notation else replace(self, notation=notation)

    def spread(self, values: np.ndarray, rows: Any = slice(None)) -> np.ndarray:
        return values[rows] if self.codes is None else values.take(self.codes[rows])

    def used_by(self, rows: np.ndarray) -> np.ndarray:
        """Which texts occur in the rows of this mask."""
        if self.codes is None:
            return rows
        return np.bincount(self.codes[rows], minlength=len(self.texts)) > 0

    def text_at(self, row: int) -> str:
        return str(self.texts[row if self.codes is None else self.codes[row]].as_py())

    def series(self, missing_as: str | None = None) -> pd.Series:
        texts = self.texts
        if missing_as is not None:
            texts = pc.if_else(self.missing, pa.scalar(missing_as, texts.type), texts)
        texts = texts.cast(pa.large_string())
        cells = texts if self.codes is None else texts.take(self.codes)
        return pd.Series(cells, dtype="str", name=self.name)

    @cached_property
    def missing(self) -> np.ndarray:
        return spelling.is_missing(self.texts, self.notation)

    @cached_property
    def bare_numbers(self) -> np.ndarray:
        """The numbers, with NaN for any cell that has a unit."""
        return spelling.parse_numbers(spelling.only(self.texts, ~self.missing), self.notation)

    @cached_property
    def numbers(self) -> np.ndarray:
        if not self.notation.unit:
            return self.bare_numbers
        texts = spelling.only(self.texts, ~self.missing)
        return spelling.parse_numbers(
            spelling.without_unit(texts, self.notation.unit), self.notation
        )

    @cached_property
    def dates(self) -> np.ndarray:
        """Parses even the cells that are listed under `missing`."""
        return spelling.parse_dates(self.texts, self.notation)

    @cached_property
    def categories(self) -> Texts:
        return spelling.as_categories(self.texts, self.notation)

    @cached_property
    def text_hashes(self) -> np.ndarray:
        return hash_strings(self.texts)

    @cached_property
    def category_hashes(self) -> np.ndarray:
        return self.text_hashes if self.categories is self.texts else hash_strings(self.categories)

    def values(self, kind: str) -> np.ndarray:
        """As a model's input holds them. NaN where a number or date is missing or is not one."""
        if kind == "category":
            return category_values(self.category_hashes, self.name)
        if kind == "number":
            return self.numbers
        return np.where(self.missing & (self.notation.encoding > 1), np.nan, self.dates)

    def value_hashes(self) -> np.ndarray:
        """A hash of each text's value, independent of the file format and of the other cells."""
        values = self.bare_numbers
        if (rest := np.isnan(values)).any():
            values = np.where(rest, self.dates, values)
            rest = np.isnan(values)
        if rest.all():
            return self.category_hashes
        hashes = values.view(np.uint64)
        if rest.any():
            hashes[rest] = hash_strings(
                spelling.as_categories(self.texts.filter(rest), self.notation)
            )
        return hashes


def category_values(hashes: np.ndarray, column: str) -> np.ndarray:
    """Each category as a 48-bit hash, which a float64 holds exactly."""
    return (mix(hashes, column) >> 16).astype(np.float64)


def _tidy(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    def composed(chunk: pa.Array) -> pa.Array:
        if pc.all(pc.string_is_ascii(chunk)).as_py():
            return chunk
        return pa.array([normalize("NFC", text) for text in chunk.to_pylist()], chunk.type)

    return pa.chunked_array(map(composed, pc.utf8_trim_whitespace(cells).chunks), cells.type)
