"""A checksum file lists the files that a job wrote, with their checksums. It reveals damage."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field, fields
from functools import cache
from typing import Self

from evenslice.store import files, paths
from evenslice.store.keys import file_digest

_SUSPENDED = "suspended"


@dataclass
class ChecksumFile:
    path: str
    # By file: its size and its checksum.
    checksums: dict[str, tuple[int, str]]
    # For files that are not named by a key: theirs, and the artifacts that they are made from.
    key: str | None = None
    made_from: list[str] = field(default_factory=list)
    # The fields of some kind of `Facts`.
    facts: Mapping[str, object] = field(default_factory=dict)

    @classmethod
    def read(cls, path: str) -> Self | None:
        """None if it is missing or damaged."""
        with suppress(files.DamagedFile), files.reading(path):
            stored = files.read_json(path)
            checksums = {name: (size, sha) for name, (size, sha) in stored["files"].items()}
            return cls(
                path, checksums, stored.get("key"), stored.get("made_from", []), stored["facts"]
            )
        return None

    def write(self) -> None:
        origin = {"key": self.key, "made_from": self.made_from}
        files.write_json(self.path, {"files": self.checksums, "facts": self.facts} | origin, None)

    def damaged(self, thorough: bool = True) -> list[str]:
        """The files that are missing or changed.

        Unless `thorough`, a file of the right size is read only if it is newer than this one.
        """
        written_at, found, was_read = os.stat(self.path).st_mtime_ns, [], False
        for name, (size, digest) in self.checksums.items():
            if not os.path.isfile(name) or (status := os.stat(name)).st_size != size:
                found.append(name)
            elif digest != _SUSPENDED and (thorough or status.st_mtime_ns > written_at):
                was_read |= not thorough
                if _digest(name, status.st_ino, status.st_ctime_ns) != digest:
                    found.append(name)
        if was_read and not found:
            with suppress(OSError):
                os.utime(self.path)  # so that a copied folder is read in full only once
        return found


@dataclass
class Facts:
    """What must stay out of an artifact itself, such as the hardware and the seconds taken."""

    @classmethod
    def of(cls, artifact: str) -> Self:
        stored, names = checksum_file_of(artifact).facts, {one.name for one in fields(cls)}
        with files.reading(paths.checksum_file(artifact)):
            return cls(**{name: stored[name] for name in names & stored.keys()})


@cache
def _digest(path: str, inode: int, changed_at: int) -> str:
    """One command reads an unchanged file only once. Records may take gigabytes."""
    if not path.endswith(".arrow"):
        return file_digest(path)
    from xxhash import xxh3_128  # which `predict` can lack

    return file_digest(path, xxh3_128)


def checksum(path: str) -> tuple[int, str]:
    status = os.stat(path)
    return status.st_size, _digest(path, status.st_ino, status.st_ctime_ns)


def write(artifact: str, companions: Iterable[str] = (), facts: Facts | None = None) -> None:
    """Until it has a checksum file, an artifact counts as the leftover of a killed job."""
    checksums = {name: checksum(name) for name in [artifact, *companions]}
    ChecksumFile(paths.checksum_file(artifact), checksums, facts=asdict(facts or Facts())).write()


def suspend(artifact: str) -> None:
    """Until the next `write`, only its size is checked, so that it can be changed in place."""
    size_only = {artifact: (os.path.getsize(artifact), _SUSPENDED)}
    ChecksumFile(paths.checksum_file(artifact), size_only).write()
    _digest.cache_clear()  # a coarse clock may not show the change


def is_suspended(artifact: str) -> bool:
    return checksum_file_of(artifact).checksums[artifact][1] == _SUSPENDED


def checksum_file_of(artifact: str) -> ChecksumFile:
    if found := ChecksumFile.read(paths.checksum_file(artifact)):
        return found
    raise files.DamagedFile(f"The checksum file of {artifact} is missing or damaged. Run again.")


def sha256_of(artifact: str) -> str:
    return checksum_file_of(artifact).checksums[artifact][1]


def is_intact(artifact: str, thorough: bool = True) -> bool:
    found = ChecksumFile.read(paths.checksum_file(artifact))
    return bool(found and artifact in found.checksums and not found.damaged(thorough))
