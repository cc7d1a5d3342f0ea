"""Hands a dataset to the reader of its kind."""

from importlib import import_module

import pandas as pd

from evenslice.config.dataset import Dataset
from evenslice.datasets.builtin.downloads import data_folder
from evenslice.datasets.images.reading import read_images
from evenslice.datasets.source import Source
from evenslice.datasets.tables.features import Extras
from evenslice.datasets.tables.schema import Schema
from evenslice.datasets.tables.table import read_table
from evenslice.errors import EvensliceError


def read_source(
    settings: Dataset, seed: int, extras: Extras, schema: Schema | None = None
) -> Source:
    """Without a schema, a table's is inferred from the rows that survive."""
    if not settings.has_columns and any(extras.values()):
        raise EvensliceError(f"likelihood.column: {settings.source} has no columns. Use shift.")
    if settings.table:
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
