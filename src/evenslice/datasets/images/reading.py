"""A user's images: a folder for each class, or a table of paths."""

import json
import os
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any
from unicodedata import normalize

import pandas as pd

from evenslice.config.dataset import Dataset
from evenslice.datasets.formats.files import read_grid
from evenslice.datasets.formats.grid import Grid
from evenslice.datasets.formats.names import Names
from evenslice.datasets.guessing.schemas import infer_schema
from evenslice.datasets.images.folders import splits_and_labels
from evenslice.datasets.images.listing import list_images, resolve_path
from evenslice.datasets.images.pixels import WHOLE, Framing, file_hashes, file_inputs
from evenslice.datasets.problems import all_at_once
from evenslice.datasets.source import Inputs, Source, make_rows
from evenslice.datasets.sources.listing import parts_of
from evenslice.datasets.tables import table
from evenslice.datasets.tables.cells import Cells
from evenslice.datasets.tables.features import Extras, extra_columns, mask_of
from evenslice.datasets.tables.notation import Notation
from evenslice.errors import EvensliceError
from evenslice.store.keys import file_digest


def image_id(path: Path, folder: Path) -> str:
    """The same on every system: macOS stores accents apart from their letters."""
    name = path.relative_to(folder).as_posix().encode(errors="surrogateescape")
    return normalize("NFC", name.decode(errors="backslashreplace"))


def files_source(
    paths: Sequence[Path],
    ids: Any,
    labels: Any,
    size: int,
    channels: int = 3,
    framing: Framing = WHOLE,
    **columns: Any,
) -> Source:
    hashes = file_hashes(paths)
    rows = make_rows(ids, labels, **columns)

    def inputs(kept: pd.DataFrame) -> Inputs:
        surviving = [paths[row] for row in kept.index]
        return file_inputs(surviving, hashes[kept.index], size, channels, framing)

    return Source(rows, inputs)


def read_images(settings: Dataset, extras: Extras) -> Source:
    if not settings.has_columns:
        return _read_folders(settings)
    parts = (
        replace(part, read=partial(_read_once, Path(str(part.file)), settings))
        for part in parts_of(settings)
    )
    cells = table.read_table_cells(settings, extras, parts=parts)
    return image_table_source(cells, settings, extras)


def _read_folders(settings: Dataset) -> Source:
    found, strays = [], 0
    for name, split, prefix in [(settings.source, "", ""), (settings.test_file, "test", "test/")]:
        if name:
            images, skipped = list_images(Path(name))
            names = [image_id(path, Path(name)) for path in images]
            for path, own, (named, label) in zip(
                images, names, splits_and_labels(names), strict=True
            ):
                found.append((path, prefix + own, label, named or split))
            strays += skipped
    if not any(label for _, _, label, _ in found):
        raise EvensliceError(
            f"{settings.source} holds no images in class folders. "
            "Lay it out as <class>/<image>, or give a table of paths."
        )
    paths, ids, labels, splits = zip(*found, strict=True)
    source = files_source(paths, ids, labels, settings.image_size, settings.channels, split=splits)
    if strays:
        source.notes.append(f"Files skipped because they are not images: {strays:,}.")
    return source


def image_table_source(cells: Cells, settings: Dataset, extras: Extras) -> Source:
    files = [settings.source, str(settings.test_file)]
    paths = [
        resolve_path(files[file], cell, settings.image_folder)
        for file, cell in zip(
            cells.file_of_rows(), cells[settings.path_column].series(), strict=True
        )
    ]
    hashes = file_hashes(paths)

    def inputs(kept: pd.DataFrame) -> Inputs:
        if absent := sorted(row for row in kept.index if not os.path.isfile(paths[row])):
            way = "Paths are relative to the table, or to image_folder (init --image-folder)."
            named = [f"{cells.place(row)}: there is no image {paths[row]}." for row in absent]
            raise EvensliceError(f"{all_at_once(named)} {way}")
        surviving = [paths[row] for row in kept.index]
        result = file_inputs(surviving, hashes[kept.index], settings.image_size, settings.channels)
        if settings.bins or any(extras.values()):
            schema = infer_schema(cells, mask_of(cells, kept), settings)
            result.columns = extra_columns(cells, kept, settings, schema, extras)
        return result

    return table.source_of_rows(cells, settings, settings.id or settings.path_column, inputs)


def listed_images(file: Path, settings: Dataset) -> list[Path]:
    """The image of each row of a table of paths."""
    grid = _read_once(file, settings, [str(settings.label)])
    if not (name := Names(grid.columns).find(settings.path_column)):
        return []
    cells = Cells.of([grid], [name], Notation.of(settings))[name].series()
    return [resolve_path(file, cell, settings.image_folder) for cell in cells]


def _read_once(file: Path, settings: Dataset, holds: Sequence[str]) -> Grid:
    """Fingerprinting and reading both need a table of paths, and share one parse of it."""
    digest = file.is_file() and file_digest(file)
    grid = _cached_grid(file, digest, json.dumps(settings.given()), tuple(holds))
    return replace(grid, columns=dict(grid.columns))


@lru_cache(2)
def _cached_grid(file: Path, digest: object, settings: str, holds: tuple[str, ...]) -> Grid:
    return read_grid(file, Dataset.model_validate_json(settings), holds)
