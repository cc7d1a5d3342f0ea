"""A cache of the hashes of source files. As in git, an unchanged size and time spare a read."""

import os
import time
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from evenslice.store import files, paths
from evenslice.store.keys import key_of
from evenslice.store.locations import Location, Status, is_url, locate

FILE = f"{paths.RUN}/sources/digests.json"
# A file that is younger could change again without its times changing.
SETTLED_NS = 2_000_000_000


class _Known(NamedTuple):
    status: Status
    digest: str


class Digests:
    def __init__(self) -> None:
        self._known: dict[str, _Known] = {}
        # The answers of `parts_in`, by a file's digest and then by the question.
        self._parts: dict[str, dict[str, list[int]]] = {}
        # By source of images: a hash of all its files' names and statuses, and one of their bytes.
        self._images: dict[str, list[str]] = {}
        # What the disk holds, so that `save` writes only a change. None makes it replace a file
        # that is damaged, or that still has an entry for each single image.
        self._stored: object = None if os.path.exists(FILE) else ({}, {}, {})
        with suppress(files.DamagedFile), files.reading(FILE):
            stored = files.read_json(FILE)
            self._images = stored["images"]
            self._known = {
                path: _Known(Status(*status), digest)
                for path, (status, digest) in stored["files"].items()
            }
            self._parts = stored["parts"]
            self._stored = dict(self._known), dict(self._parts), dict(self._images)

    def of(self, name: str | Path | Location) -> str:
        file = locate(name)
        status, now = file.status(), time.time_ns()
        if (known := self._known.get(str(file))) and known.status == status:
            return known.digest
        self._known.pop(str(file), None)
        digest = file.digest()
        if status and status.changed < now - SETTLED_NS:
            self._known[str(file)] = _Known(status, digest)
        return digest

    def of_images(self, source: Path, images: Sequence[Path]) -> str:
        """Return one hash for all the images. One for each would outlast an image's erasure."""
        now, found = time.time_ns(), list(map(locate, images))
        statuses = [file.status() for file in found]
        unchanged = key_of(list(map(str, images)), statuses)
        if (known := self._images.get(str(source))) and known[0] == unchanged:
            return known[1]
        with ThreadPoolExecutor() as pool:
            digest = key_of(list(pool.map(lambda file: file.status() and file.digest(), found)))
        self._images.pop(str(source), None)
        if all(status.changed < now - SETTLED_NS for status in statuses if status):
            self._images[str(source)] = [unchanged, digest]
        return digest

    def parts_in(self, file: Location, question: str, find: Callable[[], list[int]]) -> list[int]:
        """Cache what `find` returns, which must depend only on the file and the `question`."""
        answers = self._parts.get(digest := self.of(file), {})
        if question not in answers:
            self._parts[digest] = answers = answers | {question: find()}
        return answers[question]

    def keep_only(self, folder: Location, present: Collection[str]) -> None:
        """Drop the folder's files that are gone. In a bucket, only a listing shows that."""
        self._known = {
            path: known
            for path, known in self._known.items()
            if path in present or not path.startswith(f"{folder}/")
        }

    def save(self) -> None:
        """Write the cache, without a deleted file's hash, which could confirm a guess at it."""
        current = {path: one for path, one in self._known.items() if _is_current(path, one)}
        digests = {known.digest for known in current.values()}
        parts = {digest: one for digest, one in self._parts.items() if digest in digests}
        images = {source: one for source, one in self._images.items() if os.path.exists(source)}
        if (current, parts, images) != self._stored:
            with suppress(OSError):
                known = {"files": current, "parts": parts, "images": images}
                files.write_json(FILE, known, indent=None)


def _is_current(path: str, known: _Known) -> bool:
    with suppress(OSError):
        return is_url(path) or locate(path).status() == known.status
    return False
