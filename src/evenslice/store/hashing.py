"""64-bit hashes of whole columns, and the keyed uniform numbers that place records."""

from collections.abc import Iterable
from hashlib import blake2b
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from evenslice.store.keys import seed_of

# Few enough values to stay in the processor's cache.
_AT_ONCE = 1 << 15


def hash_buffers(buffers: Iterable[Any]) -> np.ndarray:
    # Copying an empty hasher is a third quicker than constructing one.
    fresh, digests = blake2b(digest_size=8).copy, bytearray()
    for buffer in buffers:
        state = fresh()
        state.update(buffer)
        digests += state.digest()
    return np.frombuffer(digests, "<u8")


def hash_strings(texts: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """Hash every text. `hash_texts` is quicker where texts repeat."""
    parts = (texts[start : start + _AT_ONCE] for start in range(0, len(texts), _AT_ONCE))
    encoded = (part.cast(pa.large_binary()).to_numpy(zero_copy_only=False) for part in parts)
    return hash_buffers(chain.from_iterable(encoded))


def hash_texts(texts: pd.Series) -> np.ndarray:
    codes, distinct = pd.factorize(texts)
    return hash_strings(pa.array(distinct, pa.large_string()))[codes]


def hash_rows(array: np.ndarray) -> np.ndarray:
    return hash_buffers(np.ascontiguousarray(array).reshape(len(array), -1))


def among(hashes: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """As `np.isin`, and quicker."""
    found = np.zeros(len(hashes), bool)
    found[positions_among([hashes], wanted)] = True
    return found


def positions_among(chunks: Iterable[np.ndarray], wanted: np.ndarray) -> np.ndarray:
    """Where the wanted hashes are in the chunks joined. Their lowest bits rule out most others."""
    if not len(wanted):
        return np.empty(0, np.intp)
    size = 1 << min(max(len(wanted).bit_length() + 6, 18), 24)
    is_possible, known = np.zeros(size, bool), pd.Index(wanted).unique()
    is_possible[wanted.view(np.int64) & (size - 1)] = True
    found, offset = [np.empty(0, np.intp)], 0
    for chunk in chunks:
        suspects = [np.empty(0, np.intp)]
        for start in range(0, len(chunk), 2 * _AT_ONCE):
            lowest_bits = chunk[start : start + 2 * _AT_ONCE].view(np.int64) & (size - 1)
            suspects.append(start + np.flatnonzero(is_possible.take(lowest_bits, mode="wrap")))
        if len(at := np.concatenate(suspects)):
            found.append(offset + at[known.get_indexer(chunk[at]) >= 0])
        offset += len(chunk)
    return np.concatenate(found)


def many_among(hashes: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """As `np.isin`, for millions on both sides. Sorting is quicker than a table of that size."""
    wanted, ordered = np.sort(wanted), np.sort(hashes)
    if not len(wanted):
        return np.zeros(len(hashes), bool)
    nearest = wanted.take(np.searchsorted(wanted, ordered), mode="clip")
    return ~among(hashes, ordered[nearest != ordered])


def texts_among(texts: pd.Series, wanted: pd.Series) -> np.ndarray:
    """As `Series.isin`, which goes through wanted texts one by one in Python."""
    given, sought = (pa.array(column, pa.large_string()) for column in (texts, wanted))
    if len(sought) > len(given):
        sought = sought.filter(pc.is_in(sought, given))  # so that only the shorter is a table
    return np.asarray(pc.is_in(given, sought))


def mix(hashes: np.ndarray, *key: object) -> np.ndarray:
    """Rehash under a key, with SplitMix64's finaliser."""
    mixed = np.asarray(hashes) ^ np.uint64(seed_of(*key))
    for start in range(0, len(mixed), _AT_ONCE):
        part = mixed[start : start + _AT_ONCE]
        part ^= part >> 30
        part *= np.uint64(0xBF58476D1CE4E5B9)
        part ^= part >> 27
        part *= np.uint64(0x94D049BB133111EB)
        part ^= part >> 31
    return mixed


def combine(named: Iterable[tuple[str, np.ndarray]], rows: int) -> np.ndarray:
    """Combine several columns of hashes into one hash per row. Column order does not matter."""
    return sum((mix(hashes, name) for name, hashes in named), np.zeros(rows, np.uint64))


def uniform(hashes: np.ndarray, *key: object) -> np.ndarray:
    """A number in (0, 1) for each hash. It depends on no other row."""
    return ((mix(hashes, *key) >> 12) + 0.5) / 2.0**52
