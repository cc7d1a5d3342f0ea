"""The disk space that decoded images take, known before any is decoded."""

import shutil
from pathlib import Path

from evenslice.config.dataset import Dataset
from evenslice.datasets.images.listing import list_images
from evenslice.datasets.images.reading import listed_images
from evenslice.errors import EvensliceError
from evenslice.store import paths


def decoded_bytes(settings: Dataset) -> int:
    """For all images of a dataset that has `images`. It lists them, and opens none."""
    count = 0
    for source in (Path(name) for name in (settings.source, settings.test_file) if name):
        images = listed_images(source, settings) if settings.has_columns else list_images(source)[0]
        count += len(images)
    return _bytes_of(count, settings)


def check_room(count: int, settings: Dataset) -> None:
    """Raises unless this many decoded images fit into the free space under `artifacts/`."""
    needed, free = _bytes_of(count, settings), shutil.disk_usage(paths.ARTIFACTS).free
    if needed > free:
        raise EvensliceError(
            f"{settings.source}: {count:,} images take {needed / 1e9:,.2f} GB when decoded "
            f"at image_size {settings.image_size}, and {free / 1e9:,.2f} GB are free. Lower "
            "image_size: half of it takes a quarter of the space. Or free some space."
        )


def _bytes_of(count: int, settings: Dataset) -> int:
    return count * settings.image_size**2 * settings.channels
