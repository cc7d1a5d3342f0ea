"""Recognises the columns that a model should not see, and those that name a record or a person."""

import re

import numpy as np
import pyarrow.compute as pc

from evenslice.datasets.tables.cells import Cells
from evenslice.datasets.tables.columns import Column
from evenslice.datasets.tables.schema import Schema

AN_ID, FREE_TEXT, NEAR_UNIQUE = "an id", "free text", "nearly every value is different"
EXPORT_DATE = "the export's date"
_TIME_NAME = re.compile(
    r"(?i)(^|[\W_])(dt|ds|ts|date|time|timestamp|year|yr|yyyy|quarter|month|mm|week|day|dd|hour|hr"
    r"|hh|run|batch|load|snapshot|export)($|[\W_])"
)
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|guid|key|mrn)$|^id[\W_])|[a-z](Id|ID)$")
_NUMBER_NAME = re.compile(
    r"(?i:#|[\W_](no|nr|nbr|num|number|ref)\.?)$|[a-z](No|Nr|Nbr|Num|Number)$"
)
_PERSON_NAME = re.compile(
    r"(?i)mrn|(pat(ient)?|pt|cust(omer)?|client|member|user|person|subj(ect)?|participant"
    r"|respondent|student|emp(loyee)?|acc(oun)?t|household|donor|borrower|subscriber)"
    r"[\W_]*(id|uuid|key|no|nr|nbr|num|number|ref|code|hash|name|#)?\.?"
)


def is_named_like_an_id(name: str) -> bool:
    return bool(_ID_NAME.search(name))


def is_named_like_a_person(name: str) -> bool:
    return bool(_PERSON_NAME.fullmatch(name))


def export_dates(cells: Cells, schema: Schema) -> list[str]:
    """The features that are partitions by time, such as dt=2026-12-01 or year=2026."""
    partitions = {cells.names.spelling(n) for grid in cells.grids for n in grid.partition_columns}
    return [
        name
        for name, kind in schema.types.items()
        if name in partitions and (kind == "date" or _TIME_NAME.search(name))
    ]


def why_useless(column: Column, kind: str | None, has_header: bool) -> str | None:
    """Return why a model could only memorise people by this column, or None if it is useful."""
    name, rows = column.name, len(column)
    is_named = is_named_like_an_id(name) or is_named_like_a_person(name)
    if kind == "number" and not is_named and (column.notation.unit or column.has_fractions):
        return None
    values = pc.unique(column.present)
    distinct, filled = len(values), int(column.spread(~column.missing).sum())
    # pandas and R write their row names under no name.
    is_row_name = has_header and name in {"column_1", "Unnamed: 0"} and distinct == rows
    is_id_like = is_named or is_row_name or (distinct == filled and _counts_up(column))
    is_id_like |= bool(_NUMBER_NAME.search(name)) and distinct > max(20, rows / 10)
    if is_id_like and distinct > max(10, min(rows / 200, 1_000)):
        return AN_ID
    if kind != "category":
        return None
    if pc.mean(pc.count_substring(values, " ")).as_py() > 3 and distinct > max(20, filled / 10):
        return FREE_TEXT
    return NEAR_UNIQUE if distinct > max(20, filled / 2) else None


def _counts_up(column: Column) -> bool:
    numbers = np.sort(column.plain_numbers[~column.missing])
    return len(numbers) > 20 and bool((np.diff(numbers) == 1).mean() > 0.9)
