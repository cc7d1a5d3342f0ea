"""The sets of records that metrics are reported for."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from evenslice.datasets.source import GROUP


def group_columns(rows: pd.DataFrame) -> list[str]:
    return [name for name in rows if name.startswith(GROUP)]


def group_key(column: str, value: str) -> str:
    return f"{column.removeprefix(GROUP)}={value}"


def scopes(rows: pd.DataFrame, sizes: dict[str, str]) -> Iterator[tuple[str, str, np.ndarray]]:
    """Yields all records, each class, each size group and each group, as (scope, key, positions).

    `sizes` gives each class's size group, and is empty if the study cuts no class down.
    """
    yield "overall", "all", np.arange(len(rows))
    by_class = rows.groupby("label").indices
    for label, members in by_class.items():
        yield "class", label, members
    for size in dict.fromkeys(sizes[label] for label in by_class if label in sizes):
        parts = [members for label, members in by_class.items() if sizes.get(label) == size]
        yield "size", size, np.concatenate(parts)
    for column in group_columns(rows):
        for value, members in rows.groupby(column).indices.items():
            yield "group", group_key(column, value), members


def strata(rows: pd.DataFrame) -> Iterator[tuple[str, str, np.ndarray]]:
    """Yields each class within each group, as (class, group, positions). The group may be empty."""
    for column in group_columns(rows):
        for (label, value), members in rows.groupby(["label", column]).indices.items():
            yield label, group_key(column, value), members
    if not group_columns(rows):
        for label, members in rows.groupby("label").indices.items():
            yield label, "", members
