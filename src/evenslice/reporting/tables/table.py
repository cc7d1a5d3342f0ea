"""A table whose cells are text, counts or `Number`s."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from evenslice.reporting.numbers import Number, Unit

OVER_REPEATS = "Means over the repeats, with 95% Student intervals where there are several."


@dataclass
class Table:
    name: str
    title: str
    note: str
    header: list[str]
    rows: list[list[Any]]

    @classmethod
    def by_arm(cls, name: str, title: str, note: str, columns: list[tuple[str, Any]]) -> "Table":
        """Each column is a heading, and a mapping from arms to cells."""
        rows = [[arm, *(cells[arm] for _, cells in columns)] for arm in dict(columns[0][1])]
        return cls(name, title, note, ["arm", *(heading for heading, _ in columns)], rows)


def means(values: pd.DataFrame, unit: Unit = "percent") -> dict[str, Number]:
    return {arm: Number.over(values[arm], unit) for arm in values}
