"""Hashes: the names of artifacts and the seeds of random streams."""

import hashlib
import json
from pathlib import Path
from typing import Any

KEY_LENGTH = 24


def canonical(value: object) -> str:
    """Write a value as JSON, in the one way that equal values share."""
    return json.dumps(value, sort_keys=True, separators=(",", ":"))


def key_of(*parts: object) -> str:
    return hashlib.sha256(canonical(parts).encode()).hexdigest()[:KEY_LENGTH]


def seed_of(*parts: object) -> int:
    return int(key_of(*parts)[:15], 16)


def file_digest(path: str | Path, algorithm: Any = "sha256") -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()


def digest_of_arrays(*hashes: Any) -> str:
    """Return a single key for several numpy arrays of 64-bit hashes."""
    digest = hashlib.sha256()
    for array in hashes:
        digest.update(array.astype("<u8", order="C", copy=False).data)
    return digest.hexdigest()[:KEY_LENGTH]
