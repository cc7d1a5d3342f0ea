"""Finds our own files under artifacts/, by their names. Anything else there is left alone."""

import os
import re
from contextlib import suppress
from glob import glob
from pathlib import Path

from evenslice.store import files, paths
from evenslice.store.keys import KEY_LENGTH

KEY = f"[0-9a-f]{{{KEY_LENGTH}}}"
_PARTIAL = rf"\.[0-9a-f]{{32}}\{files.PARTIAL}"
# An artifact or one of its companions.
_ARTIFACT = rf"{KEY}\.(.+\.)?({'|'.join(paths.KINDS.values())})"


def matching(folder: str, pattern: str) -> list[str]:
    """List the folder's files whose whole name matches the regular expression."""
    with suppress(FileNotFoundError, NotADirectoryError), os.scandir(folder) as entries:
        matches = re.compile(pattern).fullmatch
        return sorted(entry.path for entry in entries if matches(entry.name) and entry.is_file())
    return []


def of_kind(dataset: str, kind: str) -> list[str]:
    return matching(f"{paths.ARTIFACTS}/{dataset}/{kind}", _ARTIFACT)


def of_dataset(dataset: str) -> list[str]:
    return [path for kind in paths.KINDS for path in of_kind(dataset, kind)]


def datasets() -> list[str]:
    names = sorted(folder.name for folder in Path(paths.ARTIFACTS).glob("*/"))
    return [name for name in names if any(of_kind(name, kind) for kind in paths.KINDS)]


def plans() -> list[str]:
    return matching(paths.PLANS, rf"{KEY}\.(json|sqlite|seal)")


def run_logs() -> list[str]:
    return matching(os.path.dirname(paths.run_log("")), r"[a-z]+_[a-z]+(\..+)?\.log")


def partial_files() -> list[str]:
    """List the files that a killed command left half written. They may hold records."""
    tops = [paths.ARTIFACTS, paths.RESULTS, paths.REPORTS, paths.SERVED]
    folders = (folder for top in tops for folder in glob(f"{top}/**/", recursive=True))
    found = (path for folder in folders for path in matching(folder, _PARTIAL))
    return [path for path in found if not path.startswith(paths.SCRATCH)]
