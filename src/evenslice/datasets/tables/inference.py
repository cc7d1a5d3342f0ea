"""Infers a column's type from the training rows, and notes which values the inference needs."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from evenslice.datasets.tables.columns import Column, category_values
from evenslice.datasets.tables.notation import LIKE_A_DATE, LIKE_A_NUMBER, Texts, matches
from evenslice.errors import listing
from evenslice.store.hashing import hash_strings

MOST_WITNESSES = 10_000


@dataclass
class Findings:
    # None for a column with no value.
    kind: str | None
    notes: list[str] = field(default_factory=list)
    # For categories with leading zeros: the length of the shortest code.
    code_length: int | None = None
    # Encoded values that the findings depend on. After a deletion, the findings still hold if the
    # column is not empty and still has all of these. None if no such list can be given.
    witnesses: list[int] | None = field(default_factory=list)


def lookalikes(column: Column, among: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which of these texts look like a number, and which like a date, well written or not."""
    numbers, dates = among & ~np.isnan(column.numbers), np.zeros(len(among), bool)
    if (rest := among & ~numbers).any():
        texts = column.texts.filter(rest)
        if pc.any(pc.match_substring_regex(texts, r"\d")).as_py():
            numbers[rest], dates[rest] = matches(texts, LIKE_A_NUMBER), matches(texts, LIKE_A_DATE)
    if column.notation.date_format:
        dates |= among & ~np.isnan(column.dates)
    return numbers, dates


def infer_type(column: Column, rows: np.ndarray) -> str | None:
    present = column.used_by(rows) & ~column.missing
    return _majority(column, present, *lookalikes(column, present))


def _majority(
    column: Column, present: np.ndarray, numbers: np.ndarray, dates: np.ndarray
) -> str | None:
    """What most distinct values look like, so that a stray cell is an error and not a category."""
    if not present.any():
        return None
    for kind, alike in [("date", dates), ("number", numbers)]:
        if alike.any() and (
            np.array_equal(alike, present)
            or 2 * len(_distinct(column, alike)) > len(_distinct(column, present))
        ):
            return kind
    return "category"


def _distinct(column: Column, among: np.ndarray) -> pa.Array:
    return pc.unique(column.categories.filter(among))


def examine(column: Column, training: np.ndarray, declared: str | None) -> Findings:
    if declared in {"number", "date"}:
        return Findings(declared)
    present = column.used_by(training) & ~column.missing
    if declared:
        return _examine_categories(column, present, [])
    numbers, dates = lookalikes(column, present)
    kind = _majority(column, present, numbers, dates)
    if kind is None:
        note = f'Column "{column.name}" is empty in the training rows, and is left out.'
        return Findings(None, [note])
    if kind != "category":
        return Findings(kind, witnesses=None if kind == "number" and dates.any() else [])
    witnesses = []
    if (odd := numbers | dates).any():
        # The column stays categorical while it keeps as many other values as number-like ones.
        minority, others = _distinct(column, odd), _distinct(column, present & ~odd)
        witnesses = [minority, others.sort()[: len(minority)]]
    findings = _examine_categories(column, present, witnesses)
    if (present & ~np.isnan(column.numbers)).any():
        note = f'Column "{column.name}" mixes numbers with text, and is read as categories.'
        findings.notes.insert(0, note)
    return findings


def _examine_categories(column: Column, present: np.ndarray, witnesses: list[Texts]) -> Findings:
    findings, values = Findings("category"), _distinct(column, present)
    if alike := _spelt_alike(values):
        findings.notes.append(
            f'In column "{column.name}", {listing(alike, 4)} differ only in spelling, '
            "and stay apart."
        )
        witnesses = [*witnesses, pa.array(alike)]
    if (padded := matches(values, r"0\d+")).any():
        codes = values.filter(matches(values, r"\d+")).sort()
        shortest = codes[int(np.argmin(pc.binary_length(codes)))].as_py()
        findings.code_length = len(shortest)
        witnesses = [*witnesses, pa.array([shortest, pc.min(values.filter(padded)).as_py()])]
    if sum(map(len, witnesses)) > MOST_WITNESSES:
        findings.witnesses = None
    elif witnesses:
        stored = category_values(np.concatenate(list(map(hash_strings, witnesses))), column.name)
        findings.witnesses = np.unique(stored).astype(int).tolist()
    return findings


def spelt_alike(values: Iterable[str]) -> list[str]:
    """Values that differ only in case, letter width or a last full stop, and so may be one."""
    return _spelt_alike(pa.array(values, pa.large_string()))


def _spelt_alike(values: pa.Array) -> list[str]:
    if pc.all(pc.string_is_ascii(values)).as_py():
        folded = pc.ascii_lower(values)
    else:
        folded = pa.array(pd.Series(values, dtype="str").str.normalize("NFKC").str.casefold())
    codes = np.asarray(
        pc.dictionary_encode(pc.replace_substring_regex(folded, r"\.0*$", "")).indices
    )
    return sorted(values.filter(np.bincount(codes)[codes] > 1).to_pylist())
