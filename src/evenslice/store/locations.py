"""A user's file or folder, on a disk or in a bucket. Readers treat both alike.

Buckets are reached through Arrow, which finds each cloud's credentials and endpoint by itself.
"""

import io
import os
import posixpath
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

from evenslice.errors import EvensliceError
from evenslice.store import files
from evenslice.store.keys import file_digest, key_of

if TYPE_CHECKING:
    from pyarrow import NativeFile
    from pyarrow.fs import FileInfo, FileSystem

_URL = re.compile(r"[A-Za-z][A-Za-z0-9+]+://")
_BUCKET = re.compile(r"((?:(?:s3|gs)://[\w.-]+|abfss?://[\w-]+@[\w.-]+))(?:/([^?]*))?")
_REMEDY = "Check the URL, and the cloud's credentials and endpoint in the environment."


class Status(NamedTuple):
    """While this stays the same, a file is taken to be unchanged. Times are in nanoseconds."""

    size: int
    written: int
    changed: int


def is_url(name: str) -> bool:
    return bool(_URL.match(name))


def locate(name: "str | Path | Location") -> "Location":
    if isinstance(name, Location):
        return name
    if not is_url(str(name)):
        return OnDisk(Path(name))
    # The message does not quote the URL, which may hold a secret.
    if not (found := _BUCKET.fullmatch(str(name))):
        raise EvensliceError(
            "A URL must be like s3://bucket/path, gs://bucket/path or "
            "abfs://container@account.dfs.core.windows.net/path. It takes no credentials and no "
            "options: put those in the cloud's environment variables."
        )
    return InBucket(found[1], (found[2] or "").strip("/"))


class Location(ABC):
    """A file or a folder. `str` gives its path or URL as a user would write it."""

    @property
    def name(self) -> str:
        return posixpath.basename(str(self))

    @property
    def suffix(self) -> str:
        """The last suffix of its name, in lower case."""
        return PurePosixPath(self.name).suffix.lower()

    @property
    def size(self) -> int:
        return status.size if (status := self.status()) else 0

    def missing(self) -> EvensliceError:
        return EvensliceError(f"{self} does not exist. {self._where_to_look}")

    _where_to_look: str

    @abstractmethod
    def __truediv__(self, relative: str) -> "Location": ...

    @abstractmethod
    def absolute(self) -> "Location":
        """Return the absolute location, with links resolved."""

    @abstractmethod
    def parents(self) -> list["Location"]:
        """The folders that it lies in, the nearest first."""

    @abstractmethod
    def status(self) -> Status | None:
        """Return its size and times, or None if it is not a file."""

    @abstractmethod
    def is_folder(self) -> bool: ...

    @abstractmethod
    def names(self) -> list[str]:
        """List a folder's entries. The list is empty if it is no folder or is not readable."""

    @abstractmethod
    def walk(self, enters: Callable[[str], bool]) -> dict[str, "Location"]:
        """Find all files under it, by relative path. `enters` tests the name of each subfolder."""

    @abstractmethod
    def digest(self) -> str:
        """Return a hash that changes whenever the file's bytes do."""

    @abstractmethod
    def open(self) -> BinaryIO:
        """Open the file to read all of it."""

    @abstractmethod
    def open_for_ranges(self) -> "AbstractContextManager[NativeFile]":
        """Open the file to read parts of it, without downloading the rest."""

    @abstractmethod
    def write(self, content: bytes) -> None:
        """Write the file so that it appears whole or not at all."""


@dataclass
class OnDisk(Location):
    path: Path
    _where_to_look = "Paths are relative to the working folder."

    def __str__(self) -> str:
        return str(self.path)

    def __truediv__(self, relative: str) -> Location:
        return OnDisk(self.path / relative)

    def absolute(self) -> "OnDisk":
        return OnDisk(Path(os.path.realpath(self.path)))

    def parents(self) -> list[Location]:
        return [OnDisk(parent) for parent in self.absolute().path.parents]

    def status(self) -> Status | None:
        if not self.path.is_file():
            return None
        found = self.path.stat()
        return Status(found.st_size, found.st_mtime_ns, found.st_ctime_ns)

    def is_folder(self) -> bool:
        return self.path.is_dir()

    def names(self) -> list[str]:
        with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
            return os.listdir(self.path)
        return []

    def walk(self, enters: Callable[[str], bool]) -> dict[str, Location]:
        def refuse(error: OSError) -> None:
            raise error

        found: dict[str, Location] = {}
        entered: dict[str, str] = {}
        for parent, folders, names in os.walk(self.path, onerror=refuse, followlinks=True):
            if (first := entered.setdefault(os.path.realpath(parent), parent)) != parent:
                raise EvensliceError(
                    f"{first} and {parent} are one folder, so its files would be read twice. "
                    "Remove the link, or start its name with _."
                )
            folders[:] = sorted(filter(enters, folders))
            inside = Path(parent).relative_to(self.path)
            found |= {str(inside / name): OnDisk(Path(parent, name)) for name in names}
        return found

    def digest(self) -> str:
        from xxhash import xxh3_128  # imported late: a served model is loaded without it

        return file_digest(self.path, xxh3_128)

    def open(self) -> BinaryIO:
        return self.path.open("rb")

    def open_for_ranges(self) -> "AbstractContextManager[NativeFile]":
        from pyarrow import OSFile

        return OSFile(os.fsencode(self.path))

    def write(self, content: bytes) -> None:
        files.write_bytes(self.path, content)


@dataclass
class InBucket(Location):
    # Such as s3://lake.
    bucket: str
    key: str
    # Its size and time from a listing of its folder, which saves a request.
    listed: "FileInfo | None" = field(default=None, compare=False)
    _where_to_look = "Check the URL, whose letter case counts."

    def __str__(self) -> str:
        return f"{self.bucket}/{self.key}" if self.key else self.bucket

    def __truediv__(self, relative: str) -> Location:
        return InBucket(self.bucket, posixpath.normpath(posixpath.join(self.key, relative)))

    def absolute(self) -> Location:
        return self

    def parents(self) -> list[Location]:
        above = PurePosixPath(self.key).parents
        return [InBucket(self.bucket, "/".join(parent.parts)) for parent in above]

    def status(self) -> Status | None:
        if not self._info.is_file:
            return None
        return Status(self._info.size, self._info.mtime_ns, self._info.mtime_ns)

    def is_folder(self) -> bool:
        return bool(self._info.type.name == "Directory")

    def names(self) -> list[str]:
        from pyarrow.fs import FileSelector

        with self._connected() as (cloud, path):
            try:
                listed = cloud.get_file_info(FileSelector(path, allow_not_found=True))
            except OSError as error:
                # A policy often allows only the table's own prefix.
                if re.search("ACCESS_DENIED|PERMISSION_DENIED|Authorization.*Mismatch", str(error)):
                    return []
                raise
        return [info.base_name for info in listed]

    def walk(self, enters: Callable[[str], bool]) -> dict[str, Location]:
        from pyarrow.fs import FileSelector

        with self._connected() as (cloud, path):
            listed = cloud.get_file_info(FileSelector(path, recursive=True))
        found = {info.path[len(path) + 1 :]: info for info in listed if info.is_file}
        return {
            relative: InBucket(self.bucket, posixpath.join(self.key, relative), info)
            for relative, info in found.items()
            if all(map(enters, relative.split("/")[:-1]))
        }

    def digest(self) -> str:
        """Hash the cloud's ETag, so that nothing is downloaded."""
        with self.open_for_ranges() as file:
            facts = {name.lower(): value for name, value in file.metadata().items()}
            return key_of(file.size(), facts["etag"].decode())

    def open(self) -> BinaryIO:
        """Download the file into memory, so that no copy of it is left on the disk."""
        with self.open_for_ranges() as file:
            return io.BytesIO(file.read())

    @contextmanager
    def open_for_ranges(self) -> Iterator["NativeFile"]:
        with self._connected() as (cloud, path), cloud.open_input_file(path) as file:
            yield file

    def write(self, content: bytes) -> None:
        with (
            self._connected("written") as (cloud, path),
            cloud.open_output_stream(path, None) as file,
        ):
            file.write(content)

    @cached_property
    def _info(self) -> "FileInfo":
        if self.listed:
            return self.listed
        with self._connected() as (cloud, path):
            return cloud.get_file_info(path)

    @contextmanager
    def _connected(self, done: str = "read") -> Iterator[tuple["FileSystem", str]]:
        """Yield the cloud's file system and the path in it. A failure becomes a readable error."""
        try:
            cloud, root = _connect(self.bucket, os.getpid())
            yield cloud, f"{root}/{self.key}" if self.key else root
        except OSError as error:
            why = " ".join(str(error).split())[:400].rstrip(".")
            raise EvensliceError(f"{self} cannot be {done} ({why}). {_REMEDY}") from None


@cache
def _connect(bucket: str, process: int) -> tuple["FileSystem", str]:
    """Connect once in each process, because a forked job must not share its parent's sockets."""
    from pyarrow.fs import FileSystem

    cloud, root = FileSystem.from_uri(bucket)
    return cloud, root.rstrip("/")
