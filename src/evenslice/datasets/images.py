"""A user's images: a folder for each class, or a table of paths."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any
from unicodedata import normalize

import pandas as pd

from evenslice.config.dataset import Dataset
from evenslice.datasets import table
from evenslice.datasets.listing import list_images, resolve_path
from evenslice.datasets.pixels import file_hashes, file_inputs
from evenslice.datasets.source import Inputs, Source, make_rows
from evenslice.errors import EvensliceError
from evenslice.store.hashing import hash_texts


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
    crop: float = 1.0,
    **columns: Any,
) -> Source:
    hashes = file_hashes(paths)
    rows = make_rows(ids, labels, hashes, **columns)
    rows["origin"] ^= hash_texts(rows["label"])

    def inputs(kept: pd.DataFrame) -> Inputs:
        surviving = [paths[row] for row in kept.index]
        return file_inputs(surviving, hashes[kept.index], size, channels, crop)

    return Source(rows, inputs)


def read_images(settings: Dataset, extras: table.Extras) -> Source:
    return _read_table(settings, extras) if settings.has_columns else _read_folders(settings)


def _read_folders(settings: Dataset) -> Source:
    found, strays = [], 0
    for name, split, prefix in [(settings.source, "", ""), (settings.test_file, "test", "test/")]:
        if name:
            images, skipped = list_images(Path(name))
            for path in images:
                parts = image_id(path, Path(name)).split("/")
                named = split
                if len(parts) > 2 and parts[0].lower() in table.SPLITS:
                    named = table.SPLITS[parts[0].lower()]
                    label = parts[1]
                else:
                    label = parts[0] if len(parts) > 1 else ""
                found.append((path, prefix + "/".join(parts), label, named))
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


def _read_table(settings: Dataset, extras: table.Extras) -> Source:
    cells, places, split = table.read_files(settings, extras)
    rows = table.rows_of(cells, places, split, settings, settings.id or settings.path_column)
    tables = [
        settings.test_file if settings.test_file and named else settings.source for named in split
    ]
    paths = list(map(resolve_path, tables, cells[settings.path_column]))
    hashes = file_hashes(paths)
    rows["origin"] ^= hashes

    def inputs(kept: pd.DataFrame) -> Inputs:
        for row in kept.index:
            if not paths[row].is_file():
                raise EvensliceError(
                    f"{places[row]}: there is no image {paths[row]}. "
                    "Paths are relative to the table."
                )
        surviving = [paths[row] for row in kept.index]
        result = file_inputs(surviving, hashes[kept.index], settings.image_size, settings.channels)
        result.columns = table.extra_columns(cells.loc[kept.index], kept, settings, extras)
        return result

    return Source(rows, inputs)
