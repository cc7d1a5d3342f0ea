"""Makes a copy of a source that really lacks the forgotten rows, for `verify` to train on.

The copy needs no deletion list. So if a forgotten row could influence a model before the list is
applied, the two models would differ.
"""

import os
from collections.abc import Collection
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import JsonValue

from evenslice.config.dataset import Dataset
from evenslice.datasets.formats.grid import Values
from evenslice.datasets.formats.names import Names
from evenslice.datasets.formats.spelling import spell_all
from evenslice.datasets.ids.arrays import listed_rows
from evenslice.datasets.ids.normal import id_key
from evenslice.datasets.images.folders import places_of
from evenslice.datasets.images.listing import list_images, resolve_path
from evenslice.datasets.images.reading import image_id
from evenslice.datasets.sources.listing import parts_of
from evenslice.datasets.sources.part import Part
from evenslice.datasets.tables.cells import Cells
from evenslice.datasets.tables.former import other_spellings
from evenslice.datasets.tables.id_columns import id_column
from evenslice.datasets.tables.notation import Notation
from evenslice.datasets.tables.own_notation import convert_part
from evenslice.datasets.tables.schema import Schema
from evenslice.store import files

_ABSOLUTE_PATHS = "evenslice: path"
# Settings that describe the original source, and do not apply to the copy.
_OF_ORIGINAL = {"deletions", "requests", "query", "database", "version"}


def copy_without(
    dataset: Dataset, forgotten: Collection[str], folder: Path, schema: Schema | None = None
) -> dict[str, JsonValue]:
    """Write the copy, and return the settings that read it as `dataset` reads the original."""
    settings = {key: value for key, value in dataset.given().items() if key not in _OF_ORIGINAL}
    if dataset.builtin:
        # A built-in's ids are row positions, so removing a row would rename others. Use a list.
        files.write_bytes(folder / "list.txt", "".join(f"{i}\n" for i in forgotten).encode())
        return settings | {"deletions": str(folder / "list.txt")}
    if dataset.has_columns:
        for number, part in enumerate(parts_of(dataset)):
            key = "images" if dataset.images else "table"
            if part.is_test:
                key = "test_file"
            # A table of images must be one file, since `images: <folder>` means a folder for each
            # class.
            copy = folder / (f"{key}.parquet" if dataset.images else f"{key}/{number:05d}.parquet")
            settings[key] = str(copy if dataset.images else copy.parent)
            with files.atomic(copy) as partial:
                pq.write_table(_table_without(part, dataset, forgotten, schema), partial)
    else:
        for key in settings.keys() & {"images", "test_file"}:
            prefix = "test/" if key == "test_file" else ""
            settings[key] = _link_images(
                Path(settings[key]), prefix, bool(dataset.subject), set(forgotten), folder / key
            )
    if dataset.images and dataset.has_columns:
        settings |= {"id": dataset.id or dataset.path_column, "path_column": _ABSOLUTE_PATHS}
        settings.pop("image_folder", None)
    return settings


def _table_without(
    part: Part, dataset: Dataset, forgotten: Collection[str], schema: Schema | None
) -> pa.Table:
    if not len((grid := part.read([str(dataset.label)])).lines):
        return pa.table({})
    if schema:
        convert_part(grid, schema)
    features = Names(schema.types if schema else ())
    columns = {
        name: _of_one_type(values, (schema if schema and features.find(name) else dataset).decimal)
        for name, values in grid.columns.items()
    }
    cells = Cells.of([grid], list(columns), Notation.of(dataset))
    if dataset.images:
        paths = cells[dataset.path_column].series()
        images = (resolve_path(part.name, cell, dataset.image_folder) for cell in paths)
        columns[_ABSOLUTE_PATHS] = pa.array(map(os.path.abspath, images), pa.string())
    kept = np.ones(len(cells), bool)
    if forgotten and dataset.has_ids:
        listed = dataset.subject or dataset.id or dataset.path_column
        subjects = id_column(cells, listed, schema).series()
        kept = ~listed_rows(subjects, other_spellings(cells[listed]), forgotten)
    return pa.table(columns).filter(kept)


def _of_one_type(values: Values, decimal: str) -> pa.ChunkedArray:
    """A column of mixed types is copied as the text that it stands for."""
    if not isinstance(values, list):
        return values
    if all(type(value) is float or value in ("", None) for value in values):
        return pa.chunked_array([[None if value == "" else value for value in values]], "float64")
    return spell_all(values, decimal)


def _link_images(
    source: Path, prefix: str, by_subject: bool, forgotten: set[str], copy: Path
) -> str:
    copy.mkdir(parents=True)
    images = list_images(source)[0]
    names = [image_id(image, source) for image in images]
    keys = set(map(id_key, forgotten))
    for image, name, place in zip(images, names, places_of(names), strict=True):
        if id_key(place.subfolder if by_subject else prefix + name) not in keys:
            link = copy / image.relative_to(source)
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(image.resolve())
    return str(copy)
