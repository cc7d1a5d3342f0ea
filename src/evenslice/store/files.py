"""Atomic, versioned files. A write or a removal is on the disk when it returns."""

import errno
import json
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from evenslice.errors import EvensliceError

FORMAT_VERSION = 3
PARTIAL = ".partial"
PARTS_TO_A_FLUSH = 16

Part = TypeVar("Part")


class DamagedFile(EvensliceError):
    """A file of ours that is missing, or no longer holds what was written."""


@contextmanager
def atomic(path: str | Path) -> Iterator[Path]:
    """Yield a temporary name, and give it the real one once its bytes are on the disk."""
    target = Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{uuid.uuid4().hex}{PARTIAL}")
    try:
        yield partial
        flush(partial)
        if target.exists():  # replacing a file must not make it more readable
            partial.chmod(partial.stat().st_mode & (target.stat().st_mode | 0o700))
        partial.replace(target)
        flush(target.parent)
    finally:
        partial.unlink(missing_ok=True)


def flush(path: str | Path) -> None:
    """A file's bytes, or a folder's names, then survive a power cut."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        # Some network and FUSE file systems cannot sync a folder, and keep its names by themselves.
        if error.errno not in {errno.EINVAL, errno.ENOTSUP} or not os.path.isdir(path):
            raise
    finally:
        os.close(descriptor)


def flushed_meanwhile(parts: Iterable[Part], path: Path) -> Iterator[Part]:
    """Yield the parts of a file. The disk takes those already written while the next are made."""
    with ThreadPoolExecutor(1) as disk:
        flushing = None
        for number, part in enumerate(parts, 1):
            yield part
            if number % PARTS_TO_A_FLUSH == 0:
                if flushing:
                    flushing.result()
                flushing = disk.submit(flush, path)
        if flushing:
            flushing.result()


def write_bytes(path: str | Path, content: bytes) -> None:
    with atomic(path) as partial:
        partial.write_bytes(content)


def copy(source: str | Path, target: str | Path) -> None:
    with atomic(target) as partial:
        shutil.copyfile(source, partial)


def remove(*paths: str | Path) -> None:
    present = [Path(path) for path in paths if os.path.lexists(path)]
    for path in present:
        path.unlink(missing_ok=True)
    for folder in {path.parent for path in present}:
        flush(folder)


def versioned(content: Mapping[str, object]) -> dict[str, object]:
    return {**content, "format_version": FORMAT_VERSION}


def check_version(
    content: dict[str, Any], path: str | Path, newest: int = FORMAT_VERSION
) -> dict[str, Any]:
    if content["format_version"] > newest:
        raise EvensliceError(f"{path} was written by a newer evenslice. Upgrade to open it.")
    return content


@contextmanager
def reading(path: str | Path) -> Iterator[None]:
    """Turn whatever a parser raises on a damaged file of ours into `DamagedFile`."""
    try:
        yield
    except PermissionError:
        raise
    except (OSError, ValueError, LookupError, TypeError, NotImplementedError):
        raise DamagedFile(f"{path} is missing or damaged. Run `evenslice run`.") from None


def json_bytes(content: Mapping[str, object], indent: int | None = 1) -> bytes:
    return json.dumps(versioned(content), indent=indent).encode() + b"\n"


def write_json(path: str | Path, content: Mapping[str, object], indent: int | None = 1) -> None:
    write_bytes(path, json_bytes(content, indent))


def read_json(path: str | Path) -> dict[str, Any]:
    with reading(path):
        return check_version(json.loads(Path(path).read_bytes()), path)
