"""Rewrites other ways of quoting as the usual one, which doubles a quote inside a quoted field.

Each field is judged by itself, so that no row's value depends on another row.
"""

import re

from evenslice.config.dataset import Dataset
from evenslice.store.locations import Location

# By default, Spark puts a backslash before a quote or a backslash in a quoted field.
_SPARK_NAME = re.compile(r"part-\d+-.+[-.]c\d{3}\.")
_BACKSLASHED = rb'"(?:[^"\\]++|\\["\\])*+"'
_DOUBLED = rb'"(?:[^"]++|"")*+"'

Content = bytes | bytearray


def as_usual(path: Location, content: Content, settings: Dataset, delimiter: str) -> Content:
    inside = rb"[^\r\n%b]" % re.escape(delimiter.encode())
    if not settings.quotes:
        return re.sub(rb'(?<!%b)(?=%b*?")%b++' % ((inside,) * 3), _quoted, content)
    if _SPARK_NAME.match(path.name) and b"\\" in content:
        field = rb"(?<!%b)(?:(%b)(?!%b)|%b)" % (inside, _BACKSLASHED, inside, _DOUBLED)
        return re.sub(field, _without_backslashes, content)
    return content


def _quoted(field: re.Match[bytes]) -> bytes:
    return b'"%b"' % field[0].replace(b'"', b'""')


def _without_backslashes(field: re.Match[bytes]) -> bytes:
    runs = (run.replace(b'\\"', b'""') for run in field[0].split(b"\\\\"))
    return b"\\".join(runs) if field[1] else field[0]
