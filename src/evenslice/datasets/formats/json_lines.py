"""JSON Lines: one object for each record.

Arrow's reader is not used, because it gives a column one type: a single 1.5 would round the
19-digit numbers beside it.
"""

import json
from contextlib import suppress

import numpy as np
from pydantic import JsonValue

from evenslice.datasets.formats.grid import Grid, column_of
from evenslice.datasets.formats.names import column_names
from evenslice.datasets.problems import BadLine
from evenslice.errors import EvensliceError
from evenslice.store.locations import Location


def read_json_lines(file: Location, content: bytes | bytearray) -> Grid:
    records, lines = [], []
    for number, line in enumerate(bytes(content).splitlines(), 1):
        if line.strip():
            records.append(_record(file, number, line.decode()))
            lines.append(number)
    keys = list(dict.fromkeys(key for record in records for key in record))
    columns = {
        name: column_of([record.get(key) for record in records])
        for name, key in zip(column_names(file, keys), keys, strict=True)
    }
    return Grid(columns, f"{file}, line", np.array(lines, int), omits_empty_columns=True)


def _record(file: object, number: int, line: str) -> dict[str, JsonValue]:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        record = None
    if not isinstance(record, dict):
        raise BadLine(
            file,
            number,
            "this is not one whole JSON object. The file may be half written. Export "
            "it as JSON Lines, with one record on each line.",
        )
    return record


def keys_in(line: str) -> list[str]:
    """List the keys that have a single value, if the line is a JSON object."""
    with suppress(EvensliceError):
        record = _record("", 0, line)
        return [key for key, value in record.items() if not isinstance(value, dict | list)]
    return []
