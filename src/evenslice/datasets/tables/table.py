"""A user's table: which column plays which role."""

from collections.abc import Callable
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from evenslice.config.dataset import Dataset
from evenslice.datasets.formats.files import read_grid
from evenslice.datasets.formats.grid import Grid
from evenslice.datasets.formats.names import Names
from evenslice.datasets.guessing.schemas import infer_schema
from evenslice.datasets.problems import all_at_once
from evenslice.datasets.records.splits import SPLITS
from evenslice.datasets.source import GROUP, NO_VALUE, Inputs, Source
from evenslice.datasets.tables.cells import Cells
from evenslice.datasets.tables.columns import Column
from evenslice.datasets.tables.content_ids import content_ids, identifying_columns
from evenslice.datasets.tables.features import (
    Extras,
    date_columns,
    extra_columns,
    mask_of,
    table_inputs,
)
from evenslice.datasets.tables.notation import Notation
from evenslice.datasets.tables.schema import ROLES, Schema
from evenslice.errors import EvensliceError, listing, suggestion
from evenslice.store.hashing import hash_strings


def read_table(settings: Dataset, extras: Extras, schema: Schema | None = None) -> Source:
    return table_source(read_table_cells(settings, extras, schema), settings, extras, schema)


def table_source(
    cells: Cells, settings: Dataset, extras: Extras, schema: Schema | None = None
) -> Source:
    ids_from = None if settings.id else identifying_columns(cells, settings, schema)

    def inputs(kept: pd.DataFrame) -> Inputs:
        used = schema or infer_schema(cells, mask_of(cells, kept), settings)
        used = schema or used.model_copy(update={"ids_from": ids_from})
        found = table_inputs(cells, kept, settings, used)
        return replace(found, columns=extra_columns(cells, kept, settings, used, extras))

    return source_of_rows(cells, settings, settings.id or ids_from or [], inputs)


def read_table_cells(
    settings: Dataset,
    extras: Extras,
    schema: Schema | None = None,
    read: Callable[..., Grid] = read_grid,
) -> Cells:
    """The table and its test file. With a schema, only the columns that are used."""
    needed, grids = _needed_columns(settings, extras, schema), []
    for file in filter(None, [settings.source, settings.test_file]):
        grids.append(read(Path(file), settings, [str(settings.label)]))
        _check_columns(file, list(grids[-1].columns), needed, settings, schema)
    first, last = Names(grids[0].columns), Names(grids[-1].columns)
    notation = Notation.of(settings)
    if schema:
        spelling = Names(schema.columns).spelling
        wanted = [*(name for names in needed.values() for name in names), *(schema.ids_from or ())]
        by_heading = {first.find(name): name for name in map(spelling, wanted) if last.find(name)}
        names = [name for heading, name in by_heading.items() if heading]
        return Cells.of(grids, names, replace(notation, missing=tuple(schema.missing)))
    ignored = Names(settings.ignore)
    lone = [name for name in grids[0].columns if not last.find(name)]
    lone += [name for name in grids[-1].columns if not first.find(name)]
    if settings.features is None and (lone := [name for name in lone if not ignored.find(name)]):
        raise EvensliceError(
            f"Only one of {settings.source} and {settings.test_file} has "
            f"{listing(sorted(lone))}. Give both the same columns."
        )
    return Cells.of(grids, [name for name in grids[0].columns if last.find(name)], notation)


def _needed_columns(settings: Dataset, extras: Extras, schema: Schema | None) -> Extras:
    """By the key that names them."""
    ignored = Names(settings.ignore)
    features = schema.types if schema else settings.features or ()
    needed: Extras = {role: [getattr(settings, role)] for role in ROLES} | extras
    needed |= {
        "groups": settings.groups,
        "path_column": [settings.path_column] * bool(settings.images),
        "features": [name for name in features if not ignored.find(name)],
    }
    if schema and None in extras.get("date", ()):
        needed["date"] = [*extras["date"], *date_columns(schema)[:1]]
    return {key: list(filter(None, names)) for key, names in needed.items()}


def _check_columns(
    file: str, present: list[str], needed: Extras, settings: Dataset, schema: Schema | None
) -> None:
    known, features = Names(present), needed["features"]
    # An export may drop an unused column, so report only names that look like a feature's.
    are_features_fixed = schema or settings.features is not None
    gone = Names(schema.columns if schema else ())
    described = {
        key: [
            name
            for name in getattr(settings, key)
            if not known.find(name) and not gone.find(name) and name not in features
            if not are_features_fixed or get_close_matches(name, features, 1, 0.85)
        ]
        for key in ("ignore", "types", "units")
    }
    absent = [
        f'{key}: {file} has no column "{name}". {suggestion(name, present)}'
        + (" If it is gone for good, add it to ignore." * (key == "features"))
        for key, names in (needed | described).items()
        for name in names
        if not known.find(name)
    ]
    if absent:
        raise all_at_once(absent[:20])


def source_of_rows(
    cells: Cells, settings: Dataset, named_by: str | list[str], inputs: Callable[..., Inputs]
) -> Source:
    """`named_by` is the id column, or else the columns whose values make an id."""
    ids, subjects = (
        (cells[named_by],) * 2 if isinstance(named_by, str) else content_ids(cells, named_by)
    )
    subjects = cells[settings.subject] if settings.subject else subjects
    rows: dict[str, Any] = {"id": ids.series(), "id_hash": ids.spread(hash_strings(ids.texts))}
    is_one = subjects is ids
    rows |= {
        "subject": rows["id"] if is_one else subjects.series(),
        "subject_hash": rows["id_hash"]
        if is_one
        else subjects.spread(hash_strings(subjects.texts)),
        "label": cells[str(settings.label)].series(missing_as=""),
        "split": _named_splits(cells, settings),
        **{GROUP + name: cells[name].series(missing_as=NO_VALUE) for name in settings.groups},
    }
    source = Source(pd.DataFrame(rows, copy=False), inputs, table=cells)
    if isinstance(listed := settings.subject or named_by, str):
        source.former_subjects = cells.former_ids(listed)
    # Which other columns were read depends on whether there is a schema yet, so all of them count.
    ignored = Names(settings.ignore)
    for reason, found in cells.blanked.items():
        source.counted[reason] = np.array([r for r, name in found if not ignored.find(name)], int)
    return source


def _named_splits(cells: Cells, settings: Dataset) -> pd.Series:
    """Empty where the data names none. A word that names no split is left for a later check."""
    if not settings.split:
        names = pa.array(["", "test"], pa.large_string())
        return pd.Series(names.take(cells.file_of_rows()), dtype="str")
    column: Column = cells[settings.split]
    texts = [SPLITS.get(text.lower(), text or " ") for text in column.texts.to_pylist()]
    return pd.Series(column.spread(np.array(texts, object)), dtype="str")
