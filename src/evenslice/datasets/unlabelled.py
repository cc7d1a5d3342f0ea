"""New records to predict, read and encoded as a study's training records were."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from evenslice.config.dataset import TABLE_SUFFIXES, Dataset
from evenslice.datasets.builtin.scenes import FRAMINGS
from evenslice.datasets.formats.files import read_grid
from evenslice.datasets.formats.frames import frame_grid
from evenslice.datasets.formats.grid import Grid, OwnNotation, with_omitted_columns
from evenslice.datasets.formats.names import Names
from evenslice.datasets.images.listing import SUFFIXES, list_images, resolve_path, skipped_files
from evenslice.datasets.images.pixels import WHOLE, Square, check_images, decode_all
from evenslice.datasets.images.reading import image_id
from evenslice.datasets.problems import Misread
from evenslice.datasets.source import Encoding
from evenslice.datasets.tables.cells import Cells
from evenslice.datasets.tables.encoding import encode, encoders_of
from evenslice.datasets.tables.notation import ENCODING, Notation
from evenslice.datasets.tables.own_notation import convert
from evenslice.datasets.tables.seen import ColumnCheck, DataWarning, Seen, warn_of_empty_rows
from evenslice.errors import EvensliceError, listing
from evenslice.store.locations import Location, locate

ROWS_AT_ONCE = 50_000
IMAGES_AT_ONCE = 256
FRAME = "The data frame"
Unlabelled = tuple[list[str], Iterator[np.ndarray]]


def read_unlabelled(
    source: Path | Any, settings: Dataset, description: Encoding, seen: Seen | None = None
) -> Unlabelled:
    """Each record's id, and the inputs in batches.

    `source` is a path, a place in a bucket, a data frame or a query's settings.
    Warns of values unlike those `seen`.
    """
    if description["layout"]["kind"] == "table":
        cells = _cells(source, settings, list(description["types"]), description)
        batches = encode_table(_name(source), cells, settings, description, seen or {})
        return _ids(cells, settings) or list(map(str, range(len(cells)))), batches
    if isinstance(source, Location):
        raise EvensliceError(f"{source}: images are read only from a disk. Copy or mount it.")
    if not isinstance(source, Path) or source.suffix.lower() in TABLE_SUFFIXES:
        cells = _cells(source, settings, [settings.path_column], description)
        named = cells[settings.path_column].series().tolist()
        paths = [resolve_path(_name(source), cell, settings.image_folder) for cell in named]
        ids = _ids(cells, settings) or named
    elif source.suffix.lower() in SUFFIXES and not source.is_dir():
        paths, ids = [source], [source.name]
    else:
        paths, skipped = list_images(source)
        if skipped:
            warnings.warn(skipped_files(source, skipped), DataWarning, stacklevel=2)
        ids = [image_id(path, source) for path in paths]
        if not paths:
            raise EvensliceError(f"{source} holds no images.")

    def decoded() -> Iterator[np.ndarray]:
        for at in range(0, len(paths), IMAGES_AT_ONCE):
            try:
                yield decode_all(paths[at : at + IMAGES_AT_ONCE], square_of(settings, description))
            except EvensliceError:
                check_images(paths[at:])
                raise

    return ids, decoded()


def square_of(settings: Dataset, description: Encoding) -> Square:
    """How a model's training images were decoded."""
    size, _, channels = description["layout"]["shape"]
    framing = FRAMINGS.get(str(settings.name), WHOLE)
    return Square(size, channels, framing, description.get("encoding", 1))


def encode_table(
    name: str, cells: Cells, settings: Dataset, description: Encoding, seen: Seen
) -> Iterator[np.ndarray]:
    encoders, empty = encoders_of(description, settings), np.ones(len(cells), bool)
    encoded = encode(cells, encoders, np.ones(len(cells), bool), predicting=True)
    for encoder, (column, values) in zip(encoders, encoded.columns, strict=True):
        ColumnCheck(encoder, seen).warn(name, column.spread(values), column.text_at)
        empty &= column.spread(column.missing)
    warn_of_empty_rows(name, empty)
    batches = np.split(np.arange(len(cells)), range(ROWS_AT_ONCE, len(cells), ROWS_AT_ONCE))
    return map(encoded.rows, batches)


def _name(source: Path | Any) -> str:
    if isinstance(source, Dataset):
        return source.source
    return str(source) if isinstance(source, Path | Location) else FRAME


def _ids(cells: Cells, settings: Dataset) -> list[str]:
    return cells[name].series().tolist() if (name := cells.names.find(settings.id)) else []


def _cells(
    source: Path | Any, settings: Dataset, needed: list[str], description: Encoding
) -> Cells:
    name = _name(source)
    if not isinstance(source, Path | Location | Dataset):
        return needed_cells(name, [frame_grid(name, source)], settings, needed)
    try:
        grids = _grids(source, settings, needed, description.get("encoding") != ENCODING)
    except Misread as error:
        raise EvensliceError(error.when_predicting) from None
    for grid in () if settings.header else grids:
        width = notation["width"] if (notation := description.get("notation")) else 0
        names = _names_by_position(name, len(grid.columns), settings, [*needed, f"column_{width}"])
        grid.columns = dict(zip(names, grid.columns.values(), strict=True))
    if description["layout"]["kind"] == "table" and description.get("encoding") == ENCODING:
        expected = {one.name: (one.kind, one.notation) for one in encoders_of(description)}
        for grid in grids:
            convert(grid, expected, set(expected), OwnNotation())
    return needed_cells(name, grids, settings, needed)


def _grids(
    source: Path | Location | Dataset, settings: Dataset, needed: list[str], raw: bool
) -> list[Grid]:
    if not isinstance(source, Dataset) and not locate(source).is_folder():
        return [read_grid(source, settings, needed, raw_times=raw)]
    from evenslice.datasets.sources.listing import parts_at, parts_of

    grids = []
    for part in (
        parts_of(source)
        if isinstance(source, Dataset)
        else parts_at(locate(source), settings, needed)
    ):
        if part.remark:
            warnings.warn(part.remark, DataWarning, stacklevel=2)
        if len((grid := part.read(needed)).lines):
            grids.append(grid)
    return with_omitted_columns(grids)


def needed_cells(name: str, grids: list[Grid], settings: Dataset, needed: list[str]) -> Cells:
    """And the id column, if there is one."""
    headers = [Names(grid.columns) for grid in grids]
    for header in headers:
        headings = {header.find(column): column for column in needed}
        if lacking := [c for c in needed if not header.find(c) or c not in headings.values()]:
            raise EvensliceError(
                f"{name} lacks the column {listing(lacking)}, which the model was trained on. "
                "Add it; its cells may be empty."
            )
    if not any(len(grid.lines) for grid in grids):
        raise EvensliceError(f"{name} holds no records.")
    found = [header.find(settings.id) for header in headers]
    ids = found[-1:] if all(found) and found[-1] not in headings else []
    return Cells.of(grids, [*needed, *filter(None, ids)], Notation.of(settings))


def _names_by_position(name: str, found: int, settings: Dataset, needed: list[str]) -> list[str]:
    """Without a header, a file has either all the training columns or all but the label."""
    roles = [settings.label, settings.id, settings.subject, settings.split, *settings.ignore]
    known = filter(None, [*needed, *roles, *settings.groups, *(settings.features or ())])
    width = max(int(column.lower().removeprefix("column_")) for column in known)
    if found not in {width, width - 1}:
        raise EvensliceError(
            f"{name} has {found} columns. With no header it needs the training "
            f"file's {width}, or all of them but the label."
        )
    names = [f"column_{number}" for number in range(1, width + 1)]
    return names if found == width else [one for one in names if one != str(settings.label).lower()]
