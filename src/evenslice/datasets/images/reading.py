"""A user's images: a folder for each class, or a table of paths."""

import json
import os
import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd
import PIL

from evenslice.config.dataset import HEIC_SUFFIXES, Dataset
from evenslice.datasets import progress
from evenslice.datasets.formats.files import read_grid
from evenslice.datasets.formats.grid import Grid
from evenslice.datasets.formats.names import Names
from evenslice.datasets.ids.normal import normal_id
from evenslice.datasets.images.copies import copies_remarks
from evenslice.datasets.images.folders import Place, places_of
from evenslice.datasets.images.listing import list_images, resolve_path, skipped_files
from evenslice.datasets.images.opening import heic_library_version
from evenslice.datasets.images.pixels import WHOLE, Framing, Square, check_images, decode_all
from evenslice.datasets.problems import all_at_once
from evenslice.datasets.source import Inputs, Source, StoredLayout, make_rows
from evenslice.datasets.sources.listing import parts_of
from evenslice.datasets.tables import table
from evenslice.datasets.tables.cells import Cells
from evenslice.datasets.tables.features import Extras, extra_columns, mask_of
from evenslice.datasets.tables.guessing.schemas import infer_schema
from evenslice.datasets.tables.notation import Notation
from evenslice.errors import EvensliceError, listing
from evenslice.store import numerics
from evenslice.store.hashing import hash_buffers, mix
from evenslice.store.keys import file_digest


def image_id(path: Path, folder: Path) -> str:
    """Make an id from a path, the same on every system: macOS stores accents differently."""
    name = path.relative_to(folder).as_posix().encode(errors="surrogateescape")
    return normalize("NFC", name.decode(errors="backslashreplace"))


def file_hashes(paths: Sequence[Path]) -> np.ndarray:
    tracked = progress.tracked("Reading images", paths)
    return hash_buffers(path.read_bytes() if os.path.isfile(path) else b"" for path in tracked)


def file_inputs(paths: Sequence[Path], hashes: np.ndarray, square: Square) -> Inputs:
    def load(rows: np.ndarray) -> np.ndarray:
        # Pillow warns of odd metadata, and of sizes that are within our limit.
        with warnings.catch_warnings(action="ignore"):
            try:
                return decode_all([paths[row] for row in rows], square)
            except EvensliceError:
                check_images(paths[rows[0] :])
                raise

    size, channels, framing = square.size, square.channels, square.framing
    content = mix(hashes, size, channels, framing.crop, PIL.__version__, numerics.PIXELS)
    content = mix(content, "squashed") if framing.squash else content
    is_heic = np.array([path.suffix.lower() in HEIC_SUFFIXES for path in paths], bool)
    if is_heic.any():
        content[is_heic] = mix(content[is_heic], heic_library_version())
    layout = StoredLayout(kind="image", shape=[size, size, channels], numbers=0)
    return Inputs(layout, "uint8", content, load, is_costly=True)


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
        return file_inputs(surviving, hashes[kept.index], Square(size, channels, framing))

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
    paths, ids, places, skipped = [], [], [], {}
    for name, split, prefix in [(settings.source, "", ""), (settings.test_file, "test", "test/")]:
        if name:
            images, skipped[Path(name)] = list_images(Path(name))
            names = [image_id(path, Path(name)) for path in images]
            paths += images
            ids += [prefix + own for own in names]
            places += [one._replace(split=one.split or split) for one in places_of(names)]
    if not any(place.label for place in places):
        raise EvensliceError(
            f"{settings.source} holds no images in class folders. "
            "Lay it out as <class>/<image>, or give a table of paths."
        )
    splits, labels, _ = zip(*places, strict=True)
    subjects = _subjects(paths, places) if settings.subject else ids
    size, channels = settings.image_size, settings.channels
    source = files_source(paths, ids, labels, size, channels, split=splits, subject=subjects)
    if count := sum(map(len, skipped.values())):
        source.notes.append(f"Files skipped because they are not images: {count:,}.")

    def inputs(kept: pd.DataFrame) -> Inputs:
        result = source.inputs(kept)
        result.remarks += [skipped_files(at, files) for at, files in skipped.items() if files]
        result.remarks += copies_remarks(kept, result.content)
        return result

    return replace(source, inputs=inputs)


def _subjects(paths: Sequence[Path], places: Sequence[Place]) -> list[str]:
    pairs = zip(paths, places, strict=True)
    if loose := [path for path, place in pairs if place.label and not place.subfolder]:
        raise EvensliceError(
            f"subject: no folder says whose these images are: {listing(loose)}. Lay them out as "
            "<class>/<subject>/<image>, or remove subject."
        )
    return [normal_id(place.subfolder) for place in places]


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
            remedy = "Paths are relative to the table, or to image_folder (init --image-folder)."
            named = [f"{cells.place(row)}: there is no image {paths[row]}." for row in absent]
            raise EvensliceError(f"{all_at_once(named)} {remedy}")
        surviving = [paths[row] for row in kept.index]
        square = Square(settings.image_size, settings.channels)
        result = file_inputs(surviving, hashes[kept.index], square)
        result.remarks += copies_remarks(kept, result.content)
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


def _read_once(file: Path, settings: Dataset, known_columns: Sequence[str]) -> Grid:
    """Parse a table of paths only once, although fingerprinting and reading both need it."""
    digest = file.is_file() and file_digest(file)
    grid = _cached_grid(file, digest, json.dumps(settings.given()), tuple(known_columns))
    return replace(grid, columns=dict(grid.columns))


@lru_cache(2)
def _cached_grid(file: Path, digest: object, settings: str, known_columns: tuple[str, ...]) -> Grid:
    return read_grid(file, Dataset.model_validate_json(settings), known_columns)
