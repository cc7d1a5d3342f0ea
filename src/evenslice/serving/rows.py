"""Encodes a caller's rows as a table model's inputs, with a fast path for a few rows."""

import math
import re
from collections.abc import Callable, Hashable, Mapping
from functools import lru_cache
from typing import Any, cast

import numpy as np
import pandas as pd

from evenslice.config.dataset import Dataset
from evenslice.datasets.records.building import Description
from evenslice.datasets.tables.columns import category_values
from evenslice.datasets.tables.encoding import in_input_order
from evenslice.datasets.tables.seen import Seen
from evenslice.datasets.unlabelled import read_unlabelled
from evenslice.errors import EvensliceError, listing
from evenslice.store.hashing import hash_buffers

# Up to this many rows are encoded cell by cell. They are too few to warn of unusual values.
FEW_ROWS = 16
_PLAIN_NUMBER = re.compile(r"-?[0-9]{1,15}(\.[0-9]+)?").fullmatch
_PLAIN_WORDS = re.compile(r"(?!(?i:true|false)$)[A-Za-z][!-~]*( [!-~]+)*").fullmatch


class RowEncoder:
    def __init__(self, settings: Dataset, description: Description, seen: Seen) -> None:
        self.settings, self.description, self.seen = settings, description, seen
        self.columns = in_input_order(description["types"])
        self._needed = set(self.columns)
        self._encoders = [self._encoder(name) for name in self.columns]

    def __call__(self, given: Any) -> np.ndarray:
        rows = self._as_rows(given)
        if isinstance(rows, list) and not all(row.keys() >= self._needed for row in rows):
            lacking = listing(name for name in self.columns if any(name not in r for r in rows))
            raise EvensliceError(
                f"A row lacks the column {lacking}, which the model was trained on. "
                "Add it; its value may be None."
            )
        if isinstance(rows, pd.DataFrame) or len(rows) > FEW_ROWS:
            batches = read_unlabelled(
                pd.DataFrame(rows), self.settings, self.description, self.seen
            )
            return np.concatenate(list(batches[1]))
        pairs = list(zip(self.columns, self._encoders, strict=True))
        values = [[encode(row[name]) for name, encode in pairs] for row in rows]
        return np.array(values, np.float64).reshape(len(rows), len(pairs))

    def _as_rows(self, given: Any) -> pd.DataFrame | list[Mapping[str, Any]]:
        if isinstance(given, pd.Series):
            return [given.to_dict()]
        if isinstance(given, Mapping):
            if all(np.ndim(value) == 0 for value in given.values()):
                return [given]
            given = pd.DataFrame(given)
        if isinstance(given, list | tuple) and all(isinstance(row, Mapping) for row in given):
            return list(given)
        if not isinstance(given, pd.DataFrame):
            raise EvensliceError(
                "The model takes a DataFrame, a dict or a list of dicts, "
                f"not {type(given).__name__}."
            )
        if len(given) > FEW_ROWS:
            return given
        names, cells = given.columns.tolist(), given.to_numpy(object).tolist()
        # As a Python float, a float32 would gain digits that it was never written with.
        is_plain = all(kind.name.lower() != "float32" for kind in set(given.dtypes.array))
        if is_plain and len(set(names)) == len(names) and set(names).issuperset(self.columns):
            return [dict(zip(names, row, strict=True)) for row in cells]
        return given

    def _encoder(self, name: str) -> Callable[[Any], float]:
        """Encodes one cell as `read_unlabelled` would, with a fast path for simple values."""
        kind, settings = self.description["types"][name], self.settings
        lengths = {k: v for k, v in self.description["code_lengths"].items() if k == name}
        alone = cast(
            Description, {**self.description, "types": {name: kind}, "code_lengths": lengths}
        )
        missing = set(settings.missing)
        missing_numbers = {float(text) for text in missing if _PLAIN_NUMBER(text)}
        has_plain_numbers = settings.decimal == "." and not settings.thousands

        def general(value: Any) -> float:
            frame = pd.DataFrame({name: [value]})
            return float(next(read_unlabelled(frame, settings, alone, warns=False)[1])[0, 0])

        @lru_cache(maxsize=4_096, typed=True)
        def remembered(value: Any) -> float:
            if (
                kind == "category"
                and type(value) is str
                and value not in missing
                and _PLAIN_WORDS(value)
            ):
                return float(category_values(hash_buffers([value.encode()]), name)[0])
            return general(value)

        def encode(value: Any) -> float:
            if isinstance(value, float) and value != value:
                value = None
            if kind == "number":
                is_text = type(value) is str and has_plain_numbers and _PLAIN_NUMBER(value)
                if is_text or isinstance(value, float) or type(value) in (int, np.int64):
                    number = float(value) + 0.0
                    if math.isfinite(number) and number not in missing_numbers:
                        return number
            return remembered(value) if isinstance(value, Hashable) else general(value)

        return encode
