"""A copy of a source that really lacks the forgotten rows, for `verify` to train on.

Training on it with no deletion list would reveal a leak from before the list is applied.
"""

import os
from collections.abc import Collection
from pathlib import Path
from typing import Any

from evenslice.config.dataset import Dataset
from evenslice.datasets.images.listing import list_images, resolve_path
from evenslice.datasets.images.reading import image_id
from evenslice.datasets.tables.cells import read_cells
from evenslice.store import files

_ABSOLUTE_PATHS = "evenslice: path"


def copy_without(dataset: Dataset, forgotten: Collection[str], folder: Path) -> dict[str, Any]:
    """Returns the settings that read the copy as `dataset` reads the original."""
    settings = {key: value for key, value in dataset.given().items() if key != "deletions"}
    if dataset.builtin:
        # A built-in's ids are row positions, so removing a row would rename others. Use a list.
        files.write_bytes(folder / "list.txt", "".join(f"{i}\n" for i in forgotten).encode())
        return settings | {"deletions": str(folder / "list.txt")}
    for key in ("table", "images", "test_file"):
        if not (source := settings.get(key)):
            continue
        if dataset.has_columns:
            settings[key] = _copy_table(source, dataset, forgotten, folder / f"{key}.parquet")
        else:
            prefix = "test/" if key == "test_file" else ""
            settings[key] = _link_images(Path(source), prefix, set(forgotten), folder / key)
    if dataset.images and dataset.has_columns:
        settings |= {"id": dataset.id or dataset.path_column, "path_column": _ABSOLUTE_PATHS}
        settings.pop("image_folder", None)
    return settings


def _copy_table(source: str, dataset: Dataset, forgotten: Collection[str], copy: Path) -> str:
    cells = read_cells(Path(source), dataset, [str(dataset.label)], without=forgotten)
    if dataset.images:
        images = (
            resolve_path(source, cell, dataset.image_folder) for cell in cells[dataset.path_column]
        )
        cells = cells.assign(**{_ABSOLUTE_PATHS: [os.path.abspath(path) for path in images]})
    files.write_bytes(copy, cells.to_parquet(index=False))
    return str(copy)


def _link_images(source: Path, prefix: str, forgotten: set[str], copy: Path) -> str:
    copy.mkdir(parents=True)
    for image in list_images(source)[0]:
        if prefix + image_id(image, source) not in forgotten:
            link = copy / image.relative_to(source)
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(image.resolve())
    return str(copy)
