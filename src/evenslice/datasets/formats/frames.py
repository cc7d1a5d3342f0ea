"""Data frames: those of pandas, and any that Arrow can take, such as those of polars."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from evenslice.datasets.formats.grid import Grid, Values
from evenslice.datasets.formats.names import column_names
from evenslice.errors import EvensliceError

# The column in which pandas saves an index that has no name.
UNNAMED_INDEX = "__index_level_0__"
_VIEWS = {"string_view": pa.large_string(), "binary_view": pa.large_binary()}


def is_frame(given: Any) -> bool:
    return hasattr(given, "__arrow_c_stream__") and hasattr(given, "columns")


def frame_grid(source: str, frame: Any, start: int = 0, total: int | None = None) -> Grid:
    """Turn a frame into a grid. A named index of pandas becomes a column.

    If the frame is only some rows of a file, `start` is its first row's position among the `total`.
    """
    if isinstance(frame, pd.DataFrame):
        named = [name for name in frame.index.names if name is not None and name not in frame]
        frame = frame.reset_index(named) if named else frame
        header, columns = list(frame), [_values(cells) for _, cells in frame.items()]
    else:
        try:
            frame = _with_range_index(pa.table(frame), start, total)
        except pa.ArrowException as error:
            raise EvensliceError(
                f"{source} has a column of a type that Arrow lacks ({error}). Cast it to another."
            ) from None
        header, columns = frame.column_names, list(map(_decoded, frame.columns))
    by_name = dict(zip(column_names(source, list(map(str, header))), columns, strict=True))
    by_name.pop(UNNAMED_INDEX, None)
    return Grid(by_name, f"{source}, row", start + np.arange(1, len(frame) + 1))


def _values(cells: pd.Series) -> Values:
    """Convert a column to Arrow, or to a list if it has no Arrow type, as Python objects do not."""
    if cells.dtype != "object":
        with suppress(pa.ArrowException):
            return _decoded(pa.table({"cells": pa.array(cells, from_pandas=True)})[0])
    return list(cells.array)


def _with_range_index(table: pa.Table, start: int, total: int | None) -> pa.Table:
    """Restore a named index that pandas stored only as its start and step."""
    for index in (table.schema.pandas_metadata or {}).get("index_columns", ()):
        if isinstance(index, dict) and index["name"] not in {None, *table.column_names}:
            numbers = range(index["start"], index["stop"], index["step"])
            if len(numbers) == (total or len(table)):
                own = pa.array(numbers[start : start + len(table)], pa.int64())
                return table.append_column(str(index["name"]), own)
    return table


def _decoded(values: pa.ChunkedArray) -> pa.ChunkedArray:
    """Expand dictionaries and views, which many of Arrow's functions do not take."""
    kind = values.type
    if pa.types.is_dictionary(kind):
        plain = _VIEWS.get(str(kind.value_type), kind.value_type)
        parts = [chunk.dictionary.cast(plain).take(chunk.indices) for chunk in values.chunks]
        return pa.chunked_array(parts, plain)
    return values.cast(_VIEWS[str(kind)]) if str(kind) in _VIEWS else values
