"""Hashes: the names of artifacts and the seeds of random streams."""

import hashlib
import json
from pathlib import Path

KEY_LENGTH = 24


def canonical(value: object) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"))


def key_of(*parts: object) -> str:
    return hashlib.sha256(canonical(parts).encode()).hexdigest()[:KEY_LENGTH]


def seed_of(*parts: object) -> int:
    return int(key_of(*parts)[:15], 16)


def file_digest(path: str | Path, algorithm: str = "sha256") -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()
