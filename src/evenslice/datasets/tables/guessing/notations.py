"""Finds how a table writes its numbers and dates.

A notation is taken only if the cells can be read in just one way. Otherwise reading them raises an
error that names the setting.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pandas.tseries.api import guess_datetime_format

from evenslice.datasets.tables.columns import Column, matches
from evenslice.datasets.tables.guessing.types import LIKE_A_NUMBER

_SIGN = r"(?P<sign>%|[A-Z]{0,2}\p{Sc})"
_MARKS = [(".", ","), (".", " "), (".", "'"), (",", None), (",", "."), (",", " ")]
# The three fields of a day, what stands between them, and a time.
_DAY = re.compile(r"(\d+|[^\W\d]+)(\W*)(\d+|[^\W\d]+)(\W*)(\d+)(?:([T,: ]+)(.+))?")
SAMPLED = 1_000


def guess_unit(column: Column) -> str | None:
    if column.all_numbers is not None:
        return None
    texts = column.present[:SAMPLED]
    signs = Counter(pc.struct_field(pc.extract_regex(texts, _SIGN), 0).drop_null().to_pylist())
    for sign, count in signs.most_common(1):
        bare = map(replace(column.notation, unit=sign).without_unit, texts.to_pylist())
        if min(count, matches(pa.array(bare), LIKE_A_NUMBER).sum()) > len(texts) / 2:
            return str(sign)
    return None


def guess_marks(columns: list[Column], fewest: int = 2) -> tuple[str, str | None] | None:
    """Find the decimal and thousands marks under which the most of these columns can be read.

    It returns None if fewer cells than `fewest` are unreadable as they are, since those may be
    typos.
    """
    if sum(c.spread(np.isnan(c.plain_numbers) & ~c.missing).sum() for c in columns) < fewest:
        return None
    marked = [column for column in columns if not matches(column.present, r"[-+]?\d*").all()]
    readings = {
        (decimal, thousands): _read(marked, "number", decimal=decimal, thousands=thousands)
        for decimal, thousands in _MARKS
    }
    # Prefer marks that give money whole cents: $1,234 is not 1.234 dollars.
    money = {column.name for column in marked if column.notation.unit not in {None, "%"}}
    in_cents = {
        marks: reading
        for marks, reading in readings.items()
        if all(_is_in_cents(reading[name]) for name in money & reading.keys())
    }
    to_beat = len(_read(marked, "number"))
    best = _only_best(in_cents, to_beat)
    if not best or any(len(reading) > len(readings[best]) for reading in readings.values()):
        best = _only_best(readings, to_beat)
    return best


def _is_in_cents(amounts: np.ndarray) -> bool:
    return bool(np.allclose(amounts, amounts.round(2), rtol=0, atol=1e-6, equal_nan=True))


def guess_date_formats(columns: list[Column]) -> dict[str, str]:
    """Find each column's format. One that fits two follows the table's other date columns."""
    fitting = {column.name: _fitting_formats(column) for column in columns}
    found = {name: form for name, forms in fitting.items() if (form := _only_best(forms, 0))}
    orders = {form[:5].lower() for form in found.values()}
    for name, readings in fitting.items():
        if len(alike := [form for form in readings if form[:5].lower() in orders]) == 1:
            found.setdefault(name, alike[0])
    return found


def _fitting_formats(column: Column) -> dict[str, dict[str, np.ndarray]]:
    unread = column.texts.filter(np.isnan(column.dates) & ~column.missing)[:50]
    forms = sorted({form for text in unread.to_pylist() for form in _formats_like(text)})
    readings = {form: _read([column], "date", date_format=form) for form in forms}
    return {form: reading for form, reading in readings.items() if reading}


def ambiguity(column: Column, kind: str) -> str | None:
    """Say in a sentence if the whole column can be read in several ways that disagree."""
    if kind == "date":
        readings = {f'"{form}"': one for form, one in _fitting_formats(column).items()}
    else:
        readings = {
            f'"{decimal}" as the decimal mark': one
            for decimal, thousands in _MARKS
            if (one := _read([column], kind, decimal=decimal, thousands=thousands))
        }
    if any("%y" in way for way in readings):
        return "Its years have two digits, which do not tell the century."
    if len(readings) > 1 and not _only_best(readings, 0):
        return f"It is ambiguous: it can be read with {' or with '.join(readings)}."
    expected = column.numbers if kind == "number" else column.dates
    for way, reading in readings.items():
        if (differs := (reading[column.name] != expected) & ~np.isnan(expected)).any():
            cell = column.texts[int(differs.argmax())].as_py()
            return f'It is ambiguous: it can be read with {way}, but that changes "{cell}".'
    return None


def _formats_like(text: str) -> Iterator[str]:
    """Yield the formats that could fit. pandas can guess the time, but no day like 13/01/20."""
    if not (found := _DAY.fullmatch(text)):
        return
    first, gap, second, other_gap, third, before_time, time = found.groups("")
    clock = (time and guess_datetime_format(f"2000-01-13 {time}")) or ""
    for order in ("dmy", "mdy", "ymd"):
        fields = dict(zip(order, (first, second, third), strict=True))
        month_name = "%b" if len(fields["m"]) == 3 else "%B"
        month = "%m" if fields["m"].isdigit() else month_name
        codes = {"d": "%d", "m": month, "y": "%Y" if len(fields["y"]) == 4 else "%y"}
        a, b, c = map(codes.get, order)
        # Nobody writes 01.13.25 or 25-Jan-13 for the 13th of January 2025.
        is_odd = (order == "mdy" and gap == ".") or (a == "%y" and (gap == "." or b != "%m"))
        if not is_odd:
            yield f"{a}{gap}{b}{other_gap}{c}{before_time}{clock.partition(' ')[2]}"


def _read(columns: list[Column], kind: str, **changes: Any) -> dict[str, np.ndarray]:
    """Parse the columns with a changed notation, and keep those in which every cell can be read."""
    readings = {}
    for column in (one.under(replace(one.notation, **changes)) for one in columns):
        first = map(getattr(column.notation, kind), column.present[:50].to_pylist())
        if not np.isnan(list(first)).any():
            values = column.numbers if kind == "number" else column.dates
            if not np.isnan(values[~column.missing]).any():
                readings[column.name] = values
    return readings


def _only_best(readings: dict[Any, dict[str, np.ndarray]], to_beat: int) -> Any:
    """Return the notation that reads the most columns, if that is more than `to_beat`.

    It returns None if several are tied and give different values.
    """
    most = max(map(len, readings.values()), default=0)
    best = {setting: reading for setting, reading in readings.items() if len(reading) == most}
    distinct = {tuple((n, v.tobytes()) for n, v in reading.items()) for reading in best.values()}
    return next(iter(best)) if most > to_beat and len(distinct) == 1 else None
