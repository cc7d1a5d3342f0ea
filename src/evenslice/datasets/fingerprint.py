"""A hash of everything that a dataset is read from. Times of change play no part in it."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from evenslice.config.dataset import Dataset
from evenslice.datasets.downloads import builtin_files
from evenslice.datasets.listing import list_images, resolve_path
from evenslice.errors import EvensliceError
from evenslice.store.keys import file_digest, key_of


def fingerprint(settings: Dataset, download: bool = False) -> str:
    if settings.builtin:
        roots = builtin_files(settings, download)
    else:
        roots = [Path(name) for name in (settings.source, settings.test_file) if name]
    parts: list[object] = []
    for root in roots:
        if not root.exists() and not settings.builtin:
            raise EvensliceError(
                f"{root} does not exist. Paths are relative to the working folder."
            )
        files = [root]
        if root.is_dir():
            files, strays = list_images(root)
            if settings.builtin:
                files += sorted([*root.glob("*.txt"), *root.glob("*.csv")])
            parts += [strays, [str(file.relative_to(root)) for file in files]]
        elif settings.images:
            files += _listed_images(root, settings)
        with ThreadPoolExecutor() as pool:
            parts.append(list(pool.map(lambda file: file.is_file() and file_digest(file), files)))
    return key_of(parts)


def _listed_images(table: Path, settings: Dataset) -> list[Path]:
    from evenslice.datasets.cells import read_cells

    cells = read_cells(table, settings, [str(settings.label)])
    return [resolve_path(table, cell) for cell in cells.get(settings.path_column, [])]
