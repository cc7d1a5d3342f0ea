"""How every command that changes a working folder begins: privately, and one at a time."""

import os
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

from filelock import FileLock, Timeout

from evenslice.config.dataset import Dataset
from evenslice.datasets.images.listing import list_images
from evenslice.datasets.sources.files import part_files
from evenslice.datasets.tables.schema import schema_path
from evenslice.errors import EvensliceError
from evenslice.forgetting import intake, upgrade
from evenslice.journal import aliases, index, receipts
from evenslice.journal.chain import HEADS
from evenslice.journal.history import History
from evenslice.store import artifacts, outputs, paths, privacy
from evenslice.store.locations import is_url


def lock_folder() -> FileLock:
    """One command at a time. The system releases the lock however the process ends."""
    Path(paths.RUN).mkdir(parents=True, exist_ok=True)
    lock = _lock_at(os.path.abspath(paths.LOCK))
    try:
        lock.acquire(timeout=0)
    except Timeout:
        print("Waiting for another evenslice command in this folder to finish.", flush=True)
        lock.acquire()
    return lock


@cache
def _lock_at(path: str) -> FileLock:
    return FileLock(path, thread_local=False)


def take_folder(datasets: Mapping[str, Dataset]) -> History:
    """Lock it, convert what an older release stored, and take in the new requests."""
    keep_private(datasets)
    lock_folder()
    history = intake.open_history(datasets, writes=True)
    upgrade.convert_artifacts(history)
    return history


def keep_private(datasets: Mapping[str, Dataset], with_receipts: bool = True) -> None:
    """Nothing that comes from these datasets may be more readable than their sources."""
    if not datasets and os.path.exists(paths.JOURNAL):  # the config cannot be read
        privacy.restrict_new_files(privacy.mask_for([paths.JOURNAL]))
    for name, dataset in datasets.items():
        named = (
            [] if dataset.builtin else [Path(p) for p in (dataset.source, dataset.test_file) if p]
        )
        inside = (file for path in named if path.is_dir() for file in _files_in(path, dataset))
        privacy.restrict_new_files(mask := privacy.mask_for([*named, *inside]))
        if mask and (is_url(dataset.source) or named[0].exists()):
            stored = [
                path
                for checksum_file in outputs.all_checksum_files()
                for path in outputs.own_files(checksum_file)
            ]
            stored += [*artifacts.of_dataset(name), *artifacts.plans()]
            if with_receipts:  # there may be very many
                stored += receipts.stored()
            stored += [str(path) for path in Path(paths.RUN).glob("*/*.json")]
            stored += [
                paths.JOURNAL,
                *HEADS,
                aliases.FILE,
                index.FILE,
                paths.LAST_PLANS,
                paths.SERVED_BY,
                str(schema_path(name)),
            ]
            privacy.restrict([*stored, f"deletions/{name}.txt"], mask)


def _files_in(folder: Path, dataset: Dataset) -> list[Path]:
    with suppress(EvensliceError, OSError):  # reading it reports that
        return part_files(folder) if dataset.is_own_table else list_images(folder)[0]
    return list(folder.glob("**/*.*"))
