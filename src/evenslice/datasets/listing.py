"""Which files of a folder are images. Light enough to run whenever the Snakefile is read."""

import os
from pathlib import Path

from evenslice.errors import EvensliceError

SUFFIXES = {".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif"}
SUFFIXES |= {".pgm", ".ppm"}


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


def resolve_path(table: str | Path, cell: str) -> Path:
    return Path(table).parent / cell.replace("\\", "/")
