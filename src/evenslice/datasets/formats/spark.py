"""Spark's CSV, which by default has a backslash before a quote or a backslash in a quoted field."""

import re
from pathlib import Path

_NAME = re.compile(r"part-\d+-.+[-.]c\d{3}\.")
_QUOTED = rb'"(?:[^"\\]++|\\["\\])*+"'


def with_doubled_quotes(
    path: Path, content: bytes | bytearray, delimiter: str
) -> bytes | bytearray:
    """As any other writer has it. A file that Spark was told to write that way stays as it is."""
    if not (_NAME.match(path.name) and b"\\" in content):
        return content
    inside = rb"[^\r\n%b]" % re.escape(delimiter.encode())
    if not re.fullmatch(rb'(?:[^"]++|(?<!%b)%b(?!%b))*+' % (inside, _QUOTED, inside), content):
        return content
    return re.sub(_QUOTED, _rewritten, content)


def _rewritten(field: re.Match[bytes]) -> bytes:
    return b"\\".join(run.replace(b'\\"', b'""') for run in field[0].split(b"\\\\"))
