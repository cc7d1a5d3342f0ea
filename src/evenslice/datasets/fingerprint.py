"""A source's fingerprint: a hash of its contents, which tells whether there is a new export."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from evenslice.config.dataset import Dataset
from evenslice.datasets.builtin.downloads import builtin_files
from evenslice.datasets.images.listing import list_images
from evenslice.datasets.sources.digests import Digests
from evenslice.datasets.sources.listing import is_listed, parts_of
from evenslice.datasets.sources.part import Part, joint_fingerprint
from evenslice.errors import EvensliceError
from evenslice.store.keys import key_of


def fingerprint(settings: Dataset, download: bool = False, digests: Digests | None = None) -> str:
    """Hash all that the dataset is read from. For a query, this runs the query."""
    digests = digests or Digests()
    names = [name for name in (settings.source, settings.test_file) if name]
    if settings.query:
        return joint_fingerprint(part.fingerprint for part in parts_of(settings))
    if settings.table and any(map(is_listed, names)):
        with ThreadPoolExecutor(16) as pool:  # in a bucket, each new part takes a request
            return joint_fingerprint(pool.map(Part.take_fingerprint, parts_of(settings, digests)))
    parts: list[object] = []
    for root in builtin_files(settings, download) if settings.builtin else map(Path, names):
        if not root.exists() and not settings.builtin:
            raise EvensliceError(
                f"{root} does not exist. Paths are relative to the working folder."
            )
        files = [root]
        if root.is_dir():
            files, skipped = list_images(root)
            if settings.builtin:
                files += sorted([*root.glob("*.txt"), *root.glob("*.csv")])
            parts += [len(skipped), [str(file.relative_to(root)) for file in files]]
        elif settings.images:
            from evenslice.datasets.images.reading import listed_images

            files += listed_images(root, settings)
        if settings.images or root.is_dir():
            parts.append(digests.of_images(root, files))
        else:
            parts.append([os.path.isfile(root) and digests.of(root)])
    return key_of(parts)
