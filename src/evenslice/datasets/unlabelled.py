"""New records to predict, read and encoded as a study's training records were."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from evenslice.config.dataset import TABLE_SUFFIXES, Dataset
from evenslice.datasets import columns
from evenslice.datasets.builtin.scenes import BIRD_CROP
from evenslice.datasets.cells import arrow_cells, read_cells
from evenslice.datasets.images import image_id
from evenslice.datasets.listing import SUFFIXES, list_images, resolve_path
from evenslice.datasets.pixels import decode_all
from evenslice.datasets.table import places_in
from evenslice.errors import EvensliceError, listing

ROWS_AT_ONCE = 50_000
IMAGES_AT_ONCE = 256
Unlabelled = tuple[list[str], Iterator[np.ndarray]]


def read_unlabelled(
    source: Path | pd.DataFrame, settings: Dataset, description: dict[str, Any]
) -> Unlabelled:
    """An id for each record, and the inputs in batches."""
    if description["layout"]["kind"] == "table":
        return _table(source, settings, description)
    if isinstance(source, pd.DataFrame) or source.suffix.lower() in TABLE_SUFFIXES:
        cells, name = _cells(source, settings, [settings.path_column])
        paths = [resolve_path(name, cell) for cell in cells[settings.path_column]]
        ids = cells.get(settings.id, cells[settings.path_column]).tolist()
    elif source.suffix.lower() in SUFFIXES and not source.is_dir():
        paths, ids = [source], [source.name]
    else:
        paths = list_images(source)[0]
        ids = [image_id(path, source) for path in paths]
        if not paths:
            raise EvensliceError(f"{source} holds no images.")
    size, _, channels = description["layout"]["shape"]
    crop = BIRD_CROP if settings.name in {"waterbirds", "cub"} else 1.0
    starts = range(0, len(paths), IMAGES_AT_ONCE)
    return ids, (decode_all(paths[at : at + IMAGES_AT_ONCE], size, channels, crop) for at in starts)


def _table(
    source: Path | pd.DataFrame, settings: Dataset, description: dict[str, Any]
) -> Unlabelled:
    cells, name = _cells(source, settings, list(description["types"]))
    places = places_in(name, cells)
    for column, length in description["code_lengths"].items():
        codes = columns.digit_codes(cells[column])
        for row, code in codes[codes.str.len() < length][:1].items():
            raise EvensliceError(
                f'{places[row]}: "{code}" in column "{column}" has lost its leading zeros. '
                "Keep the column as text; with pandas, read the file with dtype=str."
            )
    encoded = columns.encode(cells, description["types"], settings, places)
    ids = cells[settings.id] if settings.id in cells else map(str, range(len(cells)))
    return list(ids), iter(np.split(encoded, range(ROWS_AT_ONCE, len(encoded), ROWS_AT_ONCE)))


def _cells(
    source: Path | pd.DataFrame, settings: Dataset, needed: list[str]
) -> tuple[pd.DataFrame, str]:
    if isinstance(source, pd.DataFrame):
        name = "The data frame"
        mixed = {column: "str" for column, kind in source.dtypes.items() if kind == "object"}
        table = pa.Table.from_pandas(source.astype(mixed), preserve_index=False)
        cells = arrow_cells(Path(name), table, settings)
    else:
        name, cells = str(source), read_cells(source, settings, needed)
        if not settings.header:
            cells = _named_by_position(name, cells, settings, needed)
    if missing := [column for column in needed if column not in cells]:
        raise EvensliceError(
            f"{name} lacks the column {listing(missing)}, which the model was trained on. "
            "Add it; its cells may be empty."
        )
    if cells.empty:
        raise EvensliceError(f"{name} holds no records.")
    return cells, name


def _named_by_position(
    name: str, cells: pd.DataFrame, settings: Dataset, needed: list[str]
) -> pd.DataFrame:
    """Without a header, a file has either all the training columns or all but the label."""
    roles = [settings.label, settings.id, settings.subject, settings.split, *settings.ignore]
    width = max(int(column.removeprefix("column_")) for column in filter(None, [*needed, *roles]))
    names = [f"column_{number}" for number in range(1, width + 1)]
    if len(cells.columns) not in {width, width - 1}:
        raise EvensliceError(
            f"{name} has {len(cells.columns)} columns. With no header it needs the training "
            f"file's {width}, or all of them but the label."
        )
    return (
        cells
        if len(cells.columns) == width
        else cells.set_axis([n for n in names if n != settings.label], axis=1)
    )
