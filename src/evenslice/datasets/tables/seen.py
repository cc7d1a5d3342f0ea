"""The values that a table's training records have, so that `predict` can warn of other ones.

A number counts by its sign and power of two. Values are hashed, and one that only a few subjects
have is left out.
"""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evenslice.datasets.records import storage
from evenslice.datasets.records.splits import TRAIN, split_codes
from evenslice.datasets.tables.columns import Column, category_values
from evenslice.datasets.tables.encoding import in_input_order
from evenslice.store import tables
from evenslice.store.columns import read_shared
from evenslice.store.hashing import hash_strings, mix

FEWEST_SUBJECTS = 5
MOST_VALUES = 1_000
# The values are those of the subjects with the lowest hashes, up to about this many cells.
MOST_CELLS = 5_000_000
Seen = dict[str, dict[str, Any]]


class DataWarning(UserWarning):
    """The records to predict differ from those that the model was trained on."""


def seen_values(records: str | Path) -> Seen:
    """From a records file. By column: `values`, and the shares that are `other` or `missing`."""
    types = tables.read_description(records)["types"]
    if not types:
        return {}
    index = tables.read_table(records, ["split", "subject_hash"])
    rows = np.flatnonzero(split_codes(index["split"]) == TRAIN)
    subjects = index["subject_hash"].to_numpy()[rows]
    chosen = np.sort(np.argsort(subjects, kind="stable")[: MOST_CELLS // len(types)])
    return seen_in(records, rows[chosen])


def seen_in(records: str | Path, rows: np.ndarray) -> Seen:
    """As `seen_values`, for the records at these ascending positions."""
    if not (types := tables.read_description(records)["types"]):
        return {}
    inputs = storage.read_inputs(records, rows)
    subjects = read_shared(str(records), ["subject_hash"])["subject_hash"].to_numpy()[rows]
    seen = {}
    for position, name in enumerate(in_input_order(types)):
        missing = _is_missing(inputs[:, position], name, types[name])
        keys = _keys(inputs[~missing, position], name, types[name])
        one_for_each_subject = np.unique(mix(keys) + subjects[~missing], return_index=True)[1]
        values, owners = np.unique(keys[one_for_each_subject], return_counts=True)
        commonest = np.argsort(-owners, kind="stable")[:MOST_VALUES]
        values = np.sort(values[commonest[owners[commonest] >= FEWEST_SUBJECTS]])
        seen[name] = {
            "values": values.tolist(),
            "other": round(float(np.isin(keys, values, invert=True).sum() / len(inputs)), 1),
            "missing": round(float(missing.mean()), 1),
        }
    return seen


def _is_missing(values: np.ndarray, name: str, kind: str) -> np.ndarray:
    if kind != "category":
        return np.isnan(values)
    return np.asarray(values == category_values(hash_strings(pa.array([""])), name))


def _keys(values: np.ndarray, name: str, kind: str) -> np.ndarray:
    if kind == "category":
        return values.astype(np.uint64)
    # Later dates are to be expected, so all dates count as one.
    magnitudes = np.ascontiguousarray(values).view(np.uint64) >> 52
    return mix(magnitudes * np.uint64(kind == "number"), name) >> 16


def warn_of_differences(source: str, column: Column, kind: str, seen: Seen) -> None:
    # A model of version 0.1 stored no values, so for it only missing cells can be warned of.
    usual = seen.get(column.name, {"values": [], "other": 1.0, "missing": 0.0})
    known = np.array(usual["values"], np.uint64)
    new = ~column.missing & ~np.isin(_keys(column.values(kind), column.name, kind), known)
    missing, other = (float(column.spread(mask).mean()) for mask in (column.missing, new))
    examples = column.texts.filter(new)[:MOST_VALUES]
    if missing > max(0.5, usual["missing"] + 0.25):
        what = f"is missing in {missing:.0%} of the rows"
    elif kind == "category" and (respelt := _known_in_another_case(examples, column.name, known)):
        what = f'has "{respelt[0]}" where the training records have "{respelt[1]}"'
    elif other > 0 and other + missing > max(0.5, usual["other"] + usual["missing"] + 0.25):
        unusual = "values" if kind == "category" else "numbers of a size"
        what = (
            f"has {unusual} that few or no training records have, such as "
            f'"{examples[0].as_py()[:60]}", in {other:.0%} of the rows'
        )
    else:
        return
    message = f'{source}: column "{column.name}" {what}. The predictions may be poor.'
    warnings.warn(message, DataWarning, stacklevel=2)


def _known_in_another_case(texts: pa.Array, name: str, known: np.ndarray) -> tuple[str, str] | None:
    for recase in (pc.utf8_lower, pc.utf8_upper, pc.utf8_capitalize, pc.utf8_title):
        recased = recase(texts)
        keys = category_values(hash_strings(recased), name).astype(np.uint64)
        if len(found := np.flatnonzero(np.isin(keys, known))):
            return texts[found[0]].as_py(), recased[found[0]].as_py()
    return None
