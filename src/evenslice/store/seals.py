"""A seal lists the files that a job wrote, with their checksums. It reveals damage."""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Self

from xxhash import xxh3_128

from evenslice.store import files, paths
from evenslice.store.keys import file_digest


@dataclass
class Seal:
    path: str
    # By file: its size and its checksum.
    checksums: dict[str, tuple[int, str]]
    # What must stay out of the files themselves, such as the hardware and the seconds taken.
    facts: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def read(cls, path: str) -> Self | None:
        """None if it is missing or damaged."""
        with suppress(files.DamagedFile), files.reading(path):
            stored = files.read_json(path)
            checksums = {name: (size, sha) for name, (size, sha) in stored["files"].items()}
            return cls(path, checksums, stored["facts"])
        return None

    def write(self) -> None:
        files.write_json(self.path, {"files": self.checksums, "facts": self.facts}, indent=None)

    def damaged(self, thorough: bool = True) -> list[str]:
        """The files that are missing or changed.

        Unless `thorough`, a file of the right size is read only if it is newer than the seal.
        """
        sealed_at, found, was_read = os.stat(self.path).st_mtime_ns, [], False
        for name, (size, digest) in self.checksums.items():
            if not os.path.isfile(name) or (status := os.stat(name)).st_size != size:
                found.append(name)
            elif thorough or status.st_mtime_ns > sealed_at:
                was_read |= not thorough
                found += [name] * (_digest(name, status.st_ino, status.st_ctime_ns) != digest)
        if was_read and not found:
            with suppress(OSError):
                os.utime(self.path)  # so that a copied folder is read in full only once
        return found


@cache
def _digest(path: str, inode: int, changed_at: int) -> str:
    """One command reads an unchanged file only once. Records may take gigabytes."""
    return file_digest(path, xxh3_128 if path.endswith(".arrow") else "sha256")


def checksum(path: str) -> tuple[int, str]:
    status = os.stat(path)
    return status.st_size, _digest(path, status.st_ino, status.st_ctime_ns)


def seal(artifact: str, companions: Iterable[str] = (), **facts: Any) -> None:
    """Until it is sealed, an artifact counts as the leftover of a killed job."""
    checksums = {name: checksum(name) for name in [artifact, *companions]}
    Seal(paths.seal(artifact), checksums, facts).write()


def seal_of(artifact: str) -> Seal:
    if found := Seal.read(paths.seal(artifact)):
        return found
    raise files.DamagedFile(f"The seal of {artifact} is missing or damaged. Run again.")


def hardware_behind(checkpoint: str) -> dict[str, str]:
    """What trained this checkpoint and each one that it came from. Empty without a seal."""
    return found.facts.get("lineage", {}) if (found := Seal.read(paths.seal(checkpoint))) else {}


def sha256_of(artifact: str) -> str:
    return seal_of(artifact).checksums[artifact][1]


def is_intact(artifact: str, thorough: bool = True) -> bool:
    found = Seal.read(paths.seal(artifact))
    return bool(found and artifact in found.checksums and not found.damaged(thorough))
