"""The cells of one or two files, as columns of text, and where each row stands."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from evenslice.config.dataset import Dataset
from evenslice.datasets import progress
from evenslice.datasets.formats.delimited import read_delimited
from evenslice.datasets.formats.grid import Grid
from evenslice.datasets.formats.parquet import read_parquet
from evenslice.datasets.tables.columns import Column
from evenslice.datasets.tables.notation import ENCODING, Notation
from evenslice.errors import EvensliceError

EXCEL_SUFFIXES = {".xlsx", ".xlsm", ".xls"}


def read_grid(
    path: Path, settings: Dataset, holds: Sequence[str], wanted: Collection[str] | None = None
) -> Grid:
    """The header is the first row that has one of the names `holds`."""
    if not path.is_file():
        raise EvensliceError(f"{path} is not a file. Paths are relative to the working folder.")
    if path.suffix.lower() == ".parquet":
        grid = read_parquet(path, settings, wanted)
    elif path.suffix.lower() in EXCEL_SUFFIXES:
        from evenslice.datasets.formats.excel import read_excel  # which a served model can lack

        grid = read_excel(path, settings, holds)
    else:
        grid = read_delimited(path, settings, holds)
    if len(grid.lines) == 0:
        raise EvensliceError(f"{path} holds no records. Export it again with its rows.")
    return grid


def read_cells(
    path: Path, settings: Dataset, holds: Sequence[str], without: Collection[str] = ()
) -> pd.DataFrame:
    """One file as a frame of text, without the rows that a deletion list of these ids removes."""
    grid = read_grid(path, settings, holds)
    cells = Cells.of([grid], list(grid.columns), settings)
    as_written = cells.frame()
    named = (name for name in (settings.id, settings.subject) if name in cells.columns)
    frame = as_written.assign(**{str(name): cells.ids(str(name)).series() for name in named})
    if not without:
        return frame
    listed = settings.subject or settings.id or settings.path_column
    return frame[~(frame[listed].isin(list(without)) | as_written[listed].isin(list(without)))]


@dataclass
class Cells:
    columns: dict[str, Column]
    # The files, without the columns that were taken from them.
    grids: list[Grid]
    # The rows of the cells that are read as empty though they are not, by reason and column.
    blanked: dict[str, list[tuple[int, str]]] = field(default_factory=dict)

    @classmethod
    def of(
        cls, grids: list[Grid], names: Sequence[str], settings: Dataset, encoding: int = ENCODING
    ) -> "Cells":
        """Empties the grids as it goes, so that a large table is not held twice."""
        cells, start = cls({}, grids), 0
        for name in progress.tracked("Converting columns", names):
            joined = _joined([grid.columns.pop(name) for grid in grids])
            cells.columns[name] = Column.of(name, joined, Notation.of(settings, name, encoding))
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

    def __getitem__(self, name: str) -> Column:
        return self.columns[name]

    def under(self, settings: Dataset) -> "Cells":
        """The same cells, parsed with other settings."""
        columns = {n: column.under(Notation.of(settings, n)) for n, column in self.columns.items()}
        return replace(self, columns=columns)

    def ids(self, name: str) -> Column:
        """A column of ids, with a typed file's numbers and bytes spelt as people type them."""
        column, spelt = self[name], [grid.spell_ids(name) for grid in self.grids]
        if all(part is None for part in spelt):
            return column
        usual, start, parts = pa.chunked_array(column.series()), 0, []
        for grid, part in zip(self.grids, spelt, strict=True):
            parts.append(usual.slice(start, len(grid.lines)) if part is None else part)
            start += len(grid.lines)
        return Column.of(name, _joined(parts), column.notation)

    def file_of_rows(self) -> np.ndarray:
        sizes = [len(grid.lines) for grid in self.grids]
        return np.arange(len(sizes), dtype=np.int8).repeat(sizes)

    def place(self, row: int) -> str:
        for grid in self.grids:
            if row < len(grid.lines):
                break
            row -= len(grid.lines)
        return f"{grid.where} {grid.lines[row]}"

    def frame(self) -> pd.DataFrame:
        return pd.DataFrame({name: column.series() for name, column in self.columns.items()})


def _joined(parts: list[pa.ChunkedArray]) -> pa.ChunkedArray:
    if len(parts) == 1:
        return parts[0]
    return pa.chunked_array([c.cast(pa.large_string()) for part in parts for c in part.chunks])
