"""How numbers, dates and categories are written, and their values, for whole arrays of text."""

import re
import unicodedata
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from evenslice.config.dataset import Dataset
from evenslice.errors import EvensliceError

Texts: TypeAlias = pa.Array | pa.ChunkedArray
# The way from cells and pixels to inputs. A model predicts with the one that it was trained with.
# 2: the category 3.0 is 3, a date can be listed as missing, deep images use their own range,
# and Waterbirds are squashed.
ENCODING = 2

_ISO_DATE = r"\d{4}[-/]\d{1,2}[-/]\d{1,2}([T ].*)?"
_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\\.?"
LIKE_A_DATE = (
    rf"(\d{{1,4}}[-/.]\d{{1,2}}[-/.]\d{{1,2}}(\d\d)?|\d{{1,2}}[-/. ]+{_MONTH}[-/., ]+\d{{2,4}}"
    rf"|{_MONTH} \d{{1,2}},? \d{{4}})([T, ].*)?"
)
LIKE_A_NUMBER = (
    r"[-+\x{2212}(<>$€£¥' ]*[.,]?\d[\d.,' \x{a0}\x{202f}\x{2019}]*([eE][-+]?\d+)?[-%)$€£¥ ]*"
)
_MICROSECONDS_A_DAY = 86_400e6


@dataclass(frozen=True)
class Notation:
    missing: tuple[str, ...] = ()
    decimal: str = "."
    thousands: str | None = None
    date_format: str | None = None
    unit: str | None = None
    encoding: int = ENCODING

    @classmethod
    def of(cls, settings: Dataset, column: str, encoding: int = ENCODING) -> "Notation":
        marks = settings.decimal, settings.thousands, settings.date_format
        return cls(tuple(settings.missing), *marks, settings.units.get(column), encoding)


def folded(text: str) -> str:
    """Without regard to letter case, outer spaces or Unicode form."""
    return unicodedata.normalize("NFKC", text).strip().casefold()


def matches(texts: Texts, pattern: str) -> np.ndarray:
    return np.asarray(pc.match_substring_regex(texts, f"^(?:{pattern})$"), bool)


def is_missing(texts: Texts, notation: Notation) -> np.ndarray:
    return np.asarray(pc.is_in(texts, pa.array(["", *notation.missing], texts.type)), bool)


def only(texts: Texts, kept: np.ndarray) -> Texts:
    """Null where not `kept`."""
    return texts if kept.all() else pc.if_else(pa.array(kept), texts, None)


def parse_numbers(texts: Texts, notation: Notation) -> np.ndarray:
    """NaN for whatever is null or not a number."""
    parsed = _cast(texts, pa.float64()) if notation.decimal == "." else None
    if parsed is None:
        parsed = _plain_numbers(texts, notation).cast(pa.float64())
    numbers = parsed.to_numpy(zero_copy_only=False) + 0.0  # -0.0 + 0.0 is 0.0
    numbers[~np.isfinite(numbers)] = np.nan
    return numbers


def _cast(texts: Texts, kind: pa.DataType) -> Texts | None:
    """Arrow is quick to convert, but slow to fail, so a few cells go first."""
    with suppress(pa.ArrowInvalid):
        texts[:200].cast(kind)
        return texts.cast(kind)
    return None


def _plain_numbers(texts: Texts, notation: Notation) -> Texts:
    point, whole = re.escape(notation.decimal), r"\d+"
    if not pc.all(pc.string_is_ascii(texts)).as_py():
        texts = pc.replace_substring(texts, "\N{MINUS SIGN}", "-")
        texts = pc.replace_substring_regex(texts, r"[\x{a0}\x{202f}]", " ")
    if notation.thousands:
        whole = rf"(\d+|\d{{1,3}}([{notation.thousands}]\d{{3}})+)"
    pattern = rf"^[-+]?({whole}({point}\d*)?|{point}\d+)([eE][-+]?\d+)?$"
    texts = pc.if_else(pc.match_substring_regex(texts, pattern), texts, None)
    if notation.thousands:
        texts = pc.replace_substring(texts, notation.thousands, "")
    return texts if notation.decimal == "." else pc.replace_substring(texts, ",", ".")


def without_unit(texts: Texts, unit: str) -> Texts:
    """The unit may stand before or after the number. Accountants write -5 as (5)."""
    sign = rf"[\s\x{{a0}}\x{{202f}}]*\Q{unit}\E[\s\x{{a0}}\x{{202f}}]*"
    texts = pc.replace_substring_regex(texts, rf"^([-+(\x{{2212}}]?){sign}|{sign}(\)?)$", r"\1\2")
    return pc.replace_substring_regex(texts, r"^\((.*)\)$", r"-\1")


def parse_dates(texts: Texts, notation: Notation) -> np.ndarray:
    """Days since 1970, in UTC; NaN for whatever is not a date."""
    days = np.full(len(texts), np.nan)
    if (is_iso := matches(texts, _ISO_DATE)).any():
        days[is_iso] = _iso_days(texts.filter(is_iso))
    if form := notation.date_format:
        # pandas is slow to refuse a text, and would read "now" as a date.
        may_fit = np.asarray(pc.match_substring_regex(texts, r"\d"), bool)
        for mark in set(re.sub(r"%.|\w|\s", "", form)):
            may_fit = may_fit & np.asarray(pc.match_substring(texts, mark), bool)
        try:
            written = _days(texts.filter(may_fit), form)
        except (ValueError, re.error) as error:
            raise EvensliceError(f"date_format: {error}. Write it like %d/%m/%Y.") from None
        days[may_fit] = np.where(np.isnan(written), days[may_fit], written)
    return days


def _iso_days(texts: Texts) -> np.ndarray:
    for kind in (pa.timestamp("us"), pa.timestamp("us", "UTC")):
        if (stamps := _cast(texts, kind)) is not None:
            return np.asarray(stamps.cast(pa.int64())) / _MICROSECONDS_A_DAY
    return _days(texts, "ISO8601")


def _days(texts: Texts, form: str) -> np.ndarray:
    cells = pd.Series(texts, dtype="str")
    times = pd.to_datetime(cells, format=form, utc=True, errors="coerce").dt.tz_localize(None)
    stamps = times.to_numpy("datetime64[us]")
    return np.where(np.isnat(stamps), np.nan, stamps.astype(np.int64) / _MICROSECONDS_A_DAY)


def as_categories(texts: Texts, notation: Notation) -> Texts:
    """One spelling for missing values, for each boolean, and for each whole number."""
    missing = is_missing(texts, notation)
    whole = rf"(-?\d+){re.escape(notation.decimal)}0+"
    if matches(texts, f"(?i:true|false)|{whole}").any():
        texts = pc.if_else(matches(texts, "(?i:true|false)"), pc.utf8_lower(texts), texts)
        if notation.encoding > 1:
            texts = pc.replace_substring_regex(texts, f"^{whole}$", r"\1")
    return pc.if_else(missing, pa.scalar("", texts.type), texts) if missing.any() else texts
