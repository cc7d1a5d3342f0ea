"""A user's table: which column plays which role."""

from collections.abc import Callable
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from evenslice.config.dataset import Dataset
from evenslice.datasets import progress
from evenslice.datasets.formats.grid import Grid
from evenslice.datasets.problems import all_at_once
from evenslice.datasets.records.splits import SPLITS
from evenslice.datasets.source import GROUP, NO_VALUE, Inputs, Source
from evenslice.datasets.tables.cells import Cells, read_grid
from evenslice.datasets.tables.columns import Column
from evenslice.datasets.tables.features import Extras, table_inputs
from evenslice.datasets.tables.notation import Notation
from evenslice.errors import EvensliceError, listing, suggestion
from evenslice.store.hashing import mix


def read_table(settings: Dataset, extras: Extras) -> Source:
    return table_source(read_table_cells(settings, extras), settings, extras)


def table_source(cells: Cells, settings: Dataset, extras: Extras) -> Source:
    return source_of_rows(
        cells, settings, settings.id, lambda kept: table_inputs(cells, kept, settings, extras)
    )


def read_table_cells(
    settings: Dataset, extras: Extras, read: Callable[..., Grid] = read_grid
) -> Cells:
    """The table and its test file. With `features`, only the columns that are used."""
    wanted = settings.used_columns
    if wanted is not None:
        wanted |= {name for names in extras.values() for name in names}
    grids = []
    for file in filter(None, [settings.source, settings.test_file]):
        grids.append(read(Path(file), settings, [str(settings.label)], wanted))
        _check_columns(file, list(grids[-1].columns), settings, extras)
    names = [[name for name in grid.columns if wanted is None or name in wanted] for grid in grids]
    if differing := set(names[0]) ^ set(names[-1]):
        raise EvensliceError(
            f"Only one of {settings.source} and {settings.test_file} has "
            f"{listing(sorted(differing))}. Give both the same columns."
        )
    return Cells.of(grids, names[0], settings)


def _check_columns(file: str, present: list[str], settings: Dataset, extras: Extras) -> None:
    named: Extras = {
        role: [getattr(settings, role)] for role in ("label", "id", "subject", "split")
    }
    named |= {
        "groups": settings.groups,
        "path_column": [settings.path_column] * bool(settings.images),
    }
    described = {"ignore": settings.ignore, "types": [*settings.types], "units": [*settings.units]}
    known = set(present)
    if (features := settings.features) is not None:
        named["features"] = [name for name in features if name not in settings.ignore]
        # An export may drop an unused column, so report only names that look like a feature's.
        for role, names in described.items():
            absent = (name for name in names if name not in known and name not in features)
            described[role] = [
                name for name in absent if get_close_matches(name, features, 1, 0.85)
            ]
    absent_by_role = [
        (role, name)
        for role, names in (named | described | extras).items()
        for name in names
        if name is not None and name not in known
    ]
    if absent_by_role:
        raise all_at_once(
            [
                f'{role}: {file} has no column "{name}". {suggestion(name, present)}'
                for role, name in absent_by_role[:20]
            ]
        )


def source_of_rows(
    cells: Cells, settings: Dataset, id_column: str | None, inputs: Callable[[pd.DataFrame], Inputs]
) -> Source:
    origin = _row_hashes(cells, settings)
    ids, subjects = (cells.ids(id_column),) * 2 if id_column else _content_ids(origin)
    subjects = cells.ids(settings.subject) if settings.subject else subjects
    rows: dict[str, Any] = {"id": ids.series()}
    rows |= {
        "subject": rows["id"] if subjects is ids else subjects.series(),
        "label": cells[str(settings.label)].series(missing_as=""),
        "split": _named_splits(cells, settings),
        "origin": origin,
        **{GROUP + name: cells[name].series(missing_as=NO_VALUE) for name in settings.groups},
        # Hashing a million texts takes a while, and `origin` may have hashed these already.
        "id_hash": ids.spread(ids.text_hashes),
        "subject_hash": subjects.spread(subjects.text_hashes),
    }
    source = Source(pd.DataFrame(rows, copy=False), inputs, table=cells)
    if (listed := settings.subject or id_column) and subjects is not cells[listed]:
        source.former_subjects = cells[listed].series()
    for reason, found in cells.blanked.items():
        used = [row for row, name in found if name in cells.columns and name not in settings.ignore]
        source.counted[reason] = np.array(used, int)
    return source


def _row_hashes(cells: Cells, settings: Dataset) -> np.ndarray:
    """A hash of each row that survives saving in another format or column order."""
    used, total = settings.used_columns, np.zeros(len(cells), np.uint64)
    for name in progress.tracked("Hashing rows", list(cells.columns)):
        if used is None or name in used:
            total += cells[name].spread(mix(cells[name].value_hashes(), name))
    return total


def _content_ids(origin: np.ndarray) -> tuple[Column, Column]:
    """Ids and subjects for a table that has none. Identical rows are one subject."""
    digits = pa.py_buffer(origin.astype(">u8").tobytes().hex().encode())
    subjects = pa.Array.from_buffers(pa.binary(16), len(origin), [None, digits]).cast(pa.string())
    copies = pa.array(pd.Series(origin).groupby(origin, sort=False).cumcount()).cast(pa.string())
    ids = pc.binary_join_element_wise(subjects, copies, "-")
    return Column("id", ids, None, Notation()), Column("subject", subjects, None, Notation())


def _named_splits(cells: Cells, settings: Dataset) -> pd.Series:
    """Empty where the data names none. A word that names no split is left for a later check."""
    if not settings.split:
        names = pa.array(["", "test"], pa.large_string())
        return pd.Series(names.take(cells.file_of_rows()), dtype="str")
    column = cells[settings.split]
    texts = [SPLITS.get(text.lower(), text or " ") for text in column.texts.to_pylist()]
    return Column(column.name, pa.array(texts), column.codes, column.notation).series()
