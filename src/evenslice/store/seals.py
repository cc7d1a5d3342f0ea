"""A checkpoint's seal: its size, hash and hardware, written beside it to reveal damage."""

import os
from typing import Any

from evenslice.errors import EvensliceError
from evenslice.store.files import atomic, read_json, write_json
from evenslice.store.keys import file_digest
from evenslice.store.paths import companion


def write_sealed(path: str, content: bytes, **facts: Any) -> None:
    with atomic(path) as partial:
        partial.write_bytes(content)
        seal = {"size": len(content), "sha256": file_digest(partial), **facts}
        write_json(companion(path, "json"), seal)


def read_seal(path: str) -> dict[str, Any]:
    return read_json(companion(path, "json"))


def has_sealed_size(path: str) -> bool:
    try:
        return bool(read_seal(path)["size"] == os.path.getsize(path))
    except (FileNotFoundError, EvensliceError):
        return False


def is_intact(path: str) -> bool:
    return has_sealed_size(path) and read_seal(path)["sha256"] == file_digest(path)
