"""One text for each typed value, whatever its container, width or unit.

`spell` defines it. `spell_all` gives the same texts for a whole column, more quickly.
"""

from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from evenslice.datasets.formats.grid import Values

TEXT = pa.large_string()
_DAY = timedelta(days=1)
_FIRST, _LAST = np.datetime64(date.min), np.datetime64(date.max)


class NotOneValue(ValueError):
    """A cell holds a list, a mapping or the like."""


def spell(value: Any, decimal: str = ".") -> str:
    """Write a value as text. A missing one is empty, a duration is in days and a time in UTC."""
    if isinstance(value, str):
        return value
    if isinstance(value, float | np.float32 | Decimal):
        return plain_number(Decimal(str(value))).replace(".", decimal)
    if isinstance(value, np.datetime64 | np.timedelta64):
        value = value.astype(f"{value.dtype.char}8[us]")
    if isinstance(value, np.generic) and not isinstance(value, np.longdouble):
        return spell(value.item(), decimal)
    if value is None or value is pd.NA or value is pd.NaT:
        return ""
    if isinstance(value, datetime):
        moment = value.astimezone(UTC) if value.tzinfo else value
        day = str(moment.date())
        return day if moment.time() == time() else f"{day} {moment.time()}"
    if isinstance(value, timedelta):
        return spell(timedelta(value.days, value.seconds, value.microseconds) / _DAY, decimal)
    if isinstance(value, pa.MonthDayNano):
        days, microseconds = 30 * value.months + value.days, value.nanoseconds // 1_000
        return spell(timedelta(days, 0, microseconds), decimal)
    if isinstance(value, bytes):
        with suppress(UnicodeError):
            return value.decode()
        return value.hex()
    if isinstance(value, np.ndarray) and not value.ndim:
        return spell(value[()], decimal)
    if isinstance(value, list | tuple | set | dict | np.ndarray):
        raise NotOneValue
    return str(value)


def plain_number(number: Decimal) -> str:
    """Write a number as a person would: 417 and not 417.00, 12000000000 and not 1.2e+10."""
    if not number.is_finite():
        return "" if number.is_nan() else str(float(number))
    digits = f"{number:f}" if number else "0"
    return digits.rstrip("0").rstrip(".") if "." in digits else digits


def spell_all(values: Values, decimal: str = ".") -> pa.ChunkedArray:
    if isinstance(values, list):
        return pa.chunked_array([[spell(value, decimal) for value in values]], TEXT)
    kind = values.type
    if is_plain(values):
        return values.cast(TEXT).fill_null("")
    if pa.types.is_float32(kind) or pa.types.is_float64(kind):
        texts = values.cast(TEXT).fill_null("").combine_chunks()
        odd = pc.or_(pc.match_substring(texts, "e"), pc.is_in(texts, pa.array(["nan", "-0"], TEXT)))
        plain = [plain_number(Decimal(text)) for text in texts.filter(odd).to_pylist()]
        texts = pc.replace_with_mask(texts, odd, pa.array(plain, TEXT))
        return pa.chunked_array([pc.replace_substring(texts, ".", decimal)])
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        days, moments = (values.to_numpy().astype(unit) for unit in ("M8[D]", "M8[us]"))
        # A database's infinite dates become the first and the last day.
        moments[days < _FIRST], moments[days > _LAST] = _FIRST, _LAST
        texts = pa.chunked_array([moments]).cast(TEXT).fill_null("")
        return pc.replace_substring_regex(texts, r"( 00:00:00)?\.000000$", "")
    if isinstance(kind, pa.ExtensionType):  # such as the periods and intervals of pandas
        return spell_all(list(values.to_pandas()), decimal)
    return spell_all(values.to_pylist(), decimal)


def is_plain(values: Values) -> bool:
    """Whether they are texts or whole numbers, which have only ever had one spelling."""
    return not isinstance(values, list) and (
        values.type in (pa.string(), TEXT) or pa.types.is_integer(values.type)
    )
