"""Infers a table's schema from its surviving rows."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from evenslice.config.dataset import ColumnType, Dataset
from evenslice.datasets import progress
from evenslice.datasets.tables.cells import Cells
from evenslice.datasets.tables.columns import SEVERAL_VALUES, Column, Unreadable
from evenslice.datasets.tables.guessing.notations import guess_date_formats, guess_marks, guess_unit
from evenslice.datasets.tables.guessing.roles import FREE_TEXT, why_useless
from evenslice.datasets.tables.guessing.types import code_length, infer_type
from evenslice.datasets.tables.schema import ROLES, ColumnSchema, Schema

EMPTY = "empty"
_WORDS = ("category", "text")


def infer_schema(cells: Cells, rows: np.ndarray, settings: Dataset) -> Schema:
    """Infer a schema from the rows of this mask. Whatever the config says takes precedence."""
    spelling = cells.names.spelling
    roles = {spelling(n): role for role in reversed(ROLES) if (n := getattr(settings, role))}
    entries = {name: ColumnSchema(role="ignored", because=SEVERAL_VALUES) for name in cells.columns}
    entries |= {name: ColumnSchema.model_validate({"role": role}) for name, role in roles.items()}
    units = {spelling(name): unit for name, unit in settings.units.items()}
    declared = {spelling(name): kind for name, kind in settings.types.items()}
    columns: list[Column] = []
    kinds: dict[str, ColumnType | None] = {}
    for name in progress.tracked("Examining columns", [n for n in entries if n not in roles]):
        with suppress(Unreadable):
            column = cells[name].only(rows)
            unit = units.get(name) or (
                guess_unit(column) if declared.get(name) not in _WORDS else None
            )
            column = column.under(replace(column.notation, unit=unit))
            kinds[name] = infer_type(column)
            kinds[name] = declared.get(name, kinds[name])
            columns.append(column)

    # A column that the model does not see must not decide how the others are read.
    unused = set(map(spelling, settings.ignore)) - set(map(spelling, settings.bins))
    decimal, thousands = settings.decimal, settings.thousands
    if not settings.model_fields_set & {"decimal", "thousands"}:
        numbers = [c for c in columns if kinds[c.name] == "number" and c.name not in unused]
        decimal, thousands = guess_marks(numbers) or (decimal, thousands)  # type: ignore[assignment]
    dates = [column for column in columns if kinds[column.name] == "date"]
    formats = {} if settings.date_format else guess_date_formats(dates)
    groups = set(map(spelling, settings.groups))
    for column in columns:
        name, kind = column.name, kinds[column.name]
        column = column.under(replace(column.notation, decimal=decimal, thousands=thousands))
        because = EMPTY if column.missing.all() else None
        if not because and name not in groups:
            because = why_useless(column, kind, settings.header)
        if because == FREE_TEXT and name not in declared:
            kind = "text"
        entries[name] = ColumnSchema(
            role="ignored" if because else "feature",
            type=kind,
            because=because,
            unit=column.notation.unit,
            date_format=formats.get(name),
            code_length=code_length(column) if kind == "category" else None,
        )
    schema = Schema(
        source=settings.source,
        missing=settings.missing,
        decimal=decimal,
        thousands=thousands,
        columns=entries,
    )
    return schema.overridden(settings)
