"""The settings that `init` proposes for a new table, from one parse of it."""

from dataclasses import dataclass, field
from typing import TypedDict

import numpy as np
import pyarrow.compute as pc

from evenslice.config.base import MOST_GROUP_VALUES
from evenslice.config.dataset import Dataset
from evenslice.config.loading import validate_dataset
from evenslice.datasets.formats.names import Names
from evenslice.datasets.images.reading import image_table_source, read_images
from evenslice.datasets.proposing.path_columns import (
    ImageColumn,
    guess_path_column,
    named_like_images,
)
from evenslice.datasets.source import SPLITS, Source
from evenslice.datasets.sources.listing import is_divided
from evenslice.datasets.tables.cells import Cells
from evenslice.datasets.tables.columns import Column
from evenslice.datasets.tables.guessing import roles
from evenslice.datasets.tables.guessing.schemas import infer_schema
from evenslice.datasets.tables.in_parts import spread_out_rows
from evenslice.datasets.tables.notation import Notation
from evenslice.datasets.tables.schema import ColumnSchema, Schema
from evenslice.datasets.tables.table import read_table_cells, table_source
from evenslice.errors import EvensliceError, listing, suggestion

_IMAGE_KEYS = {"image_size", "path_column", "image_folder"}
# With over this many groups, and a median size under this, the worst group's error is noise.
MANY_GROUPS, FEW_RECORDS = 10, 100
_ONLY_WAY = 'The cells can be read in only one way, so {} is set to "{}".'


class DatasetOptions(TypedDict, total=False):
    """The keys of a `Dataset` that `init` looks at or sets. Its other options pass through."""

    table: str
    query: str
    database: str
    images: str
    id: str
    subject: str
    split: str
    features: list[str]
    ignore: list[str]
    types: dict[str, str]
    units: dict[str, str]
    bins: dict[str, list[float]]
    decimal: str
    thousands: str
    date_format: str
    path_column: str
    image_folder: str
    image_size: int


@dataclass
class Proposal:
    # The dataset's settings, as they will be written.
    given: DatasetOptions
    # What was found, and what the user should look at.
    remarks: list[str] = field(default_factory=list)
    cells: Cells | None = None
    # Why each column that the user did not name is left out.
    left_out: dict[str, str] = field(default_factory=dict)
    # Columns of repeating ids, whose names do not show that they are a person's.
    possible_subjects: list[str] = field(default_factory=list)
    # How many of the table's rows each of `cells` stands for.
    scale: float = 1

    def source(self, settings: Dataset) -> Source:
        if self.cells is None:
            return read_images(settings, {})
        notation = Notation.of(settings)
        self.cells.columns = {n: c.under(notation) for n, c in self.cells.columns.items()}
        return (image_table_source if settings.images else table_source)(self.cells, settings, {})


def propose(file: str, options: DatasetOptions) -> Proposal:
    """Propose settings for a table. If `database` is among the options, `file` is a query."""
    source: DatasetOptions = {"query": file} if "database" in options else {"table": file}
    settings = validate_dataset(
        {k: v for k, v in (source | options).items() if k not in _IMAGE_KEYS}
    )
    remarks: list[str] = []
    if is_divided(settings):
        cells, rows = spread_out_rows(settings, remarks)
    else:
        rows = len(cells := read_table_cells(settings, {}))
    schema = infer_schema(cells, np.ones(len(cells), bool), settings)
    paths: ImageColumn = (
        {} if is_divided(settings) else _path_column(file, cells, settings, options)
    )
    if paths:
        source = {"images": file}
    proposal = Proposal({**source, **options, **paths}, remarks, cells)
    if rows > len(cells):
        proposal.scale = rows / len(cells)
        proposal.remarks.append(f"These counts are of {len(cells):,} of the table's {rows:,} rows.")
    taken = set(map(cells.names.spelling, [*settings.ignore, paths.get("path_column", "")]))
    free = {name: entry for name, entry in schema.columns.items() if name not in taken}
    proposal.left_out = {name: entry.because for name, entry in free.items() if entry.because}
    _name_records_and_people(proposal, cells)
    for name in roles.export_dates(cells, schema):
        if name in free and not Names([*settings.groups, *settings.types]).find(name):
            proposal.left_out[name] = roles.EXPORT_DATE
            proposal.remarks.append(
                f'"{name}" comes from the names of the folders, and seems to date the export, so '
                "it is left out. If it describes the records, move it from ignore to features."
            )
            del free[name]
    # The schema leaves free text out until it is asked for, which the written config does.
    features = [
        name for name, entry in free.items() if name in schema.types or _is_free_text(entry, paths)
    ]
    proposal.left_out = {n: why for n, why in proposal.left_out.items() if n not in features}
    splits = (name for name in features if _names_splits(cells[name]))
    if not (settings.split or settings.test_file) and (split := next(splits, None)):
        proposal.given["split"] = split
    if paths:
        proposal.remarks.append(
            f'The column "{paths["path_column"]}" names images, so they are the input. To learn '
            "from the table's cells instead, --ignore it."
        )
    else:
        features = [name for name in features if name != proposal.given.get("split")]
        _add_features(proposal, features, schema, settings, cells)
    for name in settings.group_columns:
        if name not in settings.bins:
            notation = Notation(tuple(schema.missing), schema.decimal, schema.thousands)
            _look_at_group(proposal, name, cells[name].under(notation))
    return proposal


def _is_free_text(entry: ColumnSchema, paths: ImageColumn) -> bool:
    return entry.because == roles.FREE_TEXT and entry.type == "text" and not paths


def _name_records_and_people(proposal: Proposal, cells: Cells) -> None:
    given, left_out = proposal.given, proposal.left_out
    for name in sorted(left_out, key=lambda name: not roles.is_named_like_an_id(name)):
        if left_out[name] not in {roles.AN_ID, roles.NEAR_UNIQUE}:
            continue
        values, is_full = pc.unique(cells[name].present), not cells[name].missing.any()
        if len(values) == len(cells):
            is_token = (
                left_out[name] == roles.AN_ID or not pc.any(pc.match_substring(values, " ")).as_py()
            )
            if is_token and "id" not in given:
                given["id"] = name
        elif (
            left_out[name] == roles.AN_ID
            and len(values) < cells[name].spread(~cells[name].missing).sum()
        ):
            proposal.possible_subjects.append(name)
            if roles.is_named_like_a_person(name) and is_full and "subject" not in given:
                given["subject"] = name
                proposal.remarks.append(
                    f'"{name}" repeats, so it is the subject: its records stay in one split, and '
                    "are forgotten together. If it names no person, move it to ignore."
                )
    if "subject" in given:
        proposal.possible_subjects.clear()
    for name in (given.get("id", ""), given.get("subject", "")):
        left_out.pop(name, None)


def _names_splits(column: Column) -> bool:
    values = pc.unique(column.texts[:100]).to_pylist()
    if not all(value.lower() in SPLITS for value in values):
        return False
    parts = {SPLITS.get(value.lower()) for value in pc.unique(column.texts).to_pylist()}
    return None not in parts and {"train", "test"} <= parts


def _path_column(
    file: str, cells: Cells, settings: Dataset, options: DatasetOptions
) -> ImageColumn:
    taken = set(map(cells.names.spelling, [str(settings.label), *settings.ignore]))
    names = [name for name in cells.columns if name not in taken]
    if not (named := options.get("path_column")):
        found = guess_path_column(file, cells, names, options.get("image_folder"))
        if not found and "image_folder" in options:
            raise EvensliceError(
                f"No column of {file} names images in {options['image_folder']}. Check the folder, "
                "which is relative to the table, or give --path-column."
            )
        return found
    if (named := cells.names.spelling(named)) not in names:
        hint = suggestion(named, names)
        raise EvensliceError(f'path_column: {file} has no column "{named}". {hint}')
    found = guess_path_column(file, cells, [named], options.get("image_folder"))
    return {"path_column": named, **found}


def _add_features(
    proposal: Proposal, features: list[str], schema: Schema, settings: Dataset, cells: Cells
) -> None:
    """Write out what the schema would hold anyway, so that the user sees it and can change it."""
    entries = {name: schema.columns[name] for name in features}
    formats = {entry.date_format for entry in entries.values()} - {None}
    given, remarks = proposal.given, proposal.remarks
    units = {name: entry.unit for name, entry in entries.items() if entry.unit}
    if units and units != settings.units:
        given["units"] = given.get("units", {}) | units
        signs = ", ".join(f'{sign} in "{name}"' for name, sign in units.items())
        remarks.append(f"Read as numbers, without the sign: {signs}. This is written under units.")
    if schema.decimal not in {".", settings.decimal}:
        given["decimal"] = schema.decimal
        remarks.append(_ONLY_WAY.format("decimal", schema.decimal))
    if schema.thousands and schema.thousands != settings.thousands:
        given["thousands"] = schema.thousands
        remarks.append(_ONLY_WAY.format("thousands", schema.thousands))
    if len(formats) == 1 and (form := formats.pop()) and form != settings.date_format:
        given["date_format"] = form
        remarks.append(_ONLY_WAY.format("date_format", form))
    codes = {
        name: "category"
        for name, entry in entries.items()
        if entry.type == "category" and not np.isnan(cells[name].plain_numbers).all()
    }
    if codes and codes != settings.types:
        given["types"] = given.get("types", {}) | codes
        remarks.append(
            f"Read as categories, because they hold codes: {listing(codes, 24)}. "
            "This is written under types."
        )
    if texts := [name for name, entry in entries.items() if entry.type == "text"]:
        given["types"] = given.get("types", {}) | dict.fromkeys(texts, "text")
        remarks.append(
            f"Read as free text: {listing(texts)}. This is written under types. If the model "
            "should not learn from it, add it to ignore."
        )
    if features:
        given["features"] = features
    if ignore := [*settings.ignore, *proposal.left_out]:
        given["ignore"] = ignore
    proposal.remarks += [
        f'Warning: "{name}" may name images, but none was found beside the table. If it does, give '
        f"--path-column {name} and --image-folder FOLDER."
        for name in named_like_images([*proposal.left_out, proposal.given.get("id", "")])
    ]


def _look_at_group(proposal: Proposal, name: str, column: Column) -> None:
    sizes = column.series(missing_as="").value_counts()
    is_numeric = not np.isnan(column.numbers[~column.missing]).any()
    if len(sizes) <= MANY_GROUPS or (sizes.median() >= FEW_RECORDS and not is_numeric):
        return
    what = (
        f'Warning: the group "{name}" has {len(sizes):,} values, and their median '
        f"size is {sizes.median():,.0f}. The worst of many small groups is mostly noise."
    )
    if not is_numeric:
        proposal.remarks.append(f"{what} Merge its rare values.")
        return
    thirds = np.nanquantile(column.spread(column.numbers), [1 / 3, 2 / 3])
    cuts = sorted({float(f"{cut:.2g}") for cut in thirds})
    shown = [int(cut) if cut.is_integer() else cut for cut in cuts]
    if len(sizes) > MOST_GROUP_VALUES:
        proposal.given["bins"] = proposal.given.get("bins", {}) | {name: shown}
        proposal.remarks.append(f"{what} It is cut at {shown}, which is written under bins.")
    else:
        proposal.remarks.append(f"{what} Cut it into ranges, with bins: {{{name}: {shown}}}.")
