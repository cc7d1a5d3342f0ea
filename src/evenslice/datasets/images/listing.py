"""Finds the images in a folder by their names, without opening any."""

import os
from pathlib import Path
from typing import NoReturn

from evenslice.config.dataset import IMAGE_SUFFIXES
from evenslice.errors import EvensliceError, listing

_SUFFIXES_TO_TRY = [*sorted(IMAGE_SUFFIXES), *sorted(map(str.upper, IMAGE_SUFFIXES))]
# What macOS and Windows leave in a folder of photos. None of it is anybody's picture.
_LITTER = {".ds_store", "__macosx", "thumbs.db", "desktop.ini"}


def list_images(folder: Path) -> tuple[list[Path], list[Path]]:
    """List the images under a folder, and what was skipped: other files, and hidden folders."""
    if not folder.is_dir():
        raise EvensliceError(f"{folder} is not a folder. Paths are relative to the working folder.")
    images: list[Path] = []
    skipped: list[Path] = []
    # By real path: the name under which each folder was reached.
    reached = {folder.resolve(): folder}
    for parent, folders, names in os.walk(folder, onerror=_refuse_unreadable, followlinks=True):
        for name in sorted(folders):
            if name.startswith(".") or _is_litter(name):
                folders.remove(name)
                skipped.append(Path(parent, name))
            else:
                _note_folder(Path(parent, name), reached)
        for name in names:
            path = Path(parent, name)
            is_image = path.suffix.lower() in IMAGE_SUFFIXES and not name.startswith(".")
            (images if is_image else skipped).append(path)
    return sorted(images), sorted(path for path in skipped if not _is_litter(path.name))


def _is_litter(name: str) -> bool:
    return name.lower() in _LITTER or name.startswith("._")


def _refuse_unreadable(error: OSError) -> NoReturn:
    raise EvensliceError(
        f"The folder {error.filename} cannot be read ({error.strerror}), so its images would be "
        "missing. Give yourself access to it, or move it away."
    )


def _note_folder(folder: Path, reached: dict[Path, Path]) -> None:
    real, top = folder.resolve(), next(iter(reached))
    if top.is_relative_to(real) or folder.parent.resolve().is_relative_to(real):
        raise EvensliceError(
            f"{folder} is a link to a folder that holds it, so its images would be read without "
            "end. Remove the link."
        )
    if (first := reached.setdefault(real, folder)) != folder:
        raise EvensliceError(
            f"{first} and {folder} are the same folder, so its images would be read twice. Remove "
            "the link that leads to it."
        )


def skipped_files(folder: Path, skipped: list[Path]) -> str:
    names = listing(path.relative_to(folder) for path in skipped)
    return (
        f"Skipped in {folder}, because they are hidden or not named like images: {names}. If they "
        "are pictures, save them as JPEG or PNG."
    )


def resolve_path(table: str | Path, cell: str, folder: str | None = None) -> Path:
    """Find the image that a table's cell names, which may lack its suffix."""
    path = Path(table).parent / (folder or "") / cell.replace("\\", "/")
    if path.suffix.lower() in IMAGE_SUFFIXES or os.path.isfile(path):
        return path
    completed = (f"{path}{suffix}" for suffix in _SUFFIXES_TO_TRY)
    return Path(next(filter(os.path.isfile, completed), path))
