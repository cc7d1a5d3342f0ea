"""From cells of text to numbers, dates and hashed categories."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from evenslice.config.dataset import Dataset
from evenslice.errors import EvensliceError
from evenslice.store.hashing import combine, hash_texts, mix

_ISO_DATE = r"\d{4}[-/]\d{1,2}[-/]\d{1,2}([T ].*)?"
_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\\.?"
_LIKE_A_DATE = (
    rf"(\d{{1,4}}[-/.]\d{{1,2}}[-/.]\d{{1,2}}(\d\d)?|\d{{1,2}}[-/. ]+{_MONTH}[-/., ]+\d{{2,4}}"
    rf"|{_MONTH} \d{{1,2}},? \d{{4}})([T, ].*)?"
)
_LIKE_A_NUMBER = (
    r"[-+\x{2212}(<>$€£¥' ]*[.,]?\d[\d.,' \x{a0}\x{202f}\x{2019}]*([eE][-+]?\d+)?[-%)$€£¥ ]*"
)
_MICROSECONDS_A_DAY = 86_400e6


def is_missing(cells: pd.Series, settings: Dataset) -> pd.Series:
    return cells.isin(["", *settings.missing])


def parse_numbers(cells: pd.Series, settings: Dataset) -> np.ndarray:
    """NaN for whatever is not a number under the settings."""
    cells = cells.str.replace("\N{MINUS SIGN}", "-")
    point, whole = re.escape(settings.decimal), r"\d+"
    if settings.thousands:
        cells = cells.str.replace(r"[\x{a0}\x{202f}]", " ", regex=True)
        whole = rf"(\d+|\d{{1,3}}([{settings.thousands}]\d{{3}})+)"
    valid = cells.str.fullmatch(rf"[-+]?({whole}({point}\d*)?|{point}\d+)([eE][-+]?\d+)?")
    if settings.thousands:
        cells = cells.str.replace(settings.thousands, "")
    plain = cells.str.replace(settings.decimal, ".").where(valid & ~is_missing(cells, settings))
    numbers = plain.astype("float64[pyarrow]").to_numpy(np.float64, na_value=np.nan)
    return np.where(np.isfinite(numbers), numbers + 0.0, np.nan)  # -0.0 + 0.0 is 0.0


def parse_dates(cells: pd.Series, settings: Dataset) -> np.ndarray:
    """Days since 1970, in UTC; NaN for whatever is not a date."""

    def days(texts: pd.Series, form: str) -> np.ndarray:
        times = pd.to_datetime(texts, format=form, utc=True, errors="coerce").dt.tz_localize(None)
        stamps = times.to_numpy("datetime64[us]")
        return np.where(np.isnat(stamps), np.nan, stamps.astype(np.int64) / _MICROSECONDS_A_DAY)

    iso = days(cells.where(cells.str.fullmatch(_ISO_DATE)), "ISO8601")
    if not settings.date_format:
        return iso
    try:
        written = days(cells, settings.date_format)
    except (ValueError, re.error) as error:
        raise EvensliceError(f"date_format: {error}. Write it like %d/%m/%Y.") from None
    return np.where(np.isnan(written), iso, written)


def category_hashes(cells: pd.Series, settings: Dataset) -> np.ndarray:
    lower = cells.str.lower()
    cells = cells.mask(lower.isin(["true", "false"]), lower)
    return hash_texts(cells.mask(is_missing(cells, settings), ""))


def row_hashes(cells: pd.DataFrame, settings: Dataset) -> np.ndarray:
    """A hash of each row that survives saving in another format or column order."""

    def hashes(column: pd.Series) -> np.ndarray:
        values = parse_numbers(column, settings)
        if (rest := np.isnan(values)).any():
            values[rest] = parse_dates(column[rest], settings)
        result, rest = values.view(np.uint64).copy(), np.isnan(values)
        result[rest] = category_hashes(column[rest], settings)
        return result

    return combine(((name, hashes(cells[name])) for name in cells), len(cells))


def infer_type(cells: pd.Series, settings: Dataset) -> str | None:
    """What most distinct values look like, so that a stray cell is an error and not a category."""
    distinct = pd.Series(cells[~is_missing(cells, settings)].unique(), dtype="str")
    if distinct.empty:
        return None
    dates = distinct.str.fullmatch(_LIKE_A_DATE) & np.isnan(parse_numbers(distinct, settings))
    if settings.date_format:
        dates |= ~np.isnan(parse_dates(distinct, settings))
    if dates.mean() > 0.5:
        return "date"
    return "number" if distinct.str.fullmatch(_LIKE_A_NUMBER).mean() > 0.5 else "category"


def holds_numbers(cells: pd.Series) -> bool:
    return bool(cells.str.match(r"[-+]?\.?\d").any())


def digit_codes(cells: pd.Series) -> pd.Series:
    return cells[cells.str.fullmatch(r"\d+")]


def spelt_alike(values: Iterable[str]) -> list[str]:
    """Values that differ only in case, letter width or a last full stop, and so may be one."""
    distinct = pd.Series(sorted(values), dtype="str")
    plain = distinct.str.normalize("NFKC").str.casefold().str.replace(r"\.0*$", "", regex=True)
    return list(distinct[plain.duplicated(keep=False)])


def parse_column(cells: pd.Series, kind: str, settings: Dataset, places: pd.Series) -> np.ndarray:
    """Parse a number or date column, or name the first cell that is neither that nor missing."""
    values = (parse_dates if kind == "date" else parse_numbers)(cells, settings)
    wrong = np.flatnonzero(np.isnan(values) & ~is_missing(cells, settings))
    if len(wrong) == 0:
        return values
    value, name = cells.iloc[wrong[0]], cells.name
    if kind == "date":
        way = 'Set date_format (init --date-format), as in "%d/%m/%Y" or "%m/%d/%Y".'
        way = f'It does not fit "{settings.date_format}". {way}' if settings.date_format else way
    elif re.fullmatch(r"[-+]?[\d.,'\s]*\d[\d.,'\s]*", value):
        way = "Set decimal or thousands (init --decimal, --thousands) to match how it is written."
    else:
        way = "Correct it, or list it under missing (init --missing) if it means no value."
    raise EvensliceError(
        f'{places.iloc[wrong[0]]}: column "{name}" holds {kind}s, but "{value[:60]}" is not one. '
        f"{way} If the column is really categories, set types: {{{name}: category}} "
        "(init --category); to leave it out, set ignore (init --ignore)."
    )


def encode(
    cells: pd.DataFrame, types: dict[str, str], settings: Dataset, places: pd.Series
) -> np.ndarray:
    """Numbers and dates by name, then 48-bit hashes of the categories, which a float holds."""
    rows = np.empty((len(cells), len(types)))
    for index, name in enumerate(_in_order(types)):
        if types[name] == "category":
            rows[:, index] = mix(category_hashes(cells[name], settings), name) >> 16
        else:
            rows[:, index] = parse_column(cells[name], types[name], settings, places)
    return rows


def _in_order(types: dict[str, str]) -> Iterable[str]:
    return sorted(types, key=lambda name: (types[name] == "category", name))
