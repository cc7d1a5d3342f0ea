"""A table whose cells are text, counts or `Number`s."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from evenslice.evaluation.intervals import FEWEST_SUBJECTS, Estimate
from evenslice.reporting.numbers import TOO_SMALL, Number, Unit
from evenslice.reporting.topics import Topic

TITLE_COLUMN = "title"
WITH_INTERVALS = (
    "Means over the repeats, with 95% intervals that include the test set's sampling error."
)
TOO_SMALL_NOTE = f"{TOO_SMALL} Fewer than {FEWEST_SUBJECTS} test subjects: the interval is rough."

Cell = Number | int | str
# A heading, and each arm's cell.
Column = tuple[str, Mapping[str, Cell]]


@dataclass
class Table:
    name: str
    title: str
    note: str
    header: list[str]
    rows: Sequence[Sequence[Cell]]
    topic: Topic | None = None
    # Each arm's title, under its name.
    titles: dict[str, str] = field(default_factory=dict)

    @classmethod
    def by_arm(cls, name: str, title: str, note: str, columns: Sequence[Column]) -> "Table":
        """A table with a row for each arm."""
        rows = [[arm, *(cells[arm] for _, cells in columns)] for arm in dict(columns[0][1])]
        return cls(name, title, note, ["arm", *(heading for heading, _ in columns)], rows)

    def is_text(self, column: int) -> bool:
        return any(isinstance(row[column], str) and row[column] for row in self.rows)

    @property
    def has_small_cells(self) -> bool:
        return any(isinstance(one, Number) and one.is_too_small for row in self.rows for one in row)

    @property
    def arm_column(self) -> int | None:
        """The column that names each row's arm. It is None if the arms are headings, or absent."""
        return self.header.index("arm") if "arm" in self.header[:2] else None

    def finished(self, diverged: list[str]) -> "Table":
        """A copy that explains its daggers, and says "diverged" where such an arm has no number."""

        def marked(row: Sequence[Cell], at: int) -> Cell:
            arm = self.header[at] if self.arm_column is None else row[self.arm_column]
            cell = row[at]
            if isinstance(cell, Number) and arm in diverged:
                return replace(cell, missing="diverged")
            return cell

        rows = [[marked(row, at) for at in range(len(row))] for row in self.rows]
        note = f"{self.note} {TOO_SMALL_NOTE}" if self.has_small_cells else self.note
        return replace(self, rows=rows, note=note)

    def titled(self) -> "Table":
        """A copy with the arms' titles in place of their names."""
        if TITLE_COLUMN in self.header:  # the table that gives both
            return self
        header, rows = list(self.header), [list(row) for row in self.rows]
        for row in rows:
            for at, cell in enumerate(row):
                if at == self.arm_column:
                    row[at] = self.titles.get(str(cell), cell)
                elif self.arm_column is None and isinstance(cell, Number):
                    header[at] = self.titles.get(self.header[at], self.header[at])
        return replace(self, header=header, rows=rows)

    @property
    def keys(self) -> int:
        """How many of the first columns name a row."""
        return 2 if len(self.header) > 2 and self.is_text(1) else 1

    def split(self, widest: int) -> list["Table"]:
        """Splits it into tables of about so many letters across."""
        longest_words = (max(map(len, one.split()), default=0) for one in self.header[self.keys :])
        letters = sum(max(word, 7) + 2 for word in longest_words)
        return self.in_parts(math.ceil(letters / widest))

    def in_parts(self, count: int) -> list["Table"]:
        """Shares its columns among so many tables, which all keep those that name the rows."""
        keys, rest = range(self.keys), range(self.keys, len(self.header))
        count = min(count, len(rest))
        return [
            replace(
                self,
                title=f"{self.title}, part {number}" if count > 1 else self.title,
                header=[self.header[at] for at in [*keys, *own]],
                rows=[[row[at] for at in [*keys, *own]] for row in self.rows],
            )
            for number, own in enumerate(np.array_split(rest, count), 1)
        ]


def with_intervals(estimates: dict[str, Estimate], unit: Unit = "percent") -> dict[str, Number]:
    return {arm: Number.of(estimate, unit) for arm, estimate in estimates.items()}


def without_intervals(values: pd.Series, unit: Unit = "percent") -> dict[str, Number]:
    """Each arm's number with no interval, because it is exact or another table has that."""
    return {arm: Number(value, unit=unit) for arm, value in values.items()}
