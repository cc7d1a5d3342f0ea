"""A table whose cells are text, counts or `Number`s."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from evenslice.evaluation.intervals import FEWEST_SUBJECTS, Estimate
from evenslice.reporting.numbers import TOO_SMALL, Number, Unit
from evenslice.reporting.topics import Topic

WITH_INTERVALS = "Means over the repeats, with 95% intervals that count the test subjects too."
TOO_SMALL_NOTE = f"{TOO_SMALL} Fewer than {FEWEST_SUBJECTS} test subjects: the interval is rough."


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
    def has_small_cells(self) -> bool:
        return any(isinstance(one, Number) and one.is_too_small for row in self.rows for one in row)

    def with_diverged(self, arms: list[str]) -> "Table":
        """Says so wherever one of these arms, in a row or a column of its own, has no number."""
        names = self.header.index("arm") if "arm" in self.header[:2] else None

        def marked(row: list[Any], at: int) -> Any:
            arm = self.header[at] if names is None else row[names]
            is_theirs = isinstance(row[at], Number) and arm in arms
            return replace(row[at], missing="diverged") if is_theirs else row[at]

        rows = [[marked(row, at) for at in range(len(row))] for row in self.rows]
        return replace(self, rows=rows)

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


def with_intervals(estimates: dict[str, Estimate], unit: Unit = "percent") -> dict[str, Number]:
    return {arm: Number.of(estimate, unit) for arm, estimate in estimates.items()}


def bare(values: pd.Series, unit: Unit = "percent") -> dict[str, Number]:
    """With no interval: for an exact number, or one whose interval stands in another table."""
    return {arm: Number(value, unit=unit) for arm, value in values.items()}
