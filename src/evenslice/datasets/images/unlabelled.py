"""New images to predict: a folder, one file, or a table of paths."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from evenslice.config.dataset import IMAGE_SUFFIXES, TABLE_SUFFIXES, Dataset
from evenslice.datasets.images.listing import list_images, resolve_path, skipped_files
from evenslice.datasets.images.pixels import FRAMINGS, WHOLE, Square, check_images, decode_each
from evenslice.datasets.images.reading import image_id
from evenslice.datasets.source import Encoding
from evenslice.datasets.tables.seen import DataWarning
from evenslice.datasets.tables.unlabelled import Batch, name_of, read_rows
from evenslice.errors import EvensliceError
from evenslice.store.locations import Location

IMAGES_AT_ONCE = 256


def square_of(settings: Dataset, description: Encoding) -> Square:
    """How a model's training images were decoded."""
    size, _, channels = description["layout"]["shape"]
    framing = FRAMINGS.get(str(settings.name), WHOLE)
    return Square(size, channels, framing, description.get("encoding", 1))


def image_batches(
    source: Path | Any, settings: Dataset, description: Encoding, skip_bad: bool
) -> Iterator[Batch]:
    if isinstance(source, Location):
        raise EvensliceError(f"{source}: images are read only from a disk. Copy or mount it.")
    square = square_of(settings, description)
    if isinstance(source, Path) and source.suffix.lower() not in TABLE_SUFFIXES:
        yield from _decoded(*_images_at(source), square, skip_bad)
        return
    for rows in read_rows(source, settings, description, [settings.path_column], skip_bad):
        named = rows.cells[settings.path_column].series().tolist()
        paths = [resolve_path(name_of(source), cell, settings.image_folder) for cell in named]
        yield from _decoded(rows.ids(settings) or named, paths, square, skip_bad)
        if bad := list(rows.bad_lines.values()):
            yield Batch([""] * len(bad), _stacked([], square), dict(enumerate(bad)))


def _images_at(source: Path) -> tuple[list[str], list[Path]]:
    """Return the ids and the paths of one image, or of all those in a folder."""
    if source.is_file() or (source.suffix.lower() in IMAGE_SUFFIXES and not source.is_dir()):
        return [source.name], [source]
    paths, skipped = list_images(source)
    if skipped:
        warnings.warn(skipped_files(source, skipped), DataWarning, stacklevel=2)
    if not paths:
        raise EvensliceError(f"{source} holds no images. Check the path.")
    return [image_id(path, source) for path in paths], paths


def _decoded(ids: list[str], paths: list[Path], square: Square, skip_bad: bool) -> Iterator[Batch]:
    for start in range(0, len(paths), IMAGES_AT_ONCE):
        own = slice(start, start + IMAGES_AT_ONCE)
        decoded = decode_each(paths[own], square)
        errors = {at: result for at, result in enumerate(decoded) if isinstance(result, str)}
        if errors and not skip_bad:
            check_images(paths[start:])
        good = [result for result in decoded if not isinstance(result, str)]
        yield Batch(ids[own], _stacked(good, square), errors)


def _stacked(images: list[np.ndarray], square: Square) -> np.ndarray:
    return np.array(images, np.uint8).reshape(-1, square.size, square.size, square.channels)
