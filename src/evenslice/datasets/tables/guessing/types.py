"""Infers whether a column holds numbers, dates or categories."""

import numpy as np
import pyarrow.compute as pc

from evenslice.config.dataset import ColumnType
from evenslice.datasets.tables.columns import Column, Texts, matches
from evenslice.datasets.tables.notation import DURATION

_MONTH = r"(?i:(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*)\.?"
LIKE_A_DATE = (
    rf"(\d{{1,4}}[-/.]\d{{1,2}}[-/.]\d{{1,2}}(\d\d)?|\d{{1,2}}[-/. ]*{_MONTH}[-/., ]*\d{{2,4}}"
    rf"|{_MONTH} \d{{1,2}},? \d{{4}})([T,: ].*)?"
)
LIKE_A_NUMBER = (
    r"[-+\x{2212}(<>$€£¥' ]*[.,]?\d[\d.,' \x{a0}\x{202f}\x{2019}]*([eE][-+]?\d+)?[-%)$€£¥ ]*"
)
# V12, A/5 21171, 12B or 3E4X. Not 70kg, which is a number with a unit.
_CODE = r"\pL.*\d.*|\d+-?\p{Lu}|\d+\pL+\d.*"
_LETTERS = r"\p{Lu}{1,2}( \p{Lu}{1,2})*"
# Fewer codes than this in a column of numbers may be typos.
FEWEST_CODES = 3
# Beyond this, a float cannot tell neighbouring whole numbers apart.
EXACT_UP_TO = 2.0**53


def infer_type(column: Column) -> ColumnType | None:
    """Go by most of the distinct values, so that a stray cell is an error and not a category."""
    if column.missing.all():
        return None
    if column.notation.unit:
        return "number"
    if (column.missing | ~np.isnan(column.plain_numbers)).all():
        return "number" if column.has_fractions or not _are_codes(column) else "category"
    values = pc.unique(column.present)
    dates = matches(values, LIKE_A_DATE)
    if column.notation.date_format and not np.isnan(column.notation.date(values[0].as_py())):
        return "date"
    if dates.mean() > 0.5:
        return "date"
    if matches(values, DURATION).all():
        return "number"
    is_mostly_numbers = matches(values, LIKE_A_NUMBER).mean() > 0.5
    return "number" if is_mostly_numbers and not _mixes_in_codes(column, values) else "category"


def code_length(column: Column) -> int | None:
    """The length of the shortest code, if one of that length has a leading zero."""
    if not len(padded := _padded(column)):
        return None
    codes = column.present.filter(matches(column.present, r"\d+"))
    shortest = [pc.min(pc.binary_length(texts)).as_py() for texts in (codes, padded)]
    return shortest[0] if shortest[0] == shortest[1] else None


def _padded(column: Column) -> Texts:
    zeros = column.present.filter(pc.starts_with(column.present, "0"))
    return zeros.filter(matches(zeros, r"0\d+"))


def _are_codes(column: Column) -> bool:
    """Whether its whole numbers have leading zeros, or more digits than a float holds."""
    is_long = (
        np.nanmin(np.abs(column.numbers)) > EXACT_UP_TO
        and matches(column.present, r"\d{16,40}").all()
    )
    return bool(is_long or len(_padded(column)))


def _mixes_in_codes(column: Column, values: Texts) -> bool:
    """Whether there are codes among its numbers, such as V12 or B, or levels, such as 3+."""
    others = ~column.missing & ~matches(column.texts, LIKE_A_NUMBER)
    patterns = [_CODE]
    if len(values) <= 20:
        patterns.append(r".*\d.*")
    if matches(values, _LETTERS).sum() >= FEWEST_CODES:
        patterns.append(_LETTERS)
    codes = others & matches(column.texts, "|".join(patterns))
    kinds = [len(pc.unique(column.texts.filter(mask))) for mask in (codes, others)]
    is_common = column.spread(codes).sum() >= max(FEWEST_CODES, len(column) / 500)
    return bool(is_common and 2 * kinds[0] >= kinds[1])
