"""New records to predict, read and encoded as a study's training records were."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from evenslice.config.dataset import TABLE_SUFFIXES, Dataset
from evenslice.datasets.builtin.scenes import FRAMINGS
from evenslice.datasets.formats.grid import Grid
from evenslice.datasets.formats.parquet import frame_grid
from evenslice.datasets.images.listing import SUFFIXES, list_images, resolve_path
from evenslice.datasets.images.pixels import WHOLE, check_images, decode_all
from evenslice.datasets.images.reading import image_id
from evenslice.datasets.problems import Misread, Problems
from evenslice.datasets.records.building import Description
from evenslice.datasets.tables.cells import Cells, read_grid
from evenslice.datasets.tables.encoding import encode
from evenslice.datasets.tables.notation import matches
from evenslice.datasets.tables.seen import Seen, warn_of_differences
from evenslice.errors import EvensliceError, listing

ROWS_AT_ONCE = 50_000
IMAGES_AT_ONCE = 256
FRAME = "The data frame"
Unlabelled = tuple[list[str], Iterator[np.ndarray]]


def read_unlabelled(
    source: Path | pd.DataFrame,
    settings: Dataset,
    description: Description,
    seen: Seen | None = None,
    warns: bool = True,
) -> Unlabelled:
    """An id for each record, and the inputs in batches. Warns of columns unlike those `seen`."""
    encoding = description.get("encoding", 1)
    if description["layout"]["kind"] == "table":
        return _table(source, settings, description, encoding, (seen or {}) if warns else None)
    if isinstance(source, pd.DataFrame) or source.suffix.lower() in TABLE_SUFFIXES:
        cells = _cells(source, settings, [settings.path_column], encoding)
        named = cells[settings.path_column].series().tolist()
        paths = [resolve_path(_name(source), cell, settings.image_folder) for cell in named]
        ids = _ids(cells, settings) or named
    elif source.suffix.lower() in SUFFIXES and not source.is_dir():
        paths, ids = [source], [source.name]
    else:
        paths = list_images(source)[0]
        ids = [image_id(path, source) for path in paths]
        if not paths:
            raise EvensliceError(f"{source} holds no images.")

    def batches() -> Iterator[np.ndarray]:
        for at in range(0, len(paths), IMAGES_AT_ONCE):
            try:
                yield decode_like_training(paths[at : at + IMAGES_AT_ONCE], settings, description)
            except EvensliceError:
                check_images(paths[at:])
                raise

    return ids, batches()


def decode_like_training(
    images: list[Any], settings: Dataset, description: Description
) -> np.ndarray:
    """From paths or open files."""
    size, _, channels = description["layout"]["shape"]
    framing = FRAMINGS.get(str(settings.name), WHOLE)
    return decode_all(images, size, channels, framing, description.get("encoding", 1))


def _table(
    source: Path | pd.DataFrame,
    settings: Dataset,
    description: Description,
    encoding: int,
    seen: Seen | None,
) -> Unlabelled:
    types, problems = description["types"], Problems(predicting=True)
    cells = _cells(source, settings, list(types), encoding)
    for name, length in description["code_lengths"].items():
        with problems.collected():
            _check_leading_zeros(cells, name, length)
    encoded = encode(cells, types, np.ones(len(cells), bool), problems)
    problems.raise_any()
    if seen is not None:
        for name, kind in types.items():
            warn_of_differences(_name(source), cells[name], kind, seen)
    batches = np.split(np.arange(len(cells)), range(ROWS_AT_ONCE, len(cells), ROWS_AT_ONCE))
    return _ids(cells, settings) or list(map(str, range(len(cells)))), map(encoded.rows, batches)


def _name(source: Path | pd.DataFrame) -> str:
    return FRAME if isinstance(source, pd.DataFrame) else str(source)


def _ids(cells: Cells, settings: Dataset) -> list[str]:
    return cells.ids(settings.id).series().tolist() if settings.id in cells.columns else []


def _check_leading_zeros(cells: Cells, name: str, length: int) -> None:
    column = cells[name]
    short = matches(column.categories, r"\d+") & (
        pc.binary_length(column.categories).to_numpy() < length
    )
    if len(rows := np.flatnonzero(column.spread(short))):
        raise EvensliceError(
            f'{cells.place(rows[0])}: "{column.text_at(rows[0])}" in column "{name}" has lost its '
            "leading zeros. Keep the column as text; with pandas, read the file with dtype=str."
        )


def _cells(
    source: Path | pd.DataFrame, settings: Dataset, needed: list[str], encoding: int
) -> Cells:
    name, wanted = _name(source), {*needed, settings.id or ""}
    if isinstance(source, pd.DataFrame):
        grid = frame_grid(name, source, settings, wanted)
    else:
        try:
            grid = read_grid(source, settings, needed, wanted if settings.header else None)
        except Misread as error:
            raise EvensliceError(error.when_predicting) from None
        if not settings.header:
            names = _names_by_position(name, len(grid.columns), settings, needed)
            grid = Grid(
                dict(zip(names, grid.columns.values(), strict=True)), grid.where, grid.lines
            )
    if missing := [column for column in needed if column not in grid.columns]:
        raise EvensliceError(
            f"{name} lacks the column {listing(missing)}, which the model was trained on. "
            "Add it; its cells may be empty."
        )
    if len(grid.lines) == 0:
        raise EvensliceError(f"{name} holds no records.")
    return Cells.of([grid], [one for one in grid.columns if one in wanted], settings, encoding)


def _names_by_position(name: str, found: int, settings: Dataset, needed: list[str]) -> list[str]:
    """Without a header, a file has either all the training columns or all but the label."""
    roles = [settings.label, settings.id, settings.subject, settings.split, *settings.ignore]
    known = filter(None, [*needed, *roles, *settings.groups, *(settings.features or ())])
    width = max(int(column.removeprefix("column_")) for column in known)
    if found not in {width, width - 1}:
        raise EvensliceError(
            f"{name} has {found} columns. With no header it needs the training "
            f"file's {width}, or all of them but the label."
        )
    names = [f"column_{number}" for number in range(1, width + 1)]
    return names if found == width else [one for one in names if one != settings.label]
