"""A table whose cells are text, counts or `Number`s."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from evenslice.reporting.numbers import Number, Unit
from evenslice.reporting.topics import Topic

OVER_REPEATS = "Means over the repeats, with 95% Student intervals where there are several."


@dataclass
class Table:
    name: str
    title: str
    note: str
    header: list[str]
    rows: list[list[Any]]
    topic: Topic | None = None

    @classmethod
    def by_arm(cls, name: str, title: str, note: str, columns: list[tuple[str, Any]]) -> "Table":
        """Each column is a heading, and a mapping from arms to cells."""
        rows = [[arm, *(cells[arm] for _, cells in columns)] for arm in dict(columns[0][1])]
        return cls(name, title, note, ["arm", *(heading for heading, _ in columns)], rows)

    def is_text(self, column: int) -> bool:
        return any(isinstance(row[column], str) and row[column] for row in self.rows)

    @property
    def keys(self) -> int:
        """How many of the first columns name a row."""
        return 2 if len(self.header) > 2 and self.is_text(1) else 1

    def split(self, widest: int) -> list["Table"]:
        """Into tables of about so many letters across, each with the columns that name the rows."""
        keys, rest = range(self.keys), range(self.keys, len(self.header))
        longest = (max(map(len, self.header[at].split()), default=0) for at in rest)
        count = min(math.ceil(sum(max(word, 7) + 2 for word in longest) / widest), len(rest))
        return [
            replace(
                self,
                title=self.title + f", part {number}" * (count > 1),
                header=[self.header[at] for at in [*keys, *own]],
                rows=[[row[at] for at in [*keys, *own]] for row in self.rows],
            )
            for number, own in enumerate(np.array_split(rest, count), 1)
        ]


def means(values: pd.DataFrame, unit: Unit = "percent") -> dict[str, Number]:
    return {arm: Number.over(values[arm], unit) for arm in values}


def bare(values: pd.Series, unit: Unit = "percent") -> dict[str, Number]:
    """With no interval: for an exact number, or one whose interval stands in another table."""
    return {arm: Number(value, unit=unit) for arm, value in values.items()}
