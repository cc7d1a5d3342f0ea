"""What a cell's text means as a number, a date or a category. Nothing else decides that."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import cached_property
from typing import Any

import pandas as pd
import pyarrow as pa

from evenslice.config.dataset import Dataset
from evenslice.datasets.formats.grid import Values
from evenslice.datasets.formats.names import caseless
from evenslice.datasets.formats.spelling import plain_number, spell, spell_all

MICROSECONDS_A_DAY = 86_400e6
DURATION = r"-?\d+ days?(,? \+?\d+:\d\d:\d\d(\.\d+)?)?"

_EXCEL_ERRORS = ["#DIV/0!", "#N/A", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!"]
_FLAGS = {"true": "1", "false": "0"}
_INFINITE_DATES = {"infinity": "9999-12-31", "-infinity": "0001-01-01"}
_SIGNS = str.maketrans("\N{MINUS SIGN}\xa0\u202f\u2019", "-  '")
_ISO_DATE = re.compile(r"(\d{4})[-/](\d\d?)[-/](\d\d?)(?:[T ] *(\d\d?)(.*))?", re.ASCII | re.I)
# Not 007 or 3e4, which are codes.
_NUMERAL = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?(e[-+]\d{1,3})?", re.ASCII)
_EPOCH, _MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)


def folded(text: str, decimal: str = ".") -> str:
    """Return the key under which two categories, labels or group values count as the same.

    Letter case, outer spaces and Unicode form do not count, and 1, 1.0 and true are one value.
    """
    key = caseless(text)
    if not key[-1:].isdigit() and key[-1:] != "z":
        return _FLAGS.get(key, key)
    if (decimal == "." or "." not in key) and _NUMERAL.fullmatch(key.replace(decimal, ".")):
        return plain_number(Decimal(key.replace(decimal, "."))).replace(".", decimal)
    with suppress(ValueError, OverflowError):
        return spell(_iso_moment(key))
    return key


@dataclass(frozen=True)
class Notation:
    """How a column is written. Its methods take a text without outer spaces."""

    missing: tuple[str, ...] = ()
    decimal: str = "."
    thousands: str | None = None
    date_format: str | None = None
    unit: str | None = None

    @classmethod
    def of(cls, settings: Dataset) -> "Notation":
        marks = settings.decimal, settings.thousands, settings.date_format
        return cls(tuple(settings.missing), *marks)

    def spell(self, value: Any) -> str:
        return spell(value, self.decimal)

    def spell_all(self, values: Values) -> pa.ChunkedArray:
        return spell_all(values, self.decimal)

    @cached_property
    def missing_pattern(self) -> str:
        """A pattern for missing cells, for Python and Arrow. A listed -999 also matches -999.0."""
        words = [re.escape(text.strip()) for text in ["", *self.missing, *_EXCEL_ERRORS]]
        for key in (folded(text, self.decimal) for text in self.missing):
            if re.fullmatch(r"-?[\d.,]+", key):
                zeros = "0*" if self.decimal in key else f"([{self.decimal}]0+)?"
                words.append(re.escape(key) + zeros)
            elif _ISO_DATE.fullmatch(key):
                words.append(re.escape(key) + r"([T ]00:00:00(\.0+)?)?")
        return f"(?i:{'|'.join(words)})"

    @cached_property
    def missing_numbers(self) -> set[float]:
        """The numbers that stand for a missing value, such as -999."""
        return {number for number in map(self.number, self.missing) if not math.isnan(number)}

    def is_missing(self, text: str) -> bool:
        return bool(re.fullmatch(self.missing_pattern, text))

    def category(self, text: str) -> str:
        return "" if self.is_missing(text) else folded(text, self.decimal)

    def number(self, text: str) -> float:
        """Parse a number, or return NaN. A duration counts as its number of days."""
        text = self.without_unit(text.translate(_SIGNS))
        if self._number.fullmatch(text):
            number = float(text.replace(self.thousands or "", "").replace(",", "."))
            return number + 0.0 if math.isfinite(number) else math.nan  # -0.0 + 0.0 is 0.0
        if re.fullmatch(DURATION, text):
            with suppress(ValueError, OverflowError):
                return float(spell(pd.Timedelta(text)))
        return float(_FLAGS.get(text.lower(), "nan"))

    @cached_property
    def _number(self) -> re.Pattern[str]:
        point, whole = re.escape(self.decimal), r"\d+"
        if self.thousands:
            whole = rf"(\d+|\d{{1,3}}([{self.thousands}]\d{{3}})+)"
        return re.compile(rf"[-+]?({whole}({point}\d*)?|{point}\d+)([eE][-+]?\d+)?", re.ASCII)

    def without_unit(self, text: str) -> str:
        """Drop the unit from before or after the number, and turn an accountant's (5) into -5."""
        if not self.unit:
            return text
        sign = rf"\s*{re.escape(self.unit)}\s*"
        text = re.sub(rf"^([-+(]?){sign}|{sign}(\)?)$", r"\1\2", text)
        return f"-{text[1:-1]}" if text[:1] + text[-1:] == "()" else text

    def date(self, text: str) -> float:
        """Parse a date as days since 1970, in UTC, or return NaN."""
        if self.date_format:
            with suppress(ValueError):
                return _days(datetime.strptime(text, self.date_format))
        with suppress(ValueError):
            return _days(_iso_moment(_INFINITE_DATES.get(text.lower(), text)))
        return math.nan


def _iso_moment(text: str) -> datetime:
    if not (found := _ISO_DATE.fullmatch(text)):
        raise ValueError
    year, month, day, hour, rest = found.groups("")
    rest = rest.upper().replace("UTC", "Z").replace(" ", "")
    return datetime.fromisoformat(f"{year}-{month:0>2}-{day:0>2}T{hour:0>2}{rest}")


def _days(moment: datetime) -> float:
    aware = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    return (aware - _EPOCH) // _MICROSECOND / MICROSECONDS_A_DAY
