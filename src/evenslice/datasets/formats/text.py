"""From a file of text, packed or not, to UTF-8."""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from evenslice.config.base import MOST_LINE_LENGTH
from evenslice.datasets import progress
from evenslice.datasets.problems import BadLine, Misread
from evenslice.errors import EvensliceError, listing
from evenslice.store.locations import Location, locate

BLOCK_LENGTH = 1 << 16
REPORTED_EVERY = 4 << 20
_DAMAGE = EOFError, OSError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile
_UNPACKERS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
}


def read_utf8(name: Path | Location, encoding: str, opened: IO[bytes] | None = None) -> bytearray:
    content = bytearray()
    for _ in append_utf8(content, locate(name), encoding, opened):
        pass
    return content


def append_utf8(
    content: bytearray, path: Location, encoding: str, opened: IO[bytes] | None
) -> Iterator[None]:
    """Append the file's text to `content`, and yield after every few whole lines.

    The caller can then take those lines out. Byte order marks are dropped everywhere, because
    exports that were joined have them in the middle too.
    """
    try:
        with (
            opened or path.open() as file,
            io.TextIOWrapper(_unpacked(path, file), encoding, newline="") as text,
        ):
            while block := text.read(BLOCK_LENGTH):
                unfinished_length = len(block) - 1 - max(block.rfind("\n"), block.rfind("\r"))
                rest = text.readline(MOST_LINE_LENGTH + 1 - unfinished_length)
                start = len(content)
                content += (block + rest).replace("\N{BYTE ORDER MARK}", "").encode()
                _refuse_nul(path, content, start)
                if unfinished_length + len(rest) > MOST_LINE_LENGTH:
                    raise BadLine(
                        path,
                        line_at(content, len(content) - 1),
                        "the limit for a line "
                        f"is {MOST_LINE_LENGTH:,} characters. Check that the file is a table.",
                    )
                if len(content) // REPORTED_EVERY > start // REPORTED_EVERY:
                    progress.report(f"Reading {path.name}", file.tell() / path.size)
                yield
    except UnicodeError:
        usual = (
            'Excel on Windows saves CSV as cp1252, and "Unicode text" as utf-16. If it is an '
            "Excel or a packed file, end its name in .xlsx, .gz or .zip."
        )
        raise Misread(
            f"{path} is not {encoding} text.",
            f"Set encoding (init --encoding): {usual}",
            f"Give its encoding (predict --encoding): {usual}",
        ) from None
    except PermissionError:
        raise
    except _DAMAGE as why:
        raise EvensliceError(
            f"{path} is damaged, cut short, or not packed as its name says ({why}). "
            "Copy it again, or unpack it."
        ) from None
    progress.report(f"Reading {path.name}", 1)


def unpacked_start(path: Location, start: bytes) -> str:
    """Return as much of the text as can be unpacked from these first bytes of a file."""
    with suppress(*_DAMAGE, EvensliceError):
        return str(_unpacked(path, io.BytesIO(start)).read1(BLOCK_LENGTH), "utf-8-sig", "replace")
    return ""


def line_at(content: bytes | bytearray, position: int) -> int:
    feeds, returns, both = (content.count(end, 0, position) for end in (b"\n", b"\r", b"\r\n"))
    return 1 + feeds + returns - both


def _refuse_nul(path: Location, content: bytearray, start: int) -> None:
    """A few NUL characters mean damage. Many mean UTF-16, or a file that is not text."""
    if (first := content.find(0, start)) < 0:
        return
    if 20 * content.count(0) > len(content):
        raise UnicodeError
    line = line_at(content, first)
    raise BadLine(path, line, "it holds a NUL character. Remove that.")


def _unpacked(path: Location, file: IO[bytes]) -> Any:
    if path.suffix != ".zip":
        return _UNPACKERS[path.suffix](file) if path.suffix in _UNPACKERS else file
    archive = zipfile.ZipFile(file)
    names = [n for n in archive.namelist() if n[-1:] != "/" and not Path(n).name.startswith(".")]
    if len(names) != 1:
        held = f"{len(names):,} files, {listing(names)}" if names else "no file"
        raise EvensliceError(f"{path} holds {held}. Unpack it, and name one table or folder.")
    return archive.open(names[0])
