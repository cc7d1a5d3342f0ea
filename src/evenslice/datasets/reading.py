"""Hands a dataset to the reader of its kind."""

from collections.abc import Collection, Iterator
from importlib import import_module

import pandas as pd

from evenslice.config.dataset import Dataset
from evenslice.datasets.builtin.downloads import data_folder
from evenslice.datasets.images.reading import read_images
from evenslice.datasets.records.building import build_rows
from evenslice.datasets.source import Inputs, Source
from evenslice.datasets.sources.listing import is_read_in_parts
from evenslice.datasets.tables.features import Extras
from evenslice.datasets.tables.guessing.roles import export_dates
from evenslice.datasets.tables.in_parts import each_part, lowest_hashed_rows
from evenslice.datasets.tables.schema import Schema
from evenslice.datasets.tables.table import read_table
from evenslice.errors import EvensliceError


def read_source(
    settings: Dataset, seed: int, extras: Extras, schema: Schema | None = None
) -> Source:
    """Read a whole source. Without a schema, a table's is inferred from the surviving rows."""
    if not settings.has_columns and any(extras.values()):
        raise EvensliceError(
            f"likelihood.column: {settings.source} has no columns. Use likelihood.shift."
        )
    if settings.is_own_table:
        return read_table(settings, extras, schema)
    if not settings.builtin:
        return read_images(settings, extras)
    module, _, function = settings.builtin.reader.partition(":")
    reader = getattr(import_module(f"evenslice.datasets.builtin.{module}"), function)
    try:
        return reader(settings, seed)
    except (FileNotFoundError, KeyError, pd.errors.ParserError, pd.errors.EmptyDataError) as error:
        raise EvensliceError(
            f"{data_folder(settings)} is not laid out as {settings.name} is ({error}). "
            f"It must hold {settings.builtin.contents}."
        ) from None


def names_in(settings: Dataset, seed: int, schema: Schema | None) -> Iterator[pd.DataFrame]:
    """Yield the ids and subjects of all of a source's rows, part by part."""
    is_divided = is_read_in_parts(settings)
    sources = (
        each_part(settings, schema) if is_divided else [read_source(settings, seed, {}, schema)]
    )
    return (source.rows[["id", "subject"]] for source in sources)


def inferred(settings: Dataset, seed: int, extras: Extras, forgotten: Collection[str]) -> Inputs:
    """Infer a table's schema from its surviving rows. The result has it, and remarks on columns."""
    if is_read_in_parts(settings):
        source = lowest_hashed_rows(settings, extras, forgotten)
    else:
        source = read_source(settings, seed, extras)
    inputs = build_rows(source, settings, seed, forgotten)[1]
    if source.table is not None and inputs.schema and not settings.features:
        inputs.remarks += [
            f'"{name}" comes from the names of the folders, and is a feature. If it only dates the '
            "export, add it to ignore."
            for name in export_dates(source.table, inputs.schema)
        ]
    return inputs
