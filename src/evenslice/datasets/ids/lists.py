"""Deletion lists: text files with one id a line."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from evenslice.config.dataset import IMAGE_SUFFIXES
from evenslice.datasets.formats.names import caseless, tidy
from evenslice.datasets.ids.normal import BARE_UUID, NORMAL_UUID, normal_id
from evenslice.errors import EvensliceError
from evenslice.store import files

_QUOTED = re.compile(r'"((?:[^"]|"")*)"')
_FILLERS = re.compile(r'[\s_"-]')
_DELIMITER = re.compile(r"[,;\t|]")
# The usual kinds of id, which `tidy_ids` leaves as they are: too short for a UUID and without the
# marks of a float, or a normal UUID, or an e-mail address.
_TIDY_ID = rf"[\w-]{{1,31}}+|{NORMAL_UUID}|{BARE_UUID}|[\w.+-]+@[\w.-]+"
_TIDY_LINES = re.compile(rf"(?:(?:{_TIDY_ID})\n)*+", re.ASCII)


def read_ids(path: str | Path, column: str | None = None) -> list[str]:
    """Read a deletion list. A missing file is empty, and a line like `column` is a heading."""
    return list(_ids_in(path, Path(path).read_bytes(), column)) if Path(path).exists() else []


@lru_cache(8)
def _ids_in(path: str | Path, content: bytes, column: str | None) -> list[str]:
    lines, ids = _lines_and_ids(path, content)
    if is_table(lines, column):
        raise EvensliceError(
            f"{path} looks like a table, but a deletion list has one id a line. Keep only the ids, "
            "or move the file away and give it to `evenslice forget --from`. If its lines really "
            'are ids, put each in "quotes".'
        )
    return _unlike_heading(ids, column)


@lru_cache(8)
def _lines_and_ids(path: str | Path, content: bytes) -> tuple[list[str], list[str]]:
    lines = lines_of(path, content)
    if _TIDY_LINES.fullmatch("\n".join(lines) + "\n"):  # a long list is checked in one pass
        return lines, list(dict.fromkeys(lines))
    return lines, tidy_ids(map(unquoted, lines))


def tidy_ids(ids: Iterable[str]) -> list[str]:
    """Return the ids in their normal spelling, each once."""
    return list(dict.fromkeys(normal_id(entry) for entry in map(tidy, ids) if entry))


def add_ids(path: str | Path, ids: list[str]) -> None:
    """Append the ids that the list lacks. What it already has stays as it was written."""
    ids = tidy_ids(ids)
    new = set(ids).difference(read_ids(path))
    added = "".join(f"{_quoted(entry)}\n" for entry in ids if entry in new)
    written = Path(path).read_bytes() if Path(path).exists() else b""
    if written[-1:] not in b"\r\n":
        written += b"\n"
    # Resolved, so that a list which is a link to a shared file stays one.
    files.write_bytes(Path(path).resolve(), written + added.encode())


def lines_of(path: str | Path, content: bytes | bytearray) -> list[str]:
    try:
        text = content.decode().replace("\N{BYTE ORDER MARK}", "")
        if "\0" in text:
            raise UnicodeError
    except UnicodeError:
        raise EvensliceError(
            f"{path} is not UTF-8 text. Save it as UTF-8, one id a line."
        ) from None
    return list(filter(None, map(str.strip, text.replace("\r", "\n").split("\n"))))


def is_table(lines: list[str], column: str | None) -> bool:
    """Whether the lines are rows of several cells, and not single ids.

    A delimiter alone does not show that. An id may hold one too: in quotes, in an image's path, or
    as in "Smith, John".
    """
    if not _DELIMITER.search("".join(lines)):
        return False
    delimited_lines = [
        line
        for line in filter(_DELIMITER.search, lines)
        if not _QUOTED.fullmatch(line) and Path(line).suffix.lower() not in IMAGE_SUFFIXES
    ]
    for line in delimited_lines:
        is_heading = column and bare_name(column) in map(bare_name, _DELIMITER.split(line))
        if is_heading or "\t" in line or re.match(r'".*" *[,;|]', line):
            return True
    # A header: a line without digits above one with digits, and both with the same delimiters.
    has_digits = [any(map(str.isdigit, line)) for line in lines[:2]]
    if (
        has_digits == [False, True]
        and lines[:2] == delimited_lines[:2]
        and _delimiters_in(lines[0]) == _delimiters_in(lines[1])
    ):
        return True
    shapes = Counter(
        _delimiters_in(line) for line in delimited_lines if re.search(r"[,;](?! \D)", line)
    )
    return max(shapes.values(), default=0) > max(1, len(lines) / 2)


def _delimiters_in(line: str) -> str:
    return "".join(_DELIMITER.findall(line))


def bare_name(name: str) -> str:
    """Reduce a heading to what matters, so that "Member ID" matches member_id."""
    return _FILLERS.sub("", caseless(name))


def without_heading(cells: Iterable[str], column: str | None) -> list[str]:
    return _unlike_heading(tidy_ids(cells), column)


def _unlike_heading(ids: list[str], column: str | None) -> list[str]:
    heading = bare_name(column or "")
    if not heading or heading not in bare_name("\0".join(ids)):  # one pass for a long list
        return ids
    return [entry for entry in ids if bare_name(entry) != heading]


def unquoted(line: str) -> str:
    return quoted[1].replace('""', '"') if (quoted := _QUOTED.fullmatch(line)) else line


def _quoted(entry: str) -> str:
    is_plain = not _DELIMITER.search(entry) and not entry.startswith('"')
    return entry if is_plain else '"{}"'.format(entry.replace('"', '""'))
