"""Atomic, versioned files."""

import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from evenslice.errors import EvensliceError

FORMAT_VERSION = 1
PARTIAL = ".partial"


@contextmanager
def atomic(path: str | Path) -> Iterator[Path]:
    """Yield a temporary name, and give it the real one once its bytes are on the disk."""
    target = Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{uuid.uuid4().hex}{PARTIAL}")
    try:
        yield partial
        with open(partial, "rb") as file:
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def write_bytes(path: str | Path, content: bytes) -> None:
    with atomic(path) as partial:
        partial.write_bytes(content)


def copy(source: str | Path, target: str | Path) -> None:
    with atomic(target) as partial:
        shutil.copyfile(source, partial)


def remove(path: str | Path) -> None:
    if Path(path).is_dir():
        shutil.rmtree(path)
    else:
        Path(path).unlink(missing_ok=True)


def versioned(content: dict[str, Any]) -> dict[str, Any]:
    return {**content, "format_version": FORMAT_VERSION}


def check_version(content: dict[str, Any], path: str | Path) -> dict[str, Any]:
    if content.get("format_version", 0) > FORMAT_VERSION:
        raise EvensliceError(f"{path} was written by a newer evenslice. Upgrade to open it.")
    return content


def write_json(path: str | Path, content: dict[str, Any], indent: int | None = 1) -> None:
    write_bytes(path, json.dumps(versioned(content), indent=indent).encode() + b"\n")


def read_json(path: str | Path) -> dict[str, Any]:
    try:
        return check_version(json.loads(Path(path).read_bytes()), path)
    except ValueError as error:
        raise EvensliceError(f"{path} is damaged ({error}). Restore it from a backup.") from None
