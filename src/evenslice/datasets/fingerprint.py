"""A hash of all the files that a dataset is read from. Modification times are ignored."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from xxhash import xxh3_128

from evenslice.config.dataset import Dataset
from evenslice.datasets.builtin.downloads import builtin_files
from evenslice.datasets.images.listing import list_images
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
            from evenslice.datasets.images.reading import listed_images

            files += listed_images(root, settings)
        with ThreadPoolExecutor() as pool:
            parts.append(
                list(
                    pool.map(
                        lambda file: os.path.isfile(file) and file_digest(file, xxh3_128), files
                    )
                )
            )
    return key_of(parts)
