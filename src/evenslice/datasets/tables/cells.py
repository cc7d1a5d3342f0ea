"""The columns of a table's files, and where each row stands."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from evenslice.datasets import progress
from evenslice.datasets.formats.grid import Grid, Values
from evenslice.datasets.formats.names import Names
from evenslice.datasets.tables.columns import Column
from evenslice.datasets.tables.notation import Notation


@dataclass
class Cells:
    columns: dict[str, Column]
    # The files, with the names of their columns but no values.
    grids: list[Grid]
    # Cells that are read as empty though they are not: for each reason, a list of (row, column).
    blanked: dict[str, list[tuple[int, str]]] = field(default_factory=dict)
    # Whether these are only one part of a table. No remarks are then made on the columns, because
    # one part says little about them.
    is_part: bool = False

    @classmethod
    def of(cls, grids: list[Grid], names: Sequence[str], notation: Notation) -> "Cells":
        """Take these columns from the grids. That empties the grids, so no table is held twice."""
        bare = [replace(grid, columns={name: [] for name in grid.columns}) for grid in grids]
        cells, start, headers = cls({}, bare), 0, [Names(grid.columns) for grid in grids]
        for name in progress.tracked("Converting columns", names):
            spelt = (header.spelling(name) for header in headers)
            parts = [grid.columns.pop(own) for grid, own in zip(grids, spelt, strict=True)]
            cells.columns[name] = Column.of(name, _joined(parts), notation)
        for grid in grids:
            grid.columns.clear()
            for reason, found in grid.blanked.items():
                cells.blanked.setdefault(reason, []).extend((start + r, n) for r, n in found)
            start += len(grid.lines)
        # Arrow keeps what it has freed, where numpy cannot use it.
        pa.default_memory_pool().release_unused()
        return cells

    def __len__(self) -> int:
        return sum(len(grid.lines) for grid in self.grids)

    @cached_property
    def names(self) -> Names:
        return Names(self.columns)

    def __getitem__(self, name: str) -> Column:
        return self.columns[self.names.spelling(name)]

    def file_of_rows(self) -> np.ndarray:
        """Return 1 for each row of the test file, and 0 for the others."""
        sizes = [len(grid.lines) for grid in self.grids]
        return np.array([grid.is_test for grid in self.grids], np.int8).repeat(sizes)

    def lines(self) -> np.ndarray:
        return np.concatenate([grid.lines for grid in self.grids])

    def place(self, row: int) -> str:
        """Say where a row stands, for a message."""
        for grid in self.grids:
            if row < len(grid.lines):
                break
            row -= len(grid.lines)
        return f"{grid.where} {grid.lines[row]}"


def _joined(parts: list[Values]) -> list[Values]:
    """Join parts of one type into one array, which is quicker to parse."""
    if any(isinstance(part, list) or part.type != parts[0].type for part in parts):  # type: ignore[union-attr]
        return parts
    return [pa.chunked_array([chunk for part in parts for chunk in part.chunks], parts[0].type)]  # type: ignore[union-attr]
