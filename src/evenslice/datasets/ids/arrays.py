"""The rules of `normal`, for columns of millions of ids."""

from collections.abc import Callable, Collection
from functools import lru_cache

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from evenslice.datasets.formats.grid import SheetValues, Values
from evenslice.datasets.formats.spelling import TEXT
from evenslice.datasets.ids import normal
from evenslice.store.hashing import texts_among

# A spreadsheet keeps 15 digits of any number.
_SHEET_LIMIT = 10**15
_FLOAT_LIMITS = {pa.float16(): 2**11, pa.float32(): 2**24, pa.float64(): normal.FLOAT_LIMIT}
_STANDARD_UUID = r"[0-9a-f]{12}[1-8][0-9a-f]{3}[89ab][0-9a-f]{15}"


def matches(texts: pa.ChunkedArray, pattern: str) -> np.ndarray:
    return np.asarray(pc.match_substring_regex(texts, f"^(?:{pattern})$"), bool)


def normal_ids(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    may_change = matches(texts, f"{normal.FLOAT}|{normal.ANY_UUID}")
    if may_change.any():
        may_change = may_change & ~matches(texts, f"{normal.NORMAL_UUID}|{normal.BARE_UUID}")
    return _changed(texts, may_change, normal.normal_id)


def in_normal_spelling(ids: pd.Series) -> pd.Series:
    return pd.Series(normal_ids(pa.chunked_array(ids, TEXT)), dtype="str")


def id_keys(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    return with_hyphens(normal_ids(texts))


def with_hyphens(ids: pa.ChunkedArray) -> pa.ChunkedArray:
    return _changed(ids, matches(ids, normal.BARE_UUID), normal.with_hyphens)


def _changed(
    texts: pa.ChunkedArray, mask: np.ndarray, change: Callable[[str], str]
) -> pa.ChunkedArray:
    if not mask.any():
        return texts
    whole = texts.cast(TEXT).combine_chunks()
    changed = pa.array(map(change, whole.filter(mask).to_pylist()), TEXT)
    return pa.chunked_array([pc.replace_with_mask(whole, pa.array(mask), changed)])


def are_uuids(ids: pa.ChunkedArray) -> bool:
    """Of normal ids: whether any with 32 hexadecimal digits are UUIDs, and not digests."""
    if matches(ids, normal.NORMAL_UUID).any():
        return True
    bare = ids.filter(matches(ids, normal.BARE_UUID))
    return len(bare) > 0 and bool(matches(bare, _STANDARD_UUID).all())


def with_uuids_as_text(values: Values) -> Values:
    """Sixteen bytes are a UUID, unless they are printable text."""
    if isinstance(values, list):
        return type(values)(map(_uuid_as_text, values))
    kind = values.type
    if pa.types.is_binary(kind) or pa.types.is_large_binary(kind) or kind == pa.binary(16):
        return list(map(_uuid_as_text, values.to_pylist()))
    return values


def _uuid_as_text(value: object) -> object:
    if not isinstance(value, bytes) or len(value) != 16:
        return value
    is_text = value.decode(errors="surrogateescape").isprintable()
    return value if is_text else normal.with_hyphens(value.hex())


def rounded(values: Values, texts: pa.ChunkedArray) -> np.ndarray:
    """The mask of the floats that are too long to be exact. `texts` are their normal ids."""
    if isinstance(values, list):
        limit = _SHEET_LIMIT if isinstance(values, SheetValues) else normal.FLOAT_LIMIT
        found = np.array([isinstance(one, float) and abs(one) >= limit for one in values], bool)
    elif values.type in _FLOAT_LIMITS:
        return np.asarray(np.abs(values.to_numpy()) >= _FLOAT_LIMITS[values.type])
    else:
        found = np.zeros(len(values), bool)
    floats = matches(texts, normal.FLOAT)
    found[floats] |= np.array(list(map(normal.is_rounded, texts.filter(floats).to_pylist())), bool)
    return found


def named_by(subjects: pd.Series, ids: Collection[str]) -> np.ndarray:
    """The mask of the normal `subjects` that one of these ids names, however it is spelt."""
    return texts_among(subjects, _spellings(tuple(ids)))


@lru_cache(4)  # every part of a source is matched against the same list
def _spellings(ids: tuple[str, ...]) -> pd.Series:
    return pd.Series([one for entry in ids for one in normal.stored_spellings(entry)], dtype="str")


def listed_rows(
    subjects: pd.Series, other_spellings: pd.Series | None, ids: Collection[str]
) -> np.ndarray:
    """As `named_by`. A row is also listed if an id is exactly its other spelling."""
    if other_spellings is None:
        return named_by(subjects, ids)
    return named_by(subjects, ids) | texts_among(other_spellings, pd.Series(list(ids), dtype="str"))
