"""The journal's index, which spares a command from reading the lines of completed requests.

It is derived from the journal and may be lost. It is used only while the journal still begins with
the very bytes that it was made from. A process that has the signing key also wants its own
signature on it, or whoever can write to the folder could hide a forged line behind it.

The file's first line is a checksum and that signature, the second is an `Index` as JSON, and the
packed blocks follow.
"""

import hashlib
import os
from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, NonNegativeInt

from evenslice.errors import EvensliceError
from evenslice.journal.chain import CheckedPart
from evenslice.journal.requests import Block
from evenslice.journal.signing import Key
from evenslice.store import files, paths

FILE = f"{paths.RECEIPTS}/.index"
# The index is written again once this many more requests are completed.
REQUESTS_BETWEEN_WRITES = 500


class Index(BaseModel):
    format_version: Literal[1] = 1
    journal: CheckedPart
    blocks: list[Block]
    # By hash: the lines of the requests that `served` and `verified` lines refer to.
    request_lines: dict[str, int]
    packed_sizes: list[NonNegativeInt] = []


def read() -> Index | None:
    """None if it is missing, damaged, of another format, or not signed with the configured key."""
    with suppress(OSError, ValueError, EvensliceError), Path(FILE).open("rb") as file:
        checksum, signature = file.readline().decode().split()
        summary = file.readline()
        index, found = Index.model_validate_json(summary), hashlib.sha256(summary)
        if sum(index.packed_sizes) != os.fstat(file.fileno()).st_size - file.tell():
            return None
        for block, size in zip(index.blocks, index.packed_sizes, strict=True):
            block.packed = file.read(size)
            found.update(block.packed)
        key = Key.configured()
        is_trusted = not key or key.has_signed(_statement(checksum), signature)
        if found.hexdigest() == checksum and is_trusted:
            return index
    return None


def write(index: Index) -> None:
    index.packed_sizes = [len(block.packed) for block in index.blocks]
    summary = index.model_dump_json(exclude={"blocks": {"__all__": {"packed"}}})
    content = b"".join([summary.encode(), b"\n", *(block.packed for block in index.blocks)])
    checksum, key = hashlib.sha256(content).hexdigest(), Key.configured()
    signature = key.sign(_statement(checksum)) if key else "unsigned"
    files.write_bytes(FILE, f"{checksum} {signature}\n".encode() + content)


def _statement(checksum: str) -> str:
    """The words keep this signature from passing for that of a line in the journal."""
    return f"Index of the journal: {checksum}"
