"""Reads a table that need not fit in memory, one part at a time."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from evenslice.config.dataset import Dataset
from evenslice.datasets import progress
from evenslice.datasets.formats.grid import Grid
from evenslice.datasets.source import Source
from evenslice.datasets.sources.listing import grid_of, parts_of
from evenslice.datasets.sources.part import Part
from evenslice.datasets.tables.cells import Cells
from evenslice.datasets.tables.features import Extras
from evenslice.datasets.tables.own_notation import convert_odd_parts
from evenslice.datasets.tables.schema import Schema
from evenslice.datasets.tables.table import INFERRED_FROM, cells_of, check_not_empty, table_source

# `init` looks at no more than this many rows. It takes them in runs of neighbours, so that it sees
# which values repeat.
MOST_SAMPLED_ROWS, RUN_ROWS = 500_000, 100


def read_part(
    part: Part, settings: Dataset, extras: Extras, schema: Schema | None
) -> Source | None:
    """Read one part, or return None if it has no rows."""
    grid = grid_of(part, [str(settings.label)])
    return _source([(part.name, grid)], settings, extras, schema) if len(grid.lines) else None


def _source(
    grids: list[tuple[str, Grid]], settings: Dataset, extras: Extras, schema: Schema | None
) -> Source:
    cells = cells_of(grids, settings, extras, schema)
    cells.is_part = schema is not None
    return table_source(cells, settings, extras, schema)


def each_part(settings: Dataset, schema: Schema | None) -> Iterator[Source]:
    return filter(None, (read_part(part, settings, {}, schema) for part in parts_of(settings)))


def lowest_hashed_rows(settings: Dataset, extras: Extras, forgotten: Collection[str]) -> Source:
    """Collect the surviving rows that the schema is inferred from: those whose ids hash lowest.

    They are the same rows, however the table is divided into parts.
    """
    grids, lowest = [], np.empty(0, np.uint64)
    for part in parts_of(settings):
        if not len((grid := grid_of(part, [str(settings.label)])).lines):
            continue
        with progress.reported_to(lambda *_: None):
            copy = replace(grid, columns=dict(grid.columns))
            source = _source([(part.name, copy)], settings, extras, None)
        stays, hashes = source.surviving(forgotten), source.rows["id_hash"].to_numpy()
        lowest = np.sort(np.concatenate([lowest, hashes[stays]]))[:INFERRED_FROM]
        grids.append((part.name, grid.only(stays & (hashes <= lowest.max(initial=0)))))
    check_not_empty([grid for _, grid in grids], settings)
    convert_odd_parts([grid for _, grid in grids], settings)
    return _source(grids, settings, extras, None)


def spread_out_rows(settings: Dataset, remarks: list[str]) -> tuple[Cells, int]:
    """Sample runs of rows from all over a large table, for `init`, and count all its rows.

    Any warnings of the parts are added to `remarks`.
    """
    grids: list[tuple[str, Grid, np.ndarray]] = []
    total, stride = 0, 1
    for part in parts_of(settings):
        if part.remark:
            remarks.append(f"Warning: {part.remark}")
        grid = grid_of(part, [str(settings.label)])
        runs, total = (total + np.arange(len(grid.lines))) // RUN_ROWS, total + len(grid.lines)
        if len(runs):
            grids.append((part.name, grid, runs))
        while total > stride * MOST_SAMPLED_ROWS:
            stride *= 2
        for at, (name, grid, runs) in enumerate(grids):
            if not (stays := runs % stride == 0).all():
                grids[at] = name, grid.only(stays), runs[stays]
    check_not_empty([grid for _, grid, _ in grids], settings)
    named = [(name, grid) for name, grid, runs in grids if len(runs)]
    convert_odd_parts([grid for _, grid in named], settings)
    return cells_of(named, settings, {}, None), total
