"""Guesses, for `init`, what each column of a new table is for."""

import re
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from evenslice.config.dataset import Dataset
from evenslice.datasets import columns
from evenslice.datasets.table import SPLITS

_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|guid|key|mrn)$|^id[\W_])|[a-z](Id|ID)$")
_NUMBER_NAME = re.compile(r"(?i)(#|[\W_](no|nr|number)\.?)$")
# A column gives the label away when it alone reaches this balanced accuracy.
TELLTALE = 0.97
MOST_SAMPLED = 10_000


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


def guess_roles(cells: pd.DataFrame, settings: Dataset) -> Roles:
    roles = Roles(id=settings.id, split=settings.split)
    taken = {settings.label, settings.id, settings.subject, settings.split}
    taken |= {*settings.groups, *settings.ignore, *settings.types}
    named_first = sorted(cells, key=lambda name: not _ID_NAME.search(name))
    for name in (name for name in named_first if name not in taken):
        values = cells[name][~columns.is_missing(cells[name], settings)]
        if len(values):
            _guess(roles, values, len(cells), settings)
    return roles


def _guess(roles: Roles, values: pd.Series, rows: int, settings: Dataset) -> None:
    name, distinct = str(values.name), values.nunique()
    kind, words = columns.infer_type(values, settings), values.str.count(r"\s+").mean() + 1
    is_code = kind == "number" and values.str.fullmatch(r"0\d+").any()
    is_many = distinct > max(20, len(values) / 2)
    is_id_like = bool(_ID_NAME.search(name)) or (kind == "number" and _counts_up(values, settings))
    is_id_like |= (is_code or bool(_NUMBER_NAME.search(name))) and distinct > max(20, rows / 10)
    is_token = words == 1 and is_many and (kind == "category" or is_code)
    if distinct == rows and (is_id_like or is_token) and not roles.id:
        roles.id = name
    elif is_id_like and distinct > max(10, rows / 200):
        roles.ignore[name] = "an id"
        roles.subjects += [name] * (distinct < len(values) and not settings.subject)
    elif kind == "category" and words > 4 and distinct > max(20, len(values) / 10):
        roles.ignore[name] = "free text"
    elif (kind == "category" or is_code) and is_many:
        roles.ignore[name] = "nearly every value is different"
    elif is_code:
        roles.codes.append(name)
    elif (
        distinct <= len(SPLITS) and len(values) == rows and not (roles.split or settings.test_file)
    ):
        parts = values.str.lower().map(SPLITS)
        if parts.notna().all() and {"train", "test"} <= set(parts):
            roles.split = name


def _counts_up(values: pd.Series, settings: Dataset) -> bool:
    numbers = np.sort(columns.parse_numbers(values, settings))
    return len(numbers) > 20 and bool((np.diff(numbers) == 1).mean() > 0.9 and values.is_unique)


def telltales(cells: pd.DataFrame, types: dict[str, str], settings: Dataset) -> list[str]:
    """The features from which a small tree, alone, tells the label of rows that it has not seen."""
    from sklearn.tree import DecisionTreeClassifier

    labelled = cells[~columns.is_missing(cells[settings.label], settings)]
    sample = labelled.sample(min(len(labelled), MOST_SAMPLED), random_state=0)
    labels = sample[settings.label].factorize()[0]
    found = []
    for name, kind in types.items():
        parse = columns.parse_dates if kind == "date" else columns.parse_numbers
        values = (
            sample[name].factorize()[0] if kind == "category" else parse(sample[name], settings)
        )
        ranks = pd.Series(values).rank(method="dense").fillna(0).to_numpy()[:, None]
        tree = DecisionTreeClassifier(max_leaf_nodes=32 + 2 * int(labels.max()), random_state=0)
        right = pd.Series(tree.fit(ranks[::2], labels[::2]).predict(ranks[1::2]) == labels[1::2])
        recalls = right.groupby(labels[1::2]).mean()
        if len(recalls) > 1 and recalls.mean() >= TELLTALE:
            found.append(name)
    return found
