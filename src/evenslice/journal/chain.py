"""The journal's file: append-only and synced, with each line carrying the hash of the one before.

A fault in the file is reported, but never stops an erasure.
"""

import hashlib
import os
from collections.abc import Collection, Iterable
from contextlib import suppress
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from pydantic import BaseModel, ValidationError

from evenslice.errors import EvensliceError
from evenslice.journal.events import EVENT, Declared, Event, Requested, Signed
from evenslice.journal.signing import VARIABLE, Key
from evenslice.store import files, paths

# These files hold the number and hash of the last line, since no later line vouches for it. The
# second one shows it if all of receipts/ is restored from a backup.
HEADS = f"{paths.RECEIPTS}/head.txt", f"{paths.RUN}/journal-head.txt"
_UNSIGNED = "it is not signed with this key."


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


class CheckedPart(BaseModel):
    """The first bytes of the journal, which have been checked line by line."""

    size: int
    sha256: str
    head: tuple[int, str]
    breaks: list[str]
    # Where the lines begin that a reader still needs.
    offsets: list[int]


class Chain:
    def __init__(self) -> None:
        # By hash, in the file's order. Lines that the index stands in for are left out.
        self.events: dict[str, Event] = {}
        # The number and hash of the last line, and of the last one that is in the file.
        self.head = 0, ""
        self.stored_head = self.head
        self.accepted_faults: list[str] = []
        self.signed_since: str | None = None
        self._breaks: list[str] = []
        self._has_lost_its_end = False
        # Of the whole lines that have been read or written: their size, hash and places.
        self._size, self._sha256 = 0, hashlib.sha256()
        self._offsets: dict[str, int] = {}
        self._unwritten: list[bytes] = []

    def resume(self, part: CheckedPart) -> list[tuple[str, Event]] | None:
        """Takes the part as read, and returns the events that are still needed of it.

        Returns None, and changes nothing, unless the file begins with that part.
        """
        heads = filter(None, map(_stored_head, HEADS))
        if any(head[0] <= part.head[0] and head != part.head for head in heads):
            return None  # only a full read can tell whether the journal has that line
        with suppress(FileNotFoundError), open(paths.JOURNAL, "rb") as file:
            sha256 = _hash_of_start(file, part.size)
            if sha256.hexdigest() != part.sha256:
                return None
            entries = []
            for offset in part.offsets:
                file.seek(offset)
                if entry := self._take(file.readline().removesuffix(b"\n")):
                    entries.append(entry)
                    self._offsets[entry[0]] = offset
            self._size, self._sha256 = part.size, sha256
            self.head, self._breaks = part.head, list(part.breaks)
            return entries
        return None

    def can_be_indexed(self) -> bool:
        """Whether a later reader, with or without the key, would find just what this one has."""
        heads = set(filter(None, map(_stored_head, HEADS)))
        if self._unwritten or self._has_lost_its_end or heads - {self.head}:
            return False
        try:
            key = Key.configured()
        except EvensliceError:
            return False
        return not self._unsigned(key) if key else not self.signed_since

    def checked_part(self, needed: Collection[str]) -> CheckedPart:
        """All of the file. `needed` are the hashes of the lines that a reader must take again."""
        signatures = (at for at, event in self.events.items() if isinstance(event, Signed))
        # These tell since when the journal is signed, whether it still is, and where it ends.
        own = {next(signatures, None), self._last_needing_a_signature(), self.head[1]}
        self.events = {at: one for at, one in self.events.items() if at in needed or at in own}
        self._offsets = {at: self._offsets[at] for at in self.events}
        return CheckedPart(
            size=self._size,
            sha256=self._sha256.hexdigest(),
            head=self.head,
            breaks=self._breaks,
            offsets=list(self._offsets.values()),
        )

    def read_on(self) -> list[tuple[str, Event]]:
        """The events that were appended since the last call. A torn last line is left out."""
        heads, found = sorted(filter(None, map(_stored_head, HEADS))), []
        with suppress(FileNotFoundError), open(paths.JOURNAL, "rb") as file:
            file.seek(self._size)
            for line in file:
                if not line.endswith(b"\n"):
                    break
                if entry := self._take(line[:-1]):
                    found.append(entry)
                    self._offsets[entry[0]] = self._size
                self._count_as_stored(line)
        for head in [one for one in heads if one[1] not in self.events and one != self.head][-1:]:
            # New lines follow the lost one, so that every later reader sees the gap too.
            self._has_lost_its_end = True
            self._note_break(head[0] + 1, head[1])
            self.head = max(head[0], self.head[0]), head[1]
        if not self._unwritten:
            self.stored_head = self.head
        return found

    def _count_as_stored(self, line: bytes) -> None:
        self._size += len(line)
        self._sha256.update(line)

    def is_as_stored(self) -> bool:
        """Whether reading on from here gives the same as reading the file again from its start."""
        with suppress(FileNotFoundError), open(paths.JOURNAL, "rb") as file:
            is_start = _hash_of_start(file, self._size).digest() == self._sha256.digest()
            return is_start and not (self._unwritten or self._breaks)
        return False

    def _take(self, line: bytes) -> tuple[str, Event] | None:
        digest = hashlib.sha256(line).hexdigest()
        try:
            event = EVENT.validate_json(line)
        except ValidationError:
            self.head = self.head[0] + 1, digest
            self._breaks.append(
                f"{paths.JOURNAL}, line {self.head[0]}: it is damaged, or from a newer evenslice."
            )
            return None
        self._note_break(event.line, event.previous)
        self.head, self.events[digest] = (max(event.line, self.head[0]), digest), event
        if event.event == "faults accepted":
            self.accepted_faults += event.faults
        elif event.event == "signed" and not self.signed_since:
            self.signed_since = event.time
            self.accepted_faults = [f for f in self.accepted_faults if not f.endswith(_UNSIGNED)]
        return digest, event

    def _note_break(self, line: int, previous: str) -> None:
        if previous != self.head[1]:
            self._breaks.append(
                f"{paths.JOURNAL}, line {line - 1}: it was changed, removed or moved."
            )

    def add(self, event: Event) -> tuple[str, Event]:
        """The new line stays in memory until `write` is called."""
        place = {"line": self.head[0] + 1, "previous": self.head[1], "time": event.time or now()}
        self._unwritten.append(event.model_copy(update=place).model_dump_json().encode())
        entry = self._take(self._unwritten[-1])
        assert entry
        return entry

    def write(self) -> None:
        """Appends the new lines. The caller must hold the lock, and have read to the end."""
        if not self._unwritten:
            return
        with suppress(EvensliceError):  # `faults` reports a key that cannot be used
            key = Key.configured()
            # Signing a journal that someone else has written to would make their lines ours.
            if key and not self.unaccepted([*self._breaks, *self._unsigned(key)]):
                self.add(Signed(signature=key.sign(self.head[1])))
        lines, self._unwritten = self._unwritten, []
        with open(paths.JOURNAL, "ab") as file:
            # Only a torn line is cut off, so that the file can be made append-only.
            if file.tell() > self._size:
                os.truncate(paths.JOURNAL, self._size)
            file.write(b"\n".join([*lines, b""]))
            file.flush()
            os.fsync(file.fileno())
        for line in lines:
            self._offsets[hashlib.sha256(line).hexdigest()] = self._size
            self._count_as_stored(line + b"\n")
        self.stored_head = self.head
        for path in HEADS:
            files.write_bytes(path, "{} {}\n".format(*self.head).encode())

    def faults(self) -> list[str]:
        try:
            return [*self._breaks, *(self._unsigned(key) if (key := Key.configured()) else [])]
        except EvensliceError as error:
            return [*self._breaks, str(error)]

    def would_break_signature(self) -> bool:
        """Whether the journal is signed, and a line that is written now would not be."""
        return bool(self.signed_since) and (
            not os.getenv(VARIABLE) or bool(self.unaccepted(self.faults()))
        )

    def has_lapsed(self) -> bool:
        """Whether the journal is meant to be signed, but ends in lines that lack a signature."""
        is_meant, last = self.signed_since or os.getenv(VARIABLE), self._last_needing_a_signature()
        return bool(is_meant and last and not isinstance(self.events[last], Signed))

    def _last_needing_a_signature(self) -> str | None:
        """The hash of the last line that `forget --later` could not have written without a key."""
        for digest, event in reversed(self.events.items()):
            if not isinstance(event, Requested | Declared):
                return digest
        return None

    def unaccepted(self, faults: Iterable[str]) -> list[str]:
        accepted = set(self.accepted_faults)
        return [fault for fault in dict.fromkeys(faults) if fault not in accepted]

    def _unsigned(self, key: Key) -> list[str]:
        """The fault, if lines other than requests follow this key's last signature.

        Requests may, since `forget --later` needs no key.
        """
        first = None
        for event in islice(reversed(self.events.values()), len(self._unwritten), None):
            if isinstance(event, Signed) and key.has_signed(event.previous, event.signature):
                break
            if not isinstance(event, Requested | Declared):
                first = first or event.line
        return [f"{paths.JOURNAL}, line {first}: {_UNSIGNED}"] if first else []


def _hash_of_start(file: BinaryIO, size: int) -> "hashlib._Hash":
    found = hashlib.sha256()
    while size > 0 and (chunk := file.read(min(size, 2**18))):
        found.update(chunk)
        size -= len(chunk)
    return found


def _stored_head(path: str) -> tuple[int, str] | None:
    with suppress(OSError, ValueError):
        line, digest = Path(path).read_text().split()
        return int(line), digest
    return None
