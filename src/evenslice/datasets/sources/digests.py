"""The hashes of a source's files. As in git, a file whose status is unchanged is not read again."""

import os
import time
from contextlib import suppress

from evenslice.store import files, paths
from evenslice.store.keys import file_digest

FILE = f"{paths.RUN}/sources/digests.json"
# A file that is younger could change again without its times changing.
SETTLED_NS = 2_000_000_000

Status = tuple[int, int, int]


def _status(path: str) -> Status | None:
    with suppress(OSError):
        found = os.stat(path)
        return found.st_size, found.st_mtime_ns, found.st_ctime_ns
    return None


class Digests:
    def __init__(self) -> None:
        self._stored: dict[str, tuple[Status, str]] = {}
        with suppress(files.DamagedFile), files.reading(FILE):
            stored = files.read_json(FILE)["files"].items()
            self._stored = {path: (tuple(status), digest) for path, (status, digest) in stored}
        self._known = dict(self._stored)

    def of(self, path: str) -> str:
        from xxhash import xxh3_128  # which a served model can lack

        status, now = _status(path), time.time_ns()
        if (known := self._known.get(path)) and known[0] == status:
            return known[1]
        digest = file_digest(path, xxh3_128)
        if status and status[2] < now - SETTLED_NS:
            self._known[path] = status, digest
        return digest

    def save(self) -> None:
        """Without the hash of any file that is gone, which could be used to test guesses at it."""
        current = {path: one for path, one in self._known.items() if one[0] == _status(path)}
        if current != self._stored:
            with suppress(OSError):
                files.write_json(FILE, {"files": current}, indent=None)
