"""A summary of a table's training values, so that a prediction can warn of unusual ones.

Values are hashed, and one that only a few subjects have is left out. A number counts only by its
sign and power of two.
"""

import math
import re
import warnings
from collections.abc import Callable
from typing import NotRequired

import numpy as np
import pandas as pd
from typing_extensions import TypedDict  # pydantic needs this one before Python 3.12

from evenslice.datasets.source import Encoding
from evenslice.datasets.tables.encoding import ColumnEncoder, encoders_of
from evenslice.store.hashing import mix

FEWEST_SUBJECTS = 5
MOST_VALUES = 1_000
# A number is unusual if it lies beyond the training records' by about this factor.
MARGIN = 4
# From this many rows on, a call's shares of missing and rare values mean something.
MANY_ROWS = 20


class SeenColumn(TypedDict):
    # The hashes of the common values.
    values: list[int]
    # The shares of cells that have another value, and that have none.
    other: float
    missing: float
    # Whether enough training subjects had a missing cell. Models of earlier releases lack the key.
    has_missing: NotRequired[bool]
    # For numbers: generous bounds on the usual ones.
    range: NotRequired[list[float]]


Seen = dict[str, SeenColumn]


class DataWarning(UserWarning):
    """The records to predict differ from those that the model was trained on."""


def seen_in(inputs: np.ndarray, subjects: np.ndarray, description: Encoding) -> Seen:
    """Summarise the inputs of some training rows. `subjects` has the hash of each row's subject."""
    seen: Seen = {}
    owners = pd.factorize(subjects)[0]
    for position, encoder in enumerate(encoders_of(description) if len(inputs) else ()):
        missing = encoder.is_missing(inputs[:, position])
        present, holders = inputs[~missing, position], owners[~missing]
        keys = _keys(present, encoder)
        one_for_each_subject = ~pd.Index(mix(keys) + holders.view(np.uint64)).duplicated()
        values, counts = np.unique(keys[one_for_each_subject], return_counts=True)
        commonest = np.argsort(-counts, kind="stable")[:MOST_VALUES]
        values = np.sort(values[commonest[counts[commonest] >= FEWEST_SUBJECTS]])
        seen[encoder.name] = {
            "values": values.tolist(),
            "other": round(float(np.isin(keys, values, invert=True).sum() / len(inputs)), 1),
            "missing": round(float(missing.mean()), 1),
            "has_missing": len(pd.unique(owners[missing])) >= FEWEST_SUBJECTS,
        }
        if encoder.kind == "number" and len(pd.unique(holders)) >= 2 * FEWEST_SUBJECTS:
            seen[encoder.name]["range"] = [
                0.0 - _limit(-present, holders),
                _limit(present, holders),
            ]
    return seen


def _limit(numbers: np.ndarray, owners: np.ndarray) -> float:
    """Return zero or a power of two, well above the numbers of all but a few subjects."""
    greatest = np.full(owners.max() + 1, -np.inf)
    np.maximum.at(greatest, owners, numbers)
    highest = float(
        np.clip(np.partition(greatest, -FEWEST_SUBJECTS)[-FEWEST_SUBJECTS], -1e300, 1e300)
    )
    power = math.ldexp(1, math.frexp(highest)[1])
    if highest == 0:
        return 0.0
    return power * MARGIN if highest > 0 else -power / 2 / MARGIN


def _keys(values: np.ndarray, encoder: ColumnEncoder) -> np.ndarray:
    if encoder.kind == "category":
        return values.astype(np.uint64)
    # Later dates and new texts are to be expected, so all of a column's count as one.
    magnitudes: np.ndarray = np.zeros(len(values), np.uint64)
    if encoder.kind == "number":
        magnitudes = np.ascontiguousarray(values).view(np.uint64) >> 52
    return mix(magnitudes, encoder.name) >> 16


class ColumnCheck:
    """Compares a column's encoded values with those of the training records."""

    def __init__(self, encoder: ColumnEncoder, seen: Seen) -> None:
        # Models of earlier releases have no summary, so only missing cells are warned of.
        usual = seen.get(encoder.name, {"values": [], "other": 1.0, "missing": 0.0})
        self.encoder, self.other, self.missing = encoder, usual["other"], usual["missing"]
        self.missing_value = encoder.missing_value
        self.known = np.array(usual["values"], np.uint64)
        self.low, self.high = usual.get("range", (-math.inf, math.inf))
        self.has_missing = usual.get("has_missing", usual["missing"] > 0)
        # Where many training records had a rare value, one more is no surprise.
        is_closed = encoder.kind == "category" and self.other == 0
        self.categories = set(usual["values"]) if is_closed else None

    def is_missing(self, value: float) -> bool:
        return value != value or value == self.missing_value

    def is_usual(self, value: float) -> bool:
        if value != value or value == self.missing_value:
            return bool(self.has_missing)
        if self.categories is not None:
            return value in self.categories
        return bool(self.low <= value <= self.high)

    def warn(self, source: str, values: np.ndarray, text_at: Callable[[int], str]) -> bool:
        """Warn of unusual or missing values, and return whether it did. `values` is by row."""
        missing = self.encoder.is_missing(values)
        rare = ~missing & ~np.isin(_keys(values, self.encoder), self.known)
        is_large = len(values) >= MANY_ROWS
        is_shifted = (rare | missing).mean() > max(0.5, self.other + self.missing + 0.25)
        if self.encoder.kind == "text":  # a warning must never quote a text
            rare[:] = False
        elif self.categories is None and not (is_large and is_shifted):
            rare = (values < self.low) | (values > self.high)
        is_emptied = is_large and missing.mean() > max(0.5, self.missing + 0.25)
        findings = []
        if rare.any():
            unusual = "values" if self.encoder.kind == "category" else "numbers of a size"
            example = text_at(int(rare.argmax()))[:60]
            findings.append(
                f'has {unusual} that few or no training records have, such as "{example}", in '
                f"{_rows(rare)}"
            )
        if is_emptied or (missing.any() and not self.has_missing):
            findings.append(f"is missing in {_rows(missing)}, which is unusual in training")
        if findings:
            what = f'{source}: column "{self.encoder.name}" {", and ".join(findings)}.'
            # What UTF-8 turns into when it is read as cp1252 or latin-1.
            if re.search("[\xc2-\xdf][^\x00-\x7f]", what):
                what += " If the file is UTF-8, give predict --encoding utf-8."
            _warn(what)
        return bool(findings)


def warn_of_empty_rows(source: str, empty: np.ndarray) -> None:
    if empty.any():
        _warn(f"{source}: every feature is missing in {_rows(empty)}.")


def _warn(message: str) -> None:
    warnings.warn(f"{message} The predictions may be poor.", DataWarning, stacklevel=3)


def _rows(mask: np.ndarray) -> str:
    return f"{mask.sum():,} of {len(mask):,} rows" if len(mask) > 1 else "the one row"
