"""Finds, for `init`, the settings under which a new table's cells can be read.

A setting is proposed only if the cells can be parsed in just one way. Otherwise reading them raises
an error that names the setting.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import pyarrow.compute as pc

from evenslice.config.dataset import Dataset
from evenslice.datasets.tables.columns import Column
from evenslice.datasets.tables.inference import infer_type
from evenslice.datasets.tables.notation import LIKE_A_NUMBER, Notation, matches, without_unit

_SIGN = r"(?P<sign>%|[A-Z]{0,2}\p{Sc})"
_MARKS = [(".", ","), (".", " "), (".", "'"), (",", None), (",", "."), (",", " ")]
_DAYS = ["%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y", "%d.%m.%Y", "%Y.%m.%d", "%d-%b-%Y"]
_DAYS += ["%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y", "%d-%b-%y", "%d.%m.%y"]
_DAYS += ["%d/%m/%y", "%m/%d/%y", "%y/%m/%d"]
_TIMES = ["", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p"]
# V12, A/5 21171, 12B or 3E4X. Not 70kg, which is a number with a unit.
_CODE = r"\pL.*\d.*|\d+-?\p{Lu}|\d+\pL+\d.*"
# Fewer codes than this in a column of numbers may be typos.
FEWEST_CODES = 3


def guess_spellings(columns: list[Column], settings: Dataset) -> dict[str, Any]:
    """Some of `units`, `decimal`, `thousands`, `date_format` and `types`."""
    odd = [column for column in columns if _unparsed(column, "number").any()]
    units = {column.name: unit for column in odd if (unit := _unit(column))}
    columns = [
        _with(column, unit=units.get(column.name, column.notation.unit)) for column in columns
    ]
    kinds = {
        column.name: "number" if column.notation.unit else infer_type(column, _all_rows(column))
        for column in columns
    }
    found: dict[str, Any] = {"units": units}
    if not settings.model_fields_set & {"decimal", "thousands"}:
        found |= _marks([column for column in columns if kinds[column.name] == "number"])
    if not settings.date_format:
        found["date_format"] = _date_format([c for c in columns if kinds[c.name] == "date"])
    unexplained = (column for column in odd if column.name not in units)
    codes = [c.name for c in unexplained if kinds[c.name] != "date" and _holds_codes(c)]
    found["types"] = dict.fromkeys(codes, "category")
    return {key: value for key, value in found.items() if value}


def _all_rows(column: Column) -> np.ndarray:
    return np.ones(len(column), bool)


def _with(column: Column, **changes: Any) -> Column:
    return column.under(replace(column.notation, **changes))


def _unparsed(column: Column, kind: str) -> np.ndarray:
    return np.isnan(column.values(kind)) & ~column.missing


def _unit(column: Column) -> str | None:
    texts = column.texts.filter(~column.missing)[:1_000]
    signs = Counter(pc.struct_field(pc.extract_regex(texts, _SIGN), 0).drop_null().to_pylist())
    for sign, count in signs.most_common(1):
        is_number = matches(without_unit(texts, sign), LIKE_A_NUMBER)
        if not column.notation.unit and min(count, is_number.sum()) > len(texts) / 2:
            return str(sign)
    return None


def _marks(columns: list[Column]) -> dict[str, Any]:
    """The decimal and thousands marks under which most of these number columns can be read."""
    if sum(column.spread(_unparsed(column, "number")).sum() for column in columns) < 2:
        return {}
    marked = [c for c in columns if not matches(c.texts, r"[-+]?\d*").all()]
    readings = {
        (decimal, thousands): _read(
            (_with(column, decimal=decimal, thousands=thousands) for column in marked), "number"
        )
        for decimal, thousands in _MARKS
    }
    # Prefer marks that give money whole cents: $1,234 is not 1.234 dollars.
    money = {column.name for column in marked if column.notation.unit not in {None, "%"}}
    in_cents = {
        marks: reading
        for marks, reading in readings.items()
        if all(_is_in_cents(reading[name]) for name in money & reading.keys())
    }
    best = _only_best(in_cents, len(_read(marked, "number")))
    if not best or any(len(reading) > len(readings[best]) for reading in readings.values()):
        best = _only_best(readings, len(_read(marked, "number")))
    return {"decimal": best[0] if best[0] != "." else None, "thousands": best[1]} if best else {}


def _is_in_cents(amounts: np.ndarray) -> bool:
    return bool(np.allclose(amounts, amounts.round(2), rtol=0, atol=1e-6, equal_nan=True))


def _date_format(columns: list[Column]) -> str | None:
    columns = [column for column in columns if _unparsed(column, "date").any()]
    readings = {}
    for form in map("".join, product(_DAYS, _TIMES)) if columns else ():
        fitting = [
            _with(column, date_format=form) for column in columns if _first_fits(column, form)
        ]
        readings[form] = _read(fitting, "date")
    return _only_best(readings, 0)


def _first_fits(column: Column, form: str) -> bool:
    first = column.texts.slice(int(_unparsed(column, "date").argmax()), 1)
    return not np.isnan(Column("", first, None, Notation(date_format=form)).dates).any()


def _read(columns: Iterable[Column], kind: str) -> dict[str, np.ndarray]:
    """The values of the columns in which every cell can be read."""
    return {c.name: c.values(kind) for c in columns if not _unparsed(c, kind).any()}


def _only_best(readings: dict[Any, dict[str, np.ndarray]], to_beat: int) -> Any:
    """The setting that parses the most columns, over `to_beat`. None if tied ones disagree."""
    most = max(map(len, readings.values()), default=0)
    best = {setting: reading for setting, reading in readings.items() if len(reading) == most}
    distinct = {tuple((n, v.tobytes()) for n, v in reading.items()) for reading in best.values()}
    return next(iter(best)) if most > to_beat and len(distinct) == 1 else None


def _holds_codes(column: Column) -> bool:
    """Whether a column mixes numbers with codes, such as V12, or with levels, such as 3+."""
    others = _unparsed(column, "number")
    if not (~others & ~column.missing).any():
        return False
    codes = others & matches(column.texts, _CODE)
    if len(pc.unique(column.texts)) <= 20:
        codes |= others & matches(column.texts, r".*\d.*") & ~matches(column.texts, LIKE_A_NUMBER)
    rows = column.spread(codes).sum()
    return bool(rows >= max(FEWEST_CODES, len(column) / 500) and 2 * codes.sum() >= others.sum())
