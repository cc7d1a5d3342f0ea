"""Keeps the files that we write no more readable than the sources that they come from."""

import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

_GROUP, _OTHERS = stat.S_IRWXG, stat.S_IRWXO


def mask_for(sources: Iterable[str | Path]) -> int:
    """Return the umask that withholds what the sources do. A missing source counts as private."""
    mask, folders = 0, set()
    for source in map(Path, sources):
        mask |= _withheld(source, stat.S_IRGRP, stat.S_IROTH)
        folders |= {source.resolve().parent if source.is_symlink() else source.parent}
    # A source inside a private folder is private too. Folders that also contain the working folder
    # are skipped, because they already protect our files.
    above = {above for folder in folders for above in [folder.resolve(), *folder.resolve().parents]}
    for folder in above - {Path.cwd(), *Path.cwd().parents}:
        mask |= _withheld(folder, stat.S_IXGRP, stat.S_IXOTH)
    return mask


def _withheld(path: Path, for_group: int, for_others: int) -> int:
    """Return the permissions to withhold, given the bits that would let others use this path."""
    try:
        status = path.stat()
    except OSError:
        return _GROUP | _OTHERS
    if status.st_mode & for_others:
        return 0
    here = os.stat(".")
    our_group = here.st_gid if here.st_mode & stat.S_ISGID else os.getegid()
    if status.st_mode & for_group and status.st_gid == our_group:
        return _OTHERS
    return _GROUP | _OTHERS


def restrict_new_files(mask: int) -> None:
    """Tighten the umask of this process and of every job that it starts, on SLURM too."""
    os.umask(os.umask(0o077) | mask)


def restrict(names: Iterable[str | Path], mask: int) -> None:
    for name in names:
        with suppress(FileNotFoundError, PermissionError):  # only its owner can change a file
            if (mode := os.stat(name).st_mode) & mask:
                os.chmod(name, mode & ~mask)
