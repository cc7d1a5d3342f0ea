"""Remarks on columns that can be read, but that the user should look at. They may quote cells."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow.compute as pc

from evenslice.datasets.tables.columns import Column, matches
from evenslice.datasets.tables.guessing.roles import why_useless
from evenslice.datasets.tables.guessing.types import EXACT_UP_TO, LIKE_A_NUMBER
from evenslice.datasets.tables.notation import folded
from evenslice.errors import listing

_CODE_NAME = re.compile(r"(?i:code|(^|[\W_])(id|cd|zip|type|category)$)|[a-z](Id|ID|Type)$")


def doubts_on_feature(column: Column, kind: str) -> Iterator[str]:
    name = column.name
    if column.missing.all():
        yield f'Column "{name}" is empty, so the model learns nothing from it.'
    elif kind == "text":
        return
    elif because := why_useless(column, kind, has_header=False):
        yield f'Column "{name}" is a feature, but is unlikely to help ({because}). Ignore it.'
    elif kind == "category":
        if alike := spelt_alike(pc.unique(column.present).to_pylist()):
            yield f'In "{name}", {listing(alike, 4)} differ only in spelling, and stay apart.'
        if 0 < (~np.isnan(column.plain_numbers)).sum() < len(column.present):
            yield f'Column "{name}" mixes numbers with text, and is read as categories.'
    elif kind == "number" and _may_be_codes(column):
        yield (
            f'Column "{name}" is read as numbers, but may hold codes. If it does, set types: '
            f"{{{name}: category}} (init --category)."
        )


def doubts_on_label(column: Column) -> Iterator[str]:
    labels = pc.unique(column.present)
    if len(labels) > 20 and matches(labels, LIKE_A_NUMBER).all():
        numbers = np.unique(column.plain_numbers[~column.missing])
        # Classes are numbered with few gaps.
        if not np.ptp(numbers) < 2 * len(numbers) or column.has_fractions:
            yield (
                f'The label "{column.name}" has {len(labels):,} different numbers, and each is '
                "taken for a class. If they are amounts, bin them into a few classes."
            )


def spelt_alike(values: Iterable[str]) -> list[str]:
    """Values that differ only in a last full stop or in inner spaces, and so may be one."""
    spellings: dict[str, dict[str, str]] = defaultdict(dict)
    for value in sorted(values):
        spellings["".join((key := folded(value)).removesuffix(".").split())].setdefault(key, value)
    return [value for alike in spellings.values() if len(alike) > 1 for value in alike.values()]


def _may_be_codes(column: Column) -> bool:
    if column.notation.unit or column.has_fractions:
        return False
    values = np.unique(column.numbers[~column.missing])
    if np.abs(values).max() > EXACT_UP_TO or (_CODE_NAME.search(column.name) and len(values) > 2):
        return True
    # A few long numbers of one length, far apart and not round, as shops or postcodes have.
    is_long = values[0] >= 10_000 and len(str(int(values[0]))) == len(str(int(values[-1])))
    is_few = 2 < len(values) <= len(column) / 20 and np.ptp(values) > 3 * len(values)
    return bool(is_long and is_few and (values % 10 > 0).mean() > 0.5)
