"""The inputs of a table's surviving rows, and the further columns that are stored beside them."""

from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from evenslice.config.dataset import Dataset
from evenslice.datasets import progress
from evenslice.datasets.problems import Problems
from evenslice.datasets.source import GROUP, NO_VALUE, Inputs
from evenslice.datasets.tables.cells import Cells
from evenslice.datasets.tables.encoding import checked_values, encode
from evenslice.datasets.tables.inference import examine, infer_type, lookalikes
from evenslice.errors import EvensliceError, listing

# The columns that placement reads, by role. None stands for the table's only date column.
Extras = dict[str, list[Any]]


def feature_names(cells: Cells, settings: Dataset) -> list[str]:
    others = {settings.label, settings.id, settings.subject, settings.split, *settings.ignore}
    names = cells.columns if settings.features is None else settings.features
    return sorted({name for name in names if name not in others})


def table_inputs(cells: Cells, kept: pd.DataFrame, settings: Dataset, extras: Extras) -> Inputs:
    surviving, training = _masks(cells, kept)
    declared = dict.fromkeys(settings.units, "number") | settings.types
    found = {
        name: examine(cells[name], training, declared.get(name))
        for name in progress.tracked("Examining columns", feature_names(cells, settings))
    }
    types = {name: findings.kind for name, findings in found.items() if findings.kind}
    if not types:
        raise EvensliceError(
            f"{settings.source} has no column left to learn from: each is empty, ignored or has "
            "another role."
        )
    problems, positions = Problems(), kept.index.to_numpy()
    encoded = encode(cells, types, surviving, problems)
    problems.raise_any()
    numbers = sum(kind != "category" for kind in types.values())
    inputs = Inputs(
        {"kind": "table", "shape": [len(types)], "numbers": numbers},
        "float64",
        encoded.hashes()[positions],
        lambda rows: encoded.rows(positions[rows]),
        types=types,
        code_lengths={name: one.code_length for name, one in found.items() if one.code_length},
        notes=[note for findings in found.values() for note in findings.notes],
        witnesses={
            name: found[name].witnesses or []
            for name in types
            if name not in declared or found[name].witnesses
        },
    )
    if any(findings.witnesses is None for findings in found.values()):
        inputs.witnesses = None
    return with_extra_columns(inputs, cells, kept, settings, extras)


def _masks(cells: Cells, kept: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Which of the source's rows survive, and which of them are for training."""
    surviving, training = np.zeros((2, len(cells)), bool)
    surviving[kept.index] = True
    training[kept.index] = (kept["split"] == "train").to_numpy()
    return surviving, training


def with_extra_columns(
    inputs: Inputs, cells: Cells, kept: pd.DataFrame, settings: Dataset, extras: Extras
) -> Inputs:
    """Adds the groups that are binned, and the likelihoods and dates that placement reads."""
    if not settings.bins and not any(extras.values()):
        return inputs
    surviving, training = _masks(cells, kept)
    for name, cuts in settings.bins.items():
        values = checked_values(cells[name], "number", surviving, cells.place)
        bins = np.where(np.isnan(values), len(cuts) + 1, np.searchsorted(cuts, values, "right"))
        names = pa.array([*_bin_names(cuts), NO_VALUE]).take(cells[name].spread(bins, kept.index))
        inputs.columns[GROUP + name] = pd.array(names, dtype="str")
    for role, kind in [("likelihood", "number"), ("date", "date")]:
        for given in extras.get(role, []):
            column = cells[given or _only_date_column(cells, training, settings, inputs)]
            values = column.spread(checked_values(column, kind, surviving, cells.place))
            unusable = training & (np.isnan(values) | ((values < 0) & (role == "likelihood")))
            if unusable.any():
                needed = "a date" if kind == "date" else "a number, zero or more"
                raise EvensliceError(
                    f"{cells.place(int(unusable.argmax()))}: placement needs {needed} in "
                    f'column "{column.name}".'
                )
            inputs.columns[f"{role}:{given or ''}"] = values[kept.index]
    return inputs


def _bin_names(cuts: list[float]) -> list[str]:
    edges = [f"{cut:.12g}" for cut in cuts]
    between = [f"{low} to under {high}" for low, high in pairwise(edges)]
    return [f"under {edges[0]}", *between, f"{edges[-1]} and over"]


def _only_date_column(cells: Cells, training: np.ndarray, settings: Dataset, inputs: Inputs) -> str:
    columns = cells.columns.values()
    dates = [column.name for column in columns if infer_type(column, training) == "date"]
    if len(dates) != 1:
        found = f"the date columns {listing(dates)}" if dates else "no date column"
        raise EvensliceError(f"by-date: {settings.source} has {found}. Set the arm's date.")
    # Among fewer rows, another column with a few dates could become a second date column.
    for column in (column for column in columns if column.name not in dates):
        if lookalikes(column, column.used_by(training) & ~column.missing)[1].any():
            inputs.witnesses = None
    return dates[0]
