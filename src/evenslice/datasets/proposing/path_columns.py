"""Finds, for `init`, the column of a table that names images, and the folder that holds them."""

import os
import re
from pathlib import Path
from typing import TypedDict

from evenslice.config.dataset import IMAGE_SUFFIXES
from evenslice.datasets.images.listing import resolve_path
from evenslice.datasets.tables.cells import Cells
from evenslice.datasets.tables.columns import Unreadable

_IMAGE_NAME = re.compile(r"(?i)(image|img|photo|picture|file)[\W_]*(id|name|path|file|filename)?")
SAMPLED = 20
MOST_FOLDERS = 50


class ImageColumn(TypedDict, total=False):
    path_column: str
    image_folder: str


def guess_path_column(
    table: str, cells: Cells, names: list[str], image_folder: str | None
) -> ImageColumn:
    """Find the column of image paths, and their folder if they lie in one beside the table."""
    folders = [image_folder] if image_folder else _folders_beside(table)
    stems = {folder: _stems(Path(table).parent / folder) for folder in folders}
    without_files: ImageColumn = {}
    for name in sorted(names, key=lambda name: not _IMAGE_NAME.fullmatch(name)):
        try:
            sample = cells[name].present[:SAMPLED].to_pylist()
        except Unreadable:
            continue
        has_suffixes = all(os.path.splitext(cell)[1].lower() in IMAGE_SUFFIXES for cell in sample)
        if not sample or (len(set(sample)) < min(SAMPLED, len(cells)) // 2 and not has_suffixes):
            continue
        for folder, names_in_folder in stems.items():
            may_exist = (
                c for c in sample if has_suffixes or c in names_in_folder or re.search(r"[/\\]", c)
            )
            found = sum(os.path.isfile(resolve_path(table, cell, folder)) for cell in may_exist)
            if found > len(sample) / 2:
                if folder:
                    return {"path_column": name, "image_folder": folder}
                return {"path_column": name}
        if has_suffixes and not without_files:
            without_files = {"path_column": name}
    return without_files


def named_like_images(names: list[str]) -> list[str]:
    return [name for name in names if _IMAGE_NAME.fullmatch(name)]


def _folders_beside(table: str) -> list[str]:
    folders = next(os.walk(Path(table).parent), ("", [], []))[1]
    return ["", *sorted(name for name in folders if not name.startswith("."))[:MOST_FOLDERS]]


def _stems(folder: Path) -> set[str]:
    names = map(os.path.splitext, next(os.walk(folder), ("", [], []))[2])
    return {stem for stem, suffix in names if suffix.lower() in IMAGE_SUFFIXES}
