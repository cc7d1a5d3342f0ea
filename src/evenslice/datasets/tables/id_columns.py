"""A table's id and subject columns, in their normal spelling."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from evenslice.datasets.formats.names import Names
from evenslice.datasets.ids import arrays
from evenslice.datasets.ids.normal import rounded_id
from evenslice.datasets.tables.cells import Cells
from evenslice.datasets.tables.columns import Column
from evenslice.datasets.tables.schema import Schema


def id_column(cells: Cells, name: str, schema: Schema | None) -> Column:
    """Bring a column of ids to their normal spelling.

    The schema says whether they are UUIDs. Without one, the cells themselves decide.
    """
    column = cells[name]
    if all(not isinstance(part, list) and pa.types.is_integer(part.type) for part in column.parts):
        return column
    column = replace(column, parts=list(map(arrays.with_uuids_as_text, column.parts)))
    ids = arrays.normal_ids(column.texts)
    _refuse_rounded(cells, column, ids)
    if schema:
        entry = schema.columns.get(Names(schema.columns).spelling(name))
        are_uuids = entry is not None and entry.id_kind == "uuid"
    else:
        are_uuids = arrays.are_uuids(ids)
    return replace(column, parts=[arrays.with_hyphens(ids) if are_uuids else ids])


def with_id_kinds(schema: Schema, rows: pd.DataFrame) -> Schema:
    """Note which columns hold UUIDs, so that every later part is spelt as these rows are."""
    columns = dict(schema.columns)
    for name, column in schema.columns.items():
        if column.role in {"id", "subject"} and arrays.are_uuids(
            pa.chunked_array(rows[column.role])
        ):
            columns[name] = column.model_copy(update={"id_kind": "uuid"})
    return schema.model_copy(update={"columns": columns})


def _refuse_rounded(cells: Cells, column: Column, ids: pa.ChunkedArray) -> None:
    starts = np.cumsum([0, *map(len, column.parts)])
    by_part = [
        arrays.rounded(part, ids.slice(start, len(part)))
        for part, start in zip(column.parts, starts, strict=False)
    ]
    if (is_rounded := np.concatenate(by_part)).any():
        row = int(column.spread(is_rounded).argmax())
        raise rounded_id(f'{cells.place(row)}, column "{column.name}"', column.text_at(row))
