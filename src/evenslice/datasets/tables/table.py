"""A user's table: which column plays which role."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from difflib import get_close_matches

import numpy as np
import pandas as pd
import pyarrow as pa

from evenslice.config.dataset import Dataset
from evenslice.datasets.formats.files import no_records
from evenslice.datasets.formats.grid import Grid, with_omitted_columns
from evenslice.datasets.formats.names import Names
from evenslice.datasets.problems import all_at_once
from evenslice.datasets.source import GROUP, NO_VALUE, SPLITS, Inputs, Source
from evenslice.datasets.sources.listing import grid_of, parts_of
from evenslice.datasets.sources.part import Part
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
from evenslice.datasets.tables.former import other_spellings
from evenslice.datasets.tables.guessing.schemas import infer_schema
from evenslice.datasets.tables.id_columns import id_column, with_id_kinds
from evenslice.datasets.tables.notation import Notation
from evenslice.datasets.tables.own_notation import convert_part
from evenslice.datasets.tables.schema import ROLES, Schema
from evenslice.errors import EvensliceError, listing, suggestion
from evenslice.store.hashing import hash_strings

# The schema is inferred from at most this many survivors, those whose ids hash lowest.
INFERRED_FROM = 200_000


def read_table(
    settings: Dataset,
    extras: Extras,
    schema: Schema | None = None,
    parts: Iterable[Part] | None = None,
) -> Source:
    return table_source(read_table_cells(settings, extras, schema, parts), settings, extras, schema)


def table_source(
    cells: Cells, settings: Dataset, extras: Extras, schema: Schema | None = None
) -> Source:
    ids_from = None if settings.id else identifying_columns(cells, settings, schema)

    def inputs(kept: pd.DataFrame) -> Inputs:
        if not (used := schema):
            used = infer_schema(cells, mask_of(cells, _inferred_from(kept)), settings)
            used = with_id_kinds(used, kept).model_copy(update={"ids_from": ids_from})
        found = table_inputs(cells, kept, settings, used)
        return replace(found, columns=extra_columns(cells, kept, settings, used, extras))

    return source_of_rows(cells, settings, settings.id or ids_from or [], inputs, schema)


def _inferred_from(kept: pd.DataFrame) -> pd.DataFrame:
    hashes = kept["id_hash"].to_numpy()
    if len(hashes) <= INFERRED_FROM:
        return kept
    return kept[hashes <= np.partition(hashes, INFERRED_FROM - 1)[INFERRED_FROM - 1]]


def read_table_cells(
    settings: Dataset,
    extras: Extras,
    schema: Schema | None = None,
    parts: Iterable[Part] | None = None,
) -> Cells:
    """Read the table and its test file, all at once."""
    read = ((p.name, grid_of(p, [str(settings.label)])) for p in parts or parts_of(settings))
    grids = [(name, grid) for name, grid in read if len(grid.lines)]
    check_not_empty([grid for _, grid in grids], settings)
    return cells_of(grids, settings, extras, schema)


def check_not_empty(grids: list[Grid], settings: Dataset) -> None:
    for is_test, source in [(False, settings.source), (True, settings.test_file)]:
        if source and not any(grid.is_test == is_test for grid in grids):
            raise no_records(source)


def cells_of(
    named: list[tuple[str, Grid]], settings: Dataset, extras: Extras, schema: Schema | None
) -> Cells:
    """Check and join the files' columns. With a schema, only the columns in use are taken."""
    needed, grids = _needed_columns(settings, extras, schema), [grid for _, grid in named]
    with_omitted_columns(grids, [*schema.types, *settings.groups] if schema else ())
    for file, grid in named:
        _check_columns(file, list(grid.columns), needed, settings, schema)
    headers, notation = [Names(grid.columns) for grid in grids], Notation.of(settings)

    def is_in_all(name: str) -> bool:
        return all(header.find(name) for header in headers)

    if schema:
        for grid in grids:
            convert_part(grid, schema)
        wanted = [*(name for names in needed.values() for name in names), *(schema.ids_from or ())]
        spelt = filter(is_in_all, map(Names(schema.columns).spelling, wanted))
        names = list({headers[0].find(name): name for name in spelt}.values())
        return Cells.of(grids, names, replace(notation, missing=tuple(schema.missing)))
    ignored = Names(settings.ignore)
    for (file, grid), header in zip(named, headers, strict=True):
        unshared = [name for name in grids[0].columns if not header.find(name)]
        unshared += [name for name in grid.columns if not headers[0].find(name)]
        if settings.features is None and (unshared := [n for n in unshared if not ignored.find(n)]):
            raise EvensliceError(
                f"Only one of {named[0][0]} and {file} has {listing(sorted(unshared))}. Give "
                "both the same columns, or add that to ignore."
            )
    return Cells.of(grids, list(filter(is_in_all, grids[0].columns)), notation)


def _needed_columns(settings: Dataset, extras: Extras, schema: Schema | None) -> Extras:
    """List the columns that must be there, by the config key that names them."""
    ignored = Names(settings.ignore)
    features = schema.types if schema else settings.features or ()
    needed: Extras = {role: [getattr(settings, role)] for role in ROLES} | extras
    needed |= {
        "groups": settings.groups,
        "path_column": [settings.path_column] if settings.images else [],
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
        + (" If it is gone for good, add it to ignore." if key == "features" else "")
        for key, names in (needed | described).items()
        for name in names
        if not known.find(name)
    ]
    if absent:
        raise all_at_once(absent[:20])


def source_of_rows(
    cells: Cells,
    settings: Dataset,
    named_by: str | list[str],
    inputs: Callable[..., Inputs],
    schema: Schema | None = None,
) -> Source:
    """`named_by` is the id column, or else the columns whose values make an id."""
    owners = id_column(cells, settings.subject, schema) if settings.subject else None
    if isinstance(named_by, str):
        ids = subjects = id_column(cells, named_by, schema)
    else:
        ids, subjects = content_ids(cells, named_by, owners)
    if owners is not None:
        subjects = owners
    rows = {"id": ids.series(), "id_hash": ids.spread(hash_strings(ids.texts))}
    if subjects is ids:
        rows["subject"], rows["subject_hash"] = rows["id"], rows["id_hash"]
    else:
        rows["subject"] = subjects.series()
        rows["subject_hash"] = subjects.spread(hash_strings(subjects.texts))
    rows |= {
        "label": cells[str(settings.label)].series(missing_as=""),
        "split": _named_splits(cells, settings),
        **{GROUP + name: cells[name].series(missing_as=NO_VALUE) for name in settings.groups},
    }
    source = Source(pd.DataFrame(rows, copy=False), inputs, table=cells)
    if isinstance(listed := settings.subject or named_by, str):
        source.other_spellings = other_spellings(cells[listed])
    # Which other columns were read depends on whether there is a schema yet, so all of them count.
    ignored = Names(settings.ignore)
    for reason, found in cells.blanked.items():
        source.counted[reason] = np.array([r for r, name in found if not ignored.find(name)], int)
    return source


def _named_splits(cells: Cells, settings: Dataset) -> pd.Series:
    """Return each row's split, or "" if the data names none. A later check refuses other words."""
    if not settings.split:
        names = pa.array(["", "test"], pa.large_string())
        return pd.Series(names.take(cells.file_of_rows()), dtype="str")
    column: Column = cells[settings.split]
    texts = [SPLITS.get(text.lower(), text or " ") for text in column.texts.to_pylist()]
    return pd.Series(column.spread(np.array(texts, object)), dtype="str")
