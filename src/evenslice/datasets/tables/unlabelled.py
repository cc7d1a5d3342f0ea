"""New rows of a table to predict, read a block at a time and encoded as in training."""

import warnings
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from evenslice.config.dataset import Dataset
from evenslice.datasets.formats.blocks import BLOCK_ROWS, Block, read_blocks
from evenslice.datasets.formats.frames import frame_grid
from evenslice.datasets.formats.grid import Grid, OwnNotation, with_omitted_columns
from evenslice.datasets.formats.names import Names
from evenslice.datasets.problems import Misread
from evenslice.datasets.source import ENCODING, Encoding
from evenslice.datasets.tables.cells import Cells
from evenslice.datasets.tables.columns import Column
from evenslice.datasets.tables.encoding import encode, encoders_of
from evenslice.datasets.tables.notation import Notation
from evenslice.datasets.tables.own_notation import Expected, convert
from evenslice.datasets.tables.seen import ColumnCheck, DataWarning, Seen, warn_of_empty_rows
from evenslice.errors import EvensliceError, listing
from evenslice.store.locations import Location, locate

FRAME = "The data frame"


@dataclass
class Batch:
    ids: list[str]
    # The inputs of the records that have no error.
    inputs: np.ndarray
    # By position among the ids: why a record cannot be scored.
    errors: dict[int, str] = field(default_factory=dict)


@dataclass
class Rows:
    """Some of a table's rows, with the columns that a model needs."""

    # What messages call these rows: the source's name, with their lines if there are further
    # blocks.
    name: str
    cells: Cells
    # By number: what is wrong with the lines among them that could not be split into cells.
    bad_lines: dict[int, str]

    def ids(self, settings: Dataset) -> list[str] | None:
        name = self.cells.names.find(settings.id)
        return self.cells[name].series().tolist() if name else None

    def with_bad_lines(self, batch: Batch) -> Batch:
        """Give each bad line its place among the batch's rows, with an error and no id."""
        if not self.bad_lines:
            return batch
        order = np.argsort([*self.cells.lines(), *self.bad_lines]).tolist()
        ids = [*batch.ids, *[""] * len(self.bad_lines)]
        errors = batch.errors | dict(enumerate(self.bad_lines.values(), len(batch.ids)))
        moved = {at: errors[row] for at, row in enumerate(order) if row in errors}
        return Batch([ids[row] for row in order], batch.inputs, moved)


def table_batches(
    source: Path | Any,
    settings: Dataset,
    description: Encoding,
    seen: Seen,
    skip_bad: bool,
    needs_ids: bool,
) -> Iterator[Batch]:
    encoder, count = TableEncoder(settings, description, seen), 0
    for rows in read_rows(source, settings, description, list(description["types"]), skip_bad):
        ids, errors = rows.ids(settings), encoder.bad_rows(rows.cells) if skip_bad else {}
        inputs = encoder.encode(rows.name, rows.cells, errors)
        batch = rows.with_bad_lines(Batch(ids or [""] * len(rows.cells), inputs, errors))
        if ids is None and needs_ids:
            raise EvensliceError(
                f'{name_of(source)} has no column "{settings.id}" for the ids. Add it.'
            )
        if ids is None:
            batch.ids = list(map(str, range(count, count + len(batch.ids))))
        count += len(batch.ids)
        yield batch


class TableEncoder:
    """Encodes the blocks of one table. It warns of each column only once."""

    def __init__(self, settings: Dataset, description: Encoding, seen: Seen) -> None:
        self._encoders = encoders_of(description, settings)
        self._checks = {encoder.name: ColumnCheck(encoder, seen) for encoder in self._encoders}
        self._has_warned_of_empty_rows = False

    def bad_rows(self, cells: Cells) -> dict[int, str]:
        """Map the position of each bad row to what is wrong with its first bad cell."""
        errors: dict[int, str] = {}
        for encoder in reversed(self._encoders):
            errors |= encoder.bad_cells(cells[encoder.name], cells.place)
        return errors

    def encode(self, name: str, cells: Cells, left_out: Collection[int] = ()) -> np.ndarray:
        is_good = np.ones(len(cells), bool)
        is_good[list(left_out)] = False
        encoded = encode(cells, self._encoders, is_good, predicting=True)
        good, empty = np.flatnonzero(is_good), is_good.copy()
        for encoder, (column, values) in zip(self._encoders, encoded.columns, strict=True):
            empty &= column.spread(column.missing)
            if len(good) and (check := self._checks.get(encoder.name)):
                text_at = partial(_text_among, column, good)
                if check.warn(name, column.spread(values, good), text_at):
                    del self._checks[encoder.name]
        if empty.any() and not self._has_warned_of_empty_rows:
            warn_of_empty_rows(name, empty)
            self._has_warned_of_empty_rows = True
        return encoded.rows(good)


def _text_among(column: Column, rows: np.ndarray, position: int) -> str:
    return column.text_at(int(rows[position]))


def name_of(source: Path | Any) -> str:
    if isinstance(source, Dataset):
        return source.source
    return str(source) if isinstance(source, Path | Location) else FRAME


def read_rows(
    source: Path | Any, settings: Dataset, description: Encoding, needed: list[str], skip_bad: bool
) -> Iterator[Rows]:
    name, is_first = name_of(source), True
    if isinstance(source, Path | Location | Dataset):
        blocks = _blocks_as_in_training(source, settings, description, needed, skip_bad)
    else:
        blocks = iter([Block(frame_grid(name, source))])
    filled = (block for block in blocks if len(block.grid.lines) or block.bad_lines)
    for block, following in pairwise(
        chain(chain.from_iterable(map(_in_smaller_blocks, filled)), [None])
    ):
        assert block
        grid, where = block.grid, name
        if (following or not is_first) and len(grid.lines):
            where = f"{grid.where}s {grid.lines[0]:,} to {grid.lines[-1]:,}"
        yield Rows(where, needed_cells(name, grid, settings, needed), block.bad_lines)
        is_first = False
    if is_first:
        raise EvensliceError(f"{name} holds no records. Give at least one row to score.")


def _in_smaller_blocks(block: Block) -> Iterator[Block]:
    """Cut a block to `BLOCK_ROWS`, since a row's input may be far larger than its cells."""
    lines = block.grid.lines
    if len(lines) <= BLOCK_ROWS:
        yield block
        return
    runs, starts = np.arange(len(lines)) // BLOCK_ROWS, lines[BLOCK_ROWS::BLOCK_ROWS]
    for run in range(runs[-1] + 1):
        bad = {n: why for n, why in block.bad_lines.items() if np.searchsorted(starts, n) == run}
        yield Block(block.grid.only(runs == run), bad)


def _blocks_as_in_training(
    source: Path | Location | Dataset,
    settings: Dataset,
    description: Encoding,
    needed: list[str],
    skip_bad: bool,
) -> Iterator[Block]:
    """Yield blocks with the column names and the notation that the model was trained on."""
    is_current = description.get("encoding") == ENCODING
    encoders = encoders_of(description) if is_current else []
    expected = {encoder.name: (encoder.kind, encoder.notation) for encoder in encoders}
    width = notation["width"] if (notation := description.get("notation")) else 0
    # The needed columns that no block has had so far.
    missing_columns = list(needed)
    # The file that is being read, and its notation so far.
    file, known = "", OwnNotation()
    try:
        for block in _blocks(source, settings, needed, not is_current, skip_bad):
            if len((grid := block.grid).lines):
                if not settings.header:
                    _name_by_position(name_of(source), grid, settings, [*needed, f"column_{width}"])
                missing_columns = [
                    name for name in missing_columns if not Names(grid.columns).find(name)
                ]
                with_omitted_columns([grid], needed)
                known = _convert(grid, expected, known if grid.where == file else OwnNotation())
                file = grid.where
            yield block
    except Misread as error:
        raise EvensliceError(error.when_predicting) from None
    if missing_columns and file:
        raise _missing_columns_error(name_of(source), missing_columns)


def _convert(grid: Grid, expected: Expected, earlier: OwnNotation) -> OwnNotation:
    """Convert a block's numbers and dates, and return the notation of its file so far.

    `earlier` is the notation of the blocks above it.
    """
    convert(grid, expected, set(expected), earlier)
    own = grid.own_notation
    for name, form in own.date_formats.items():
        if earlier.date_formats.get(name, form) != form:
            raise EvensliceError(
                f'{grid.where} {grid.lines[0]}: from about here, column "{name}" has dates like '
                f"{form}, and above like {earlier.date_formats[name]}. Write them like 2025-12-31."
            )
    return OwnNotation(own.marks or earlier.marks, earlier.date_formats | own.date_formats)


def _blocks(
    source: Path | Location | Dataset,
    settings: Dataset,
    needed: list[str],
    raw_times: bool,
    skip_bad: bool,
) -> Iterator[Block]:
    if not isinstance(source, Dataset) and not locate(source).is_folder():
        yield from read_blocks(locate(source), settings, needed, raw_times, skip_bad)
        return
    from evenslice.datasets.sources.listing import parts_at, parts_of

    if isinstance(source, Dataset):
        parts = parts_of(source)
    else:
        parts = iter(parts_at(locate(source), settings, needed))
    for part in parts:
        if part.remark:
            warnings.warn(part.remark, DataWarning, stacklevel=2)
        yield Block(part.read(needed))


def needed_cells(name: str, grid: Grid, settings: Dataset, needed: list[str]) -> Cells:
    """Take the needed columns from the grid, and the id column if it has one."""
    header = Names(grid.columns)
    headings = {header.find(column): column for column in needed}
    if missing_columns := [c for c in needed if not header.find(c) or c not in headings.values()]:
        raise _missing_columns_error(name, missing_columns)
    id_column = header.find(settings.id)
    ids = [id_column] if id_column and id_column not in headings else []
    return Cells.of([grid], [*needed, *ids], Notation.of(settings))


def _missing_columns_error(name: str, columns: list[str]) -> EvensliceError:
    return EvensliceError(
        f"{name} lacks the column {listing(columns)}, which the model was trained on. "
        "Add it; its cells may be empty."
    )


def _name_by_position(name: str, grid: Grid, settings: Dataset, needed: list[str]) -> None:
    """Without a header, a file has either all the training columns or all but the label."""
    roles = [settings.label, settings.id, settings.subject, settings.split, *settings.ignore]
    known = filter(None, [*needed, *roles, *settings.groups, *(settings.features or ())])
    width = max(int(column.lower().removeprefix("column_")) for column in known)
    names = [f"column_{number}" for number in range(1, width + 1)]
    if len(grid.columns) < width:
        names = [one for one in names if one != str(settings.label).lower()]
    if len(grid.columns) != len(names):
        raise EvensliceError(
            f"{name} has {len(grid.columns)} columns. With no header it needs the training "
            f"file's {width}" + (", or all of them but the label." if settings.label else ".")
        )
    grid.columns = dict(zip(names, grid.columns.values(), strict=True))
