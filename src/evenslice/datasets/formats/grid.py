"""The grid of cells that every format is read into, and the rules on headers and empty rows."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evenslice.config.base import MOST_COLUMNS
from evenslice.datasets.formats.names import Names, caseless, tidy
from evenslice.datasets.problems import Misread
from evenslice.errors import EvensliceError, listing, suggestion
from evenslice.store.locations import Location

# The header is looked for in this many lines.
HEADER_WITHIN = 100
# A column as its file holds it. In a list, each cell can have its own type.
Values: TypeAlias = pa.ChunkedArray | list[Any]


class SheetValues(list[Any]):
    """A spreadsheet's column, in which every number is a float."""


@dataclass(frozen=True)
class OwnNotation:
    """How a file writes its numbers and dates, where the schema says otherwise."""

    # The decimal and the thousands mark.
    marks: tuple[str, str | None] | None = None
    date_formats: dict[str, str] = field(default_factory=dict)


@dataclass
class Grid:
    columns: dict[str, Values]
    # What a message puts before a row's line number, such as "patients.csv, line".
    where: str
    # Each row's line number in its file.
    lines: np.ndarray
    # Cells that are read as empty though they are not, such as Excel's errors. For each reason, a
    # list of (row, column).
    blanked: dict[str, list[tuple[int, str]]] = field(default_factory=dict)
    # Whether it comes from the dataset's `test_file`.
    is_test: bool = False
    # The columns that come from the names of its folders, or from a Delta table's log.
    partition_columns: tuple[str, ...] = ()
    # JSON may leave out a key whose value is null, so a column that it lacks is an empty one.
    omits_empty_columns: bool = False
    own_notation: OwnNotation = field(default_factory=OwnNotation)

    @classmethod
    def empty(cls, where: str) -> "Grid":
        return cls({}, where, np.empty(0, int))

    def only(self, kept: np.ndarray) -> "Grid":
        columns = {name: filtered(values, kept) for name, values in self.columns.items()}
        return replace(self, columns=columns, lines=self.lines[kept], blanked={})


def with_constants(grid: Grid, constants: Mapping[str, str | None]) -> Grid:
    """Add each of these columns that the grid lacks, with one value in all its rows."""
    present = Names(grid.columns)
    for name, value in constants.items():
        if not present.find(name):
            cells = pa.repeat(pa.scalar(value, pa.string()), len(grid.lines))
            grid.columns[name] = pa.chunked_array([cells])
    return grid


def with_omitted_columns(grids: list[Grid], names: Iterable[str] = ()) -> list[Grid]:
    """Add empty columns where JSON left them out: the other grids' columns, and `names`."""
    if sparse := [grid for grid in grids if grid.omits_empty_columns]:
        empty = dict.fromkeys([*names, *(name for grid in grids for name in grid.columns)])
        for grid in sparse:
            with_constants(grid, empty)
    return grids


def column_of(cells: Sequence[object]) -> Values:
    """Return an Arrow array if the cells have one type. Otherwise a list, which converts none."""
    kinds = set(map(type, cells)) - {type(None)}
    if len(kinds) < 2 and kinds <= {str, int, float, bool, bytes}:
        with suppress(OverflowError, UnicodeError):
            return pa.chunked_array([pa.array(cells, None if kinds else pa.string())])
    return list(cells)


def filtered(values: Values, kept: np.ndarray) -> Values:
    if isinstance(values, list):
        return type(values)(compress(values, kept))
    return values.filter(kept)


def is_header(row: list[str], known_columns: Sequence[str]) -> bool:
    """Whether the row names a known column.

    A title may equal the label's name, so a lone name counts only if the file has a single column.
    """
    names = [name for name in map(caseless, row) if name]
    is_wide = len(names) > 1 or len(row) == 1
    return is_wide and not set(names).isdisjoint(map(caseless, known_columns))


def no_header(
    path: Location, rows: list[list[str]], known_columns: Sequence[str]
) -> EvensliceError:
    fullest = max(rows, key=lambda row: sum(map(bool, row)), default=[])
    names = [tidy(name)[:60] for name in fullest[:MOST_COLUMNS]]
    if not (any(names) and known_columns):
        return EvensliceError(f"{path} is empty. Export it again with its rows.")
    what, hint = f'{path} has no column "{known_columns[0]}".', suggestion(known_columns[0], names)
    to_predict = f"It needs a header with the names that the model knows: {listing(known_columns)}."
    if hint.startswith("Did you mean"):
        return Misread(what, hint, to_predict)
    to_train = (
        "If it has no header, set header: false (init --no-header); its columns are then "
        f"column_1 to column_{len(fullest)}. If the fields were split wrongly, set delimiter."
    )
    return Misread(f"{what} Its first full row is {listing(names)}.", to_train, to_predict)


def without_filler(grid: Grid, header: list[str]) -> Grid:
    """Drop empty rows, repeats of the header, and the empty columns that spare delimiters make."""
    filler = np.zeros(len(grid.lines), bool)
    for texts in ([""] * len(header), header):
        filler[_rows_equal_to(grid, texts)] = True
    columns, everywhere = {}, np.arange(len(filler))
    for (name, values), heading in zip(grid.columns.items(), header, strict=True):
        if heading.strip() or not any(header) or not _equal(values, everywhere, "").all():
            columns[name] = filtered(values, ~filler) if filler.any() else values
    return Grid(columns, grid.where, grid.lines[~filler])


def _rows_equal_to(grid: Grid, texts: list[str]) -> np.ndarray:
    rows = np.arange(len(grid.lines))
    for values, text in zip(grid.columns.values(), texts, strict=True):
        if len(rows):
            rows = rows[_equal(values, rows, text.strip())]
    return rows


def _equal(values: Values, rows: np.ndarray, text: str) -> np.ndarray:
    if isinstance(values, list):
        return np.array([str(values[row]).strip() == text for row in rows.tolist()], bool)
    cells = values if len(rows) == len(values) else values.take(rows)
    cells = pc.utf8_trim_whitespace(cells)
    return np.asarray(pc.equal(cells, text), bool)
