"""The disk space that decoded images take, known before any is decoded."""

import shutil

from evenslice.config.dataset import Dataset
from evenslice.errors import EvensliceError
from evenslice.store import paths


def check_room(count: int, settings: Dataset) -> None:
    """Raises unless this many decoded images fit into the free space under `artifacts/`."""
    needed = count * settings.image_size**2 * settings.channels
    free = shutil.disk_usage(paths.ARTIFACTS).free
    if needed > free:
        raise EvensliceError(
            f"{settings.source}: {count:,} images take {needed / 1e9:,.2f} GB when decoded "
            f"at image_size {settings.image_size}, and {free / 1e9:,.2f} GB are free. Lower "
            "image_size: half of it takes a quarter of the space. Or free some space."
        )
