"""The fixed-name files under results/ and reports/, which may lie among the user's own.

Each set of them has a checksum file, with its key and the artifacts that it is made from.
Only a file that is listed there is ever replaced or removed.
"""

import hashlib
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from evenslice.errors import EvensliceError
from evenslice.store import files, marks, paths
from evenslice.store.checksums import ChecksumFile, checksum


def checksum_file_at(path: str) -> ChecksumFile | None:
    """If the checksum file is lost, our files are recognised by the mark in them."""
    if (checksum_file := ChecksumFile.read(path)) and not _is_moved(checksum_file):
        return checksum_file
    checksums = {name: checksum(name) for name in marks.files_of(path) if os.path.isfile(name)}
    return ChecksumFile(path, checksums) if checksums else None


def _is_moved(checksum_file: ChecksumFile) -> bool:
    return not all(
        name.startswith((f"{Path(checksum_file.path).parent}/", paths.RUN))
        for name in checksum_file.checksums
    )


def result_checksum_files() -> dict[str, ChecksumFile]:
    """By study, whichever config made it. Under another name, results are the user's copy."""
    studies = sorted(folder.name for folder in Path(paths.RESULTS).glob("*/"))
    found = {
        study: checksum_file
        for study in studies
        if (checksum_file := checksum_file_at(paths.results_checksums(study)))
    }
    return {
        study: checksum_file
        for study, checksum_file in found.items()
        if checksum_file.made_from or _is_a_study(study)
    }


def _is_a_study(name: str) -> bool:
    with suppress(files.DamagedFile):
        if name in files.read_json(paths.LAST_PLANS)["plans"]:
            return True
    with suppress(files.DamagedFile):
        return files.read_json(paths.study_summary(name)).get("study") == name
    return False


def all_checksum_files() -> list[ChecksumFile]:
    of_report = filter(
        None, map(checksum_file_at, [paths.FIGURES_CHECKSUMS, paths.REPORT_CHECKSUMS])
    )
    return [*of_report, *result_checksum_files().values()]


def is_current(checksum_path: str, key: str) -> bool:
    checksum_file = ChecksumFile.read(checksum_path)
    return bool(
        checksum_file and checksum_file.key == key and not checksum_file.damaged(thorough=False)
    )


def own_files(checksum_file: ChecksumFile | None) -> list[str]:
    """The files that are listed, except any that the user has since edited or replaced.

    Files that can hold records stay ours even if changed, unless they clearly lack our mark.
    """
    listed = checksum_file.checksums if checksum_file else {}
    return [
        name
        for name in filter(os.path.isfile, listed)
        if marks.has_our_mark(name) is not False or checksum(name) == listed[name]
    ]


def is_replaced(checksum_file: ChecksumFile) -> bool:
    """Whether a file of ours is not the one that we wrote, as when it came from a backup."""
    with suppress(FileNotFoundError):  # a run is withdrawing them
        return any(
            checksum(name) != checksum_file.checksums[name] for name in own_files(checksum_file)
        )
    return False


def check_free(checksum_path: str, names: Iterable[str]) -> None:
    present = [name for name in names if os.path.lexists(name) and not name.startswith(paths.RUN)]
    own = set(own_files(checksum_file_at(checksum_path))) if present else set()
    if foreign := [name for name in present if name not in own]:
        raise in_the_way(foreign)


def in_the_way(names: list[str]) -> EvensliceError:
    return EvensliceError(
        f"{', '.join(names)}: evenslice needs this name, but did not write what is there, "
        "and never overwrites your files. Move or rename it, and run again."
    )


def withdraw(checksum_file: ChecksumFile | None) -> None:
    """The checksum file goes last, because it shows the other files to be ours."""
    if checksum_file:
        _remove([*reversed(own_files(checksum_file)), checksum_file.path])


def _remove(names: list[str]) -> None:
    files.remove(*names)
    folders = {folder for name in names for folder in Path(name).parents[:-2]}
    for folder in sorted(folders, reverse=True):
        with suppress(OSError):  # it holds something else
            folder.rmdir()


def publish(
    checksum_path: str, contents: Mapping[str, bytes | Path], key: str, made_from: Iterable[str]
) -> None:
    """Replace a set of files by these, in this order. A `Path` is a file to copy.

    One that stays the same keeps its time, so that no rule of the user's runs again for it.
    """
    check_free(checksum_path, contents)
    checksums = {
        name: checksum(str(content))
        if isinstance(content, Path)
        else (len(content), hashlib.sha256(content).hexdigest())
        for name, content in contents.items()
    }
    old = own_files(checksum_file_at(checksum_path))
    _remove([name for name in reversed(old) if checksum(name) != checksums.get(name)])
    ChecksumFile(checksum_path, checksums, key, sorted(made_from)).write()
    for name, content in contents.items():
        if name in old and os.path.exists(name):
            continue
        if isinstance(content, Path):
            files.copy(content, name)
        else:
            files.write_bytes(name, content)
    os.utime(checksum_path)
