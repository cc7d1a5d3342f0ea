"""Which files of a folder are images. Light enough to run whenever the Snakefile is read."""

import os
from pathlib import Path

from evenslice.errors import EvensliceError

SUFFIXES = {".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif"}
SUFFIXES |= {".pgm", ".ppm"}
_SUFFIXES_TO_TRY = [*sorted(SUFFIXES), *sorted(map(str.upper, SUFFIXES))]


def list_images(folder: Path) -> tuple[list[Path], int]:
    """The images under a folder, and the number of other files."""
    if not folder.is_dir():
        raise EvensliceError(f"{folder} is not a folder. Paths are relative to the working folder.")
    images, strays = [], 0
    for root, _, names in os.walk(folder, followlinks=True):
        parts = Path(root).relative_to(folder).parts
        hidden = any(part.startswith(".") or part == "__MACOSX" for part in parts)
        for name in names:
            if hidden or name.startswith(".") or Path(name).suffix.lower() not in SUFFIXES:
                strays += 1
            else:
                images.append(Path(root, name))
    return sorted(images), strays


def resolve_path(table: str | Path, cell: str, folder: str | None = None) -> Path:
    """A table may name its images without their suffix."""
    path = Path(table).parent / (folder or "") / cell.replace("\\", "/")
    if path.suffix.lower() in SUFFIXES or os.path.isfile(path):
        return path
    completed = (f"{path}{suffix}" for suffix in _SUFFIXES_TO_TRY)
    return Path(next(filter(os.path.isfile, completed), path))
