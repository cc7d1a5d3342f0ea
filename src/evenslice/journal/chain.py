"""The journal's file: append-only and synced, with each line carrying the hash of the one before.

A fault in it is reported, and never stops anything.
"""

import hashlib
import os
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from pydantic import ValidationError

from evenslice.errors import EvensliceError
from evenslice.journal.events import EVENT, Declared, Event, Requested, Signed
from evenslice.journal.signing import VARIABLE, Key
from evenslice.store import files, paths

# The number and hash of the last line, which no later line vouches for. The second copy shows if
# all of receipts/ goes back to a backup.
HEADS = f"{paths.RECEIPTS}/head.txt", f"{paths.RUN}/journal-head.txt"
_UNSIGNED = "it is not signed with this key."


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


class Chain:
    def __init__(self) -> None:
        # By hash, in the file's order.
        self.events: dict[str, Event] = {}
        self.head = 0, ""
        # Without the lines that are only in memory.
        self.stored_head = self.head
        self.accepted_faults: list[str] = []
        self.signed_since: str | None = None
        self._breaks: list[str] = []
        self._content = bytearray()
        self._unwritten: list[bytes] = []

    def read_on(self) -> list[tuple[str, Event]]:
        """The events that were appended since the last call. A torn last line is a crash."""
        heads, content = sorted(filter(None, map(_stored_head, HEADS))), b""
        with suppress(FileNotFoundError), open(paths.JOURNAL, "rb") as file:
            file.seek(len(self._content))
            content = file.read()
        self._content += content[: content.rfind(b"\n") + 1]
        found = [entry for line in content.split(b"\n")[:-1] if (entry := self._take(line))]
        for head in [one for one in heads if one[1] not in self.events and one != self.head][-1:]:
            # Going on from the lost head keeps the gap in sight.
            self._note_break(head[0] + 1, head[1])
            self.head = max(head[0], self.head[0]), head[1]
        if not self._unwritten:
            self.stored_head = self.head
        return found

    def is_as_stored(self) -> bool:
        """Whether reading on gives what reading afresh would."""
        with suppress(FileNotFoundError), open(paths.JOURNAL, "rb") as file:
            is_start = file.read(len(self._content)) == self._content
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
        """In memory, until `write`."""
        place = {"line": self.head[0] + 1, "previous": self.head[1], "time": event.time or now()}
        self._unwritten.append(event.model_copy(update=place).model_dump_json().encode())
        entry = self._take(self._unwritten[-1])
        assert entry
        return entry

    def write(self) -> None:
        """Call with the journal locked, and read to its end."""
        if not self._unwritten:
            return
        with suppress(EvensliceError):  # `faults` reports a key that cannot be used
            key = Key.configured()
            # Signing a journal that someone else has written to would make their lines ours.
            if key and not self.unaccepted([*self._breaks, *self._unsigned(key)]):
                self.add(Signed(signature=key.sign(self.head[1])))
        content, self._unwritten = b"\n".join([*self._unwritten, b""]), []
        with open(paths.JOURNAL, "ab") as file:
            # Only a torn line is cut off, so that the file can be made append-only.
            if file.tell() > len(self._content):
                os.truncate(paths.JOURNAL, len(self._content))
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        self._content += content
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
        """Whether a journal that is meant to be signed ends in work that is not."""
        rest = (
            e for e in reversed(self.events.values()) if not isinstance(e, Requested | Declared)
        )
        is_meant = self.signed_since or os.getenv(VARIABLE)
        return bool(is_meant and (last := next(rest, None)) and not isinstance(last, Signed))

    def unaccepted(self, faults: Iterable[str]) -> list[str]:
        accepted = set(self.accepted_faults)
        return [fault for fault in dict.fromkeys(faults) if fault not in accepted]

    def _unsigned(self, key: Key) -> list[str]:
        """Requests alone may follow the last signature, since `--later` needs no key."""
        first = None
        for event in list(reversed(self.events.values()))[len(self._unwritten) :]:
            if isinstance(event, Signed) and key.has_signed(event.previous, event.signature):
                break
            if not isinstance(event, Requested | Declared):
                first = first or event.line
        return [f"{paths.JOURNAL}, line {first}: {_UNSIGNED}"] if first else []


def _stored_head(path: str) -> tuple[int, str] | None:
    with suppress(OSError, ValueError):
        line, digest = Path(path).read_text().split()
        return int(line), digest
    return None
