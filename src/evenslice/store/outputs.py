"""The fixed-name files under results/ and reports/, which may lie among the user's own.

Each set of them has a seal, with its key and the artifacts that it is made from.
Only a file that the seal lists is ever replaced or removed.
"""

import hashlib
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from evenslice.errors import EvensliceError
from evenslice.store import files, marks, paths
from evenslice.store.seals import Seal, checksum


def seal_at(path: str) -> Seal | None:
    """Files whose seal is lost are known by our mark in them. They are made from nothing known."""
    if (seal := Seal.read(path)) and not _is_moved(seal):
        return seal
    checksums = {name: checksum(name) for name in marks.files_of(path) if os.path.isfile(name)}
    return Seal(path, checksums) if checksums else None


def _is_moved(seal: Seal) -> bool:
    return not all(
        name.startswith((f"{Path(seal.path).parent}/", paths.RUN)) for name in seal.checksums
    )


def result_seals() -> dict[str, Seal]:
    """By study, whichever config made it. Under another name, results are the user's copy."""
    studies = sorted(folder.name for folder in Path(paths.RESULTS).glob("*/"))
    found = {study: seal for study in studies if (seal := seal_at(paths.results_seal(study)))}
    return {study: seal for study, seal in found.items() if seal.made_from or _is_a_study(study)}


def _is_a_study(name: str) -> bool:
    with suppress(files.DamagedFile):
        if name in files.read_json(paths.LAST_PLANS)["plans"]:
            return True
    with suppress(files.DamagedFile):
        return files.read_json(paths.study_summary(name)).get("study") == name
    return False


def all_seals() -> list[Seal]:
    of_report = filter(None, map(seal_at, [paths.FIGURES_SEAL, paths.REPORT_SEAL]))
    return [*of_report, *result_seals().values()]


def is_current(seal_path: str, key: str) -> bool:
    seal = Seal.read(seal_path)
    return bool(seal and seal.key == key and not seal.damaged(thorough=False))


def own_files(seal: Seal | None) -> list[str]:
    """The files that the seal lists, except any that the user has since edited or replaced.

    Files that can hold records stay ours even if changed, unless they clearly lack our mark.
    """
    listed = seal.checksums if seal else {}
    return [
        name
        for name in filter(os.path.isfile, listed)
        if marks.has_our_mark(name) is not False or checksum(name) == listed[name]
    ]


def is_replaced(seal: Seal) -> bool:
    """Whether a file of ours is not the one that was sealed, as when it came from a backup."""
    with suppress(FileNotFoundError):  # a run is withdrawing them
        return any(checksum(name) != seal.checksums[name] for name in own_files(seal))
    return False


def check_free(seal_path: str, names: Iterable[str]) -> None:
    present = [name for name in names if os.path.lexists(name) and not name.startswith(paths.RUN)]
    own = set(own_files(seal_at(seal_path))) if present else set()
    if foreign := [name for name in present if name not in own]:
        raise in_the_way(foreign)


def in_the_way(names: list[str]) -> EvensliceError:
    return EvensliceError(
        f"{', '.join(names)}: evenslice needs this name, but did not write what is there, "
        "and never overwrites your files. Move or rename it, and run again."
    )


def withdraw(seal: Seal | None) -> None:
    """The seal goes last, because it is what shows the other files to be ours."""
    if seal:
        _remove([*reversed(own_files(seal)), seal.path])


def _remove(names: list[str]) -> None:
    files.remove(*names)
    folders = {folder for name in names for folder in Path(name).parents[:-2]}
    for folder in sorted(folders, reverse=True):
        with suppress(OSError):  # it holds something else
            folder.rmdir()


def publish(
    seal_path: str, contents: Mapping[str, bytes | Path], key: str, made_from: Iterable[str]
) -> None:
    """Replace a set of files by these, in this order. A `Path` is a file to copy.

    One that stays the same keeps its time, so that no rule of the user's runs again for it.
    """
    check_free(seal_path, contents)
    checksums = {
        name: checksum(str(content))
        if isinstance(content, Path)
        else (len(content), hashlib.sha256(content).hexdigest())
        for name, content in contents.items()
    }
    old = own_files(seal_at(seal_path))
    _remove([name for name in reversed(old) if checksum(name) != checksums.get(name)])
    Seal(seal_path, checksums, key, sorted(made_from)).write()
    for name, content in contents.items():
        if name in old and os.path.exists(name):
            continue
        if isinstance(content, Path):
            files.copy(content, name)
        else:
            files.write_bytes(name, content)
    os.utime(seal_path)
