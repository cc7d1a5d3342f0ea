"""The settings that `init` proposes for a new table, from one parse of it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from evenslice.config.base import MOST_GROUP_VALUES
from evenslice.config.dataset import Dataset
from evenslice.config.loading import validate_dataset
from evenslice.datasets.guessing.path_columns import guess_path_column, named_like_images
from evenslice.datasets.guessing.roles import FREE_TEXT, Roles, guess_roles
from evenslice.datasets.guessing.spellings import guess_spellings
from evenslice.datasets.images.reading import image_table_source, read_images
from evenslice.datasets.source import Source
from evenslice.datasets.tables.cells import Cells
from evenslice.datasets.tables.columns import Column
from evenslice.datasets.tables.table import read_table_cells, table_source
from evenslice.errors import EvensliceError, listing, suggestion

_IMAGE_KEYS = {"image_size", "path_column", "image_folder"}
# With over this many groups, and a median size under this, the worst group's error is noise.
MANY_GROUPS, FEW_RECORDS = 10, 100


@dataclass
class Proposal:
    # The dataset's settings, as they will be written.
    given: dict[str, Any]
    roles: Roles = field(default_factory=Roles)
    # What was found, and what the user should look at.
    remarks: list[str] = field(default_factory=list)
    cells: Cells | None = None

    def source(self, settings: Dataset) -> Source:
        if self.cells is None:
            return read_images(settings, {})
        read = table_source if settings.table else image_table_source
        return read(self.cells.under(settings), settings, {})


def propose(file: str, options: dict[str, Any]) -> Proposal:
    given = {"table": file} | {key: v for key, v in options.items() if key not in _IMAGE_KEYS}
    settings = validate_dataset(given)
    cells = read_table_cells(settings, {})
    proposal = Proposal(given, cells=cells)
    taken = {settings.label, settings.id, settings.subject, settings.split}
    taken |= {*settings.ignore, *settings.types}
    if paths := _path_column(file, cells, settings, options):
        proposal.roles = guess_roles(cells, settings, {*taken, paths["path_column"]})
        found = {"id": proposal.roles.id, "split": proposal.roles.split}
        proposal.given = {"images": file} | options | paths | {k: v for k, v in found.items() if v}
        proposal.remarks.append(
            f'The column "{paths["path_column"]}" names images, so they are the input. To learn '
            "from the table's cells instead, --ignore it."
        )
    else:
        proposal.given |= options
        found = guess_spellings(
            [c for c in cells.columns.values() if c.name not in taken], settings
        )
        for key, value in found.items():
            proposal.given[key] = given.get(key, {}) | value if isinstance(value, dict) else value
        settings = validate_dataset(proposal.given)
        proposal.cells = cells = cells.under(settings)
        _add_roles(proposal, cells, settings, {*taken, *settings.groups})
        proposal.remarks += _spelling_remarks(found, proposal.roles.id)
    for name in settings.group_columns:
        if name not in settings.bins:
            _look_at_group(proposal, cells[name])
    return proposal


def _path_column(
    file: str, cells: Cells, settings: Dataset, options: dict[str, Any]
) -> dict[str, str]:
    names = [name for name in cells.columns if name not in {settings.label, *settings.ignore}]
    if not (named := options.get("path_column")):
        found = guess_path_column(file, cells, names, options.get("image_folder"))
        if not found and "image_folder" in options:
            raise EvensliceError(
                f"No column of {file} names images in {options['image_folder']}. Check the folder, "
                "which is relative to the table, or give --path-column."
            )
        return found
    if named not in names:
        hint = suggestion(named, names)
        raise EvensliceError(f'path_column: {file} has no column "{named}". {hint}')
    return {"path_column": named} | guess_path_column(
        file, cells, [named], options.get("image_folder")
    )


def _spelling_remarks(found: dict[str, Any], id_column: str | None) -> Iterator[str]:
    for key, value in found.items():
        if key == "units":
            signs = ", ".join(f'{sign} in "{name}"' for name, sign in value.items())
            yield f"Read as numbers, without the sign: {signs}. This is written under units."
        elif key != "types":
            yield f'The cells can be read in only one way, so {key} is set to "{value}".'
        elif codes := [name for name in value if name != id_column]:
            yield (
                f"Read as categories, because of codes among their numbers: {listing(codes, 24)}. "
                "This is written under types."
            )


def _add_roles(proposal: Proposal, cells: Cells, settings: Dataset, taken: set[str | None]) -> None:
    proposal.roles = roles = guess_roles(cells, settings, taken)
    ignore = [*settings.ignore, *roles.ignore]
    others = {settings.label, settings.subject, roles.id, roles.split, *ignore}
    found = {
        "id": roles.id,
        "split": roles.split,
        "features": [name for name in cells.columns if name not in others],
        "ignore": ignore,
        "types": {name: kind for name, kind in settings.types.items() if name != roles.id}
        | dict.fromkeys(roles.codes, "category"),
    }
    proposal.given.pop("types", None)
    proposal.given |= {key: value for key, value in found.items() if value}
    unopened = [
        f'"{name}" may name images, but none was found beside the table. If it does, give '
        f"--path-column {name} and --image-folder FOLDER."
        for name in named_like_images([*roles.ignore, roles.id or ""])
    ]
    proposal.remarks += [f"Warning: {remark}" for remark in unopened]
    if not found["features"]:
        reasons = [f'"{name}" is left out ({why}).' for name, why in roles.ignore.items()]
        if FREE_TEXT in roles.ignore.values():
            reasons.append("evenslice does not learn from text: turn it into columns of numbers.")
        reasons += [f'"{roles.id}" is the id.'] * bool(roles.id)
        nothing = f"{settings.source} has no column to learn from."
        raise EvensliceError(" ".join([nothing, *reasons[-8:], *unopened]))


def _look_at_group(proposal: Proposal, column: Column) -> None:
    sizes = column.series(missing_as="").value_counts()
    is_numeric = not np.isnan(column.numbers[~column.missing]).any()
    if len(sizes) <= MANY_GROUPS or (sizes.median() >= FEW_RECORDS and not is_numeric):
        return
    what = (
        f'Warning: the group "{column.name}" has {len(sizes):,} values, and their median '
        f"size is {sizes.median():,.0f}. The worst of many small groups is mostly noise."
    )
    if not is_numeric:
        proposal.remarks.append(f"{what} Merge its rare values.")
        return
    thirds = np.nanquantile(column.spread(column.numbers), [1 / 3, 2 / 3])
    cuts = sorted({float(f"{cut:.2g}") for cut in thirds})
    shown = [int(cut) if cut.is_integer() else cut for cut in cuts]
    if len(sizes) > MOST_GROUP_VALUES:
        proposal.given["bins"] = proposal.given.get("bins", {}) | {column.name: shown}
        proposal.remarks.append(f"{what} It is cut at {shown}, which is written under bins.")
    else:
        proposal.remarks.append(
            f"{what} Cut it into ranges, with bins: {{{column.name}: {shown}}}."
        )
