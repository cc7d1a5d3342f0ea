"""Publishes and removes the files under results/ and reports/, which may lie among the user's own.

Each set of them has a checksum file, with its key and the artifacts that it is made from. Only our
own files are ever replaced or removed. The checksum file is hidden, so a copy or a backup may lack
it. Our files must still be erased then, and are recognised by a mark in their contents.
"""

import hashlib
import json
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from evenslice.errors import EvensliceError
from evenslice.store import files, paths
from evenslice.store.checksums import ChecksumFile, checksum


def checksum_file_at(path: str) -> ChecksumFile | None:
    """Read a checksum file. If it is lost, rebuild its list from the files that bear our mark."""
    if (checksum_file := ChecksumFile.read(path)) and not _is_moved(checksum_file):
        return checksum_file
    checksums = {name: checksum(name) for name in _recognised_files(path) if os.path.isfile(name)}
    return ChecksumFile(path, checksums) if checksums else None


def _is_moved(checksum_file: ChecksumFile) -> bool:
    """Whether it lists files of another folder, because the user has copied or renamed its own."""
    return not all(
        name.startswith((f"{Path(checksum_file.path).parent}/", paths.RUN))
        for name in checksum_file.checksums
    )


def result_checksum_files() -> dict[str, ChecksumFile]:
    """Map each study under results/ to its checksum file, whichever config made it.

    A folder that the user copied under another name is theirs, and is left out.
    """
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
    """List the checksum file's files, except those that the user has since edited or replaced.

    A changed file that can hold records still counts as ours, unless it clearly lacks our mark.
    """
    listed = checksum_file.checksums if checksum_file else {}
    return [
        name
        for name in filter(os.path.isfile, listed)
        if _has_our_mark(name) is not False or checksum(name) == listed[name]
    ]


def is_replaced(checksum_file: ChecksumFile) -> bool:
    """Whether a file of ours is not the one that we wrote, as when it came from a backup."""
    with suppress(FileNotFoundError):  # a run is withdrawing them
        return any(
            checksum(name) != checksum_file.checksums[name] for name in own_files(checksum_file)
        )
    return False


def check_free(checksum_path: str, names: Iterable[str]) -> None:
    """Refuse to go on if one of these names is taken by a file that we did not write."""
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
    """Remove a set of files. The checksum file goes last, because it shows them to be ours."""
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

    An unchanged file keeps its time, so that no rule of the user's runs again for it.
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


def _recognised_files(checksum_file: str) -> list[str]:
    """List the files that a lost checksum file had, as far as their contents show that."""
    if checksum_file == paths.FIGURES_CHECKSUMS:
        return [*_on_page(r"figures/[\w.+-]+/(?!served-)", "png", "pdf"), paths.PICTURES]
    if checksum_file == paths.REPORT_CHECKSUMS:
        names = _on_page(r"tables/[\w.+-]+/", "csv", "tex")
        names += _on_page(r"figures/[\w.+-]+/served-", "png", "pdf")
        return [*names, paths.SUMMARY, paths.PAGE] if _is_our_page() else names
    folder = Path(checksum_file).parent
    names = paths.result_files(folder.name)
    names += (paths.result(folder.name, table) for table in paths.OPTIONAL_TABLES)
    names += map(str, folder.glob("details/*.parquet"))
    marks = {name: _has_our_mark(name) for name in filter(os.path.isfile, names)}
    is_ours = os.path.exists(checksum_file) or any(marks.values())
    return [name for name, mark in marks.items() if is_ours and mark is not False]


def _is_our_page() -> bool:
    with suppress(OSError), open(paths.PAGE, "rb") as page:
        return "· evenslice</title>".encode() in page.read(1_000)
    return False


def _on_page(start: str, *suffixes: str) -> list[str]:
    """List the figures or tables that our page names, whose paths match the pattern `start`."""
    page = Path(paths.PAGE).read_text("utf-8", "replace") if _is_our_page() else ""
    names = re.findall(rf' data-file="({start}[\w.+-]+)"', page)
    return [f"{paths.REPORTS}/{name}.{end}" for name in names for end in suffixes]


def _has_our_mark(name: str) -> bool | None:
    """Whether its contents show that we wrote it. None if it is too damaged to tell."""
    import pyarrow.parquet as pq

    with suppress(files.DamagedFile), files.reading(name):
        if name.endswith(".parquet"):
            return b"evenslice" in (pq.read_schema(name).metadata or {})
        if name.endswith(".json"):
            return "format_version" in json.loads(Path(name).read_bytes())
        return name.startswith(paths.RUN) or (name == paths.PAGE and _is_our_page())
    return None
