"""Guesses, for `init`, what each column of a new table is for."""

import re
from dataclasses import dataclass, field

import numpy as np
import pyarrow.compute as pc

from evenslice.config.dataset import Dataset
from evenslice.datasets.records.splits import SPLITS
from evenslice.datasets.tables.cells import Cells
from evenslice.datasets.tables.columns import Column
from evenslice.datasets.tables.inference import infer_type
from evenslice.datasets.tables.notation import matches

_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|guid|key|mrn)$|^id[\W_])|[a-z](Id|ID)$")
_NUMBER_NAME = re.compile(
    r"(?i:#|[\W_](no|nr|nbr|num|number|ref)\.?)$|[a-z](No|Nr|Nbr|Num|Number)$"
)
_PERSON_NAME = re.compile(
    r"(?i)(pat(ient)?|pt|cust(omer)?|client|member|user|person|subj(ect)?|participant|respondent"
    r"|student|emp(loyee)?|acc(oun)?t|household|donor|borrower|subscriber)"
    r"[\W_]*(id|no|nr|nbr|num|number|ref|code|hash|name|#)?\.?"
)
FREE_TEXT = "free text"


@dataclass
class Roles:
    id: str | None = None
    split: str | None = None
    # Id-like columns that repeat.
    subjects: list[str] = field(default_factory=list)
    # Why each is left out.
    ignore: dict[str, str] = field(default_factory=dict)
    # Numbers with leading zeros, such as postcodes.
    codes: list[str] = field(default_factory=list)


def guess_roles(cells: Cells, settings: Dataset, taken: set[str | None]) -> Roles:
    """For the columns that are not `taken`."""
    roles = Roles(id=settings.id, split=settings.split)
    for name in sorted(cells.columns, key=lambda name: not _ID_NAME.search(name)):
        if name in taken:
            continue
        if cells[name].missing.all():
            roles.ignore[name] = "empty"
        elif name in settings.types or _is_named(name) or not _is_measurement(cells[name]):
            _guess(roles, cells[name], settings)
    return roles


def _is_measurement(column: Column) -> bool:
    numbers = column.numbers[~column.missing]
    return bool(column.notation.unit) or (not np.isnan(numbers).any() and (numbers % 1 > 0).any())


def _is_named(name: str) -> bool:
    return bool(_ID_NAME.search(name) or _PERSON_NAME.fullmatch(name))


def _guess(roles: Roles, column: Column, settings: Dataset) -> None:
    name, rows = column.name, len(column)
    values = pc.unique(column.texts.filter(~column.missing))
    distinct, filled = len(values), int(column.spread(~column.missing).sum())
    kind = settings.types.get(name) or infer_type(column, np.ones(rows, bool))
    words = 1 + (kind == "category" and pc.mean(pc.count_substring(values, " ")).as_py())
    is_code = kind == "number" and matches(values, r"0\d+").any()
    is_many = distinct > max(20, filled / 2)
    # pandas and R write their row names under no name.
    is_row_name = name == "column_1" and settings.header and distinct == rows
    is_id_like = _is_named(name) or is_row_name or (distinct == filled and _counts_up(column))
    is_id_like |= (is_code or bool(_NUMBER_NAME.search(name))) and distinct > max(20, rows / 10)
    is_token = words == 1 and is_many and (kind == "category" or is_code)
    if distinct == rows and (is_id_like or is_token) and not roles.id:
        roles.id = name
    elif is_id_like and distinct > max(10, min(rows / 200, 1_000)):
        roles.ignore[name] = "an id"
        roles.subjects += [name] * (distinct < filled and not settings.subject)
    elif words > 4 and distinct > max(20, filled / 10):
        roles.ignore[name] = FREE_TEXT
    elif (kind == "category" or is_code) and is_many:
        roles.ignore[name] = "nearly every value is different"
    elif is_code:
        roles.codes.append(name)
    elif distinct <= len(SPLITS) and filled == rows and not (roles.split or settings.test_file):
        parts = {SPLITS.get(value.lower()) for value in values.to_pylist()}
        if None not in parts and {"train", "test"} <= parts:
            roles.split = name


def _counts_up(column: Column) -> bool:
    numbers = np.sort(column.numbers[~column.missing])
    return len(numbers) > 20 and bool((np.diff(numbers) == 1).mean() > 0.9)
