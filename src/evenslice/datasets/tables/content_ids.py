"""Ids for a table that has none, made from each row's values."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from evenslice.config.dataset import Dataset
from evenslice.datasets import progress
from evenslice.datasets.formats.names import caseless
from evenslice.datasets.tables.cells import Cells
from evenslice.datasets.tables.columns import Column, Unreadable, hash_categories
from evenslice.datasets.tables.notation import Notation
from evenslice.datasets.tables.schema import Schema
from evenslice.store.hashing import mix


def identifying_columns(cells: Cells, settings: Dataset, schema: Schema | None) -> list[str]:
    """List the columns whose values make a row's id.

    The schema remembers them, so that a new column or another choice of features changes no id.
    """
    if schema and schema.ids_from:
        return [name for name in schema.ids_from if cells.names.find(name)]
    spelling = cells.names.spelling
    features = set(map(spelling, settings.features or cells.columns))
    roles = filter(None, [settings.label, settings.subject, settings.split, *settings.groups])
    return sorted(features - set(map(spelling, settings.ignore)) | set(map(spelling, roles)))


def content_ids(cells: Cells, names: list[str], subject: Column | None) -> tuple[Column, Column]:
    """Make ids and subjects from the rows' values. Identical rows are one subject.

    `subject` is that column in its normal spelling, so that a row's id does not depend on the
    spelling.
    """
    hashes = np.zeros(len(cells), np.uint64)
    for name in progress.tracked("Hashing rows", names):
        column = cells[name]
        if subject is not None and subject.name == column.name:
            column = subject
        with suppress(Unreadable):
            hashes += column.spread(mix(_value_hashes(column), caseless(name)))
    digits = pa.py_buffer(hashes.astype(">u8").tobytes().hex().encode())
    subjects = pa.Array.from_buffers(pa.binary(16), len(hashes), [None, digits]).cast(pa.string())
    copies = pa.array(pd.Series(hashes).groupby(hashes, sort=False).cumcount()).cast(pa.string())
    ids = pc.binary_join_element_wise(subjects, copies, "-")
    return (
        Column("id", [pa.chunked_array([ids])], None, Notation()),
        Column("subject", [pa.chunked_array([subjects])], None, Notation()),
    )


def _value_hashes(column: Column) -> np.ndarray:
    """Hash each value, whatever the file's format, the other cells or the column's type."""
    values = column.numbers
    if (np.isnan(values) & ~column.missing).any():
        values = np.where(np.isnan(values), column.dates, values)
    hashes, rest = values.view(np.uint64).copy(), np.isnan(values)
    hashes[rest] = hash_categories(column.texts.filter(rest).to_pylist(), column.notation)
    return hashes
