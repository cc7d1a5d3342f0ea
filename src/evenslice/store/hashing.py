"""64-bit hashes of whole columns, and the keyed uniform numbers that place records."""

from collections.abc import Iterable
from hashlib import blake2b
from typing import Any

import numpy as np
import pandas as pd

from evenslice.store.keys import seed_of


def hash_buffers(buffers: Iterable[Any]) -> np.ndarray:
    digests = b"".join(blake2b(buffer, digest_size=8).digest() for buffer in buffers)
    return np.frombuffer(digests, "<u8").copy()


def hash_texts(texts: pd.Series) -> np.ndarray:
    codes, distinct = pd.factorize(texts)
    return hash_buffers(text.encode() for text in distinct.tolist())[codes]


def hash_rows(array: np.ndarray) -> np.ndarray:
    return hash_buffers(np.ascontiguousarray(array).reshape(len(array), -1))


def mix(hashes: np.ndarray, *key: object) -> np.ndarray:
    """Rehash under a key, with SplitMix64's finaliser."""
    mixed = hashes ^ np.uint64(seed_of(*key))
    mixed = (mixed ^ (mixed >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> 27)) * np.uint64(0x94D049BB133111EB)
    return mixed ^ (mixed >> 31)


def combine(named: Iterable[tuple[str, np.ndarray]], rows: int) -> np.ndarray:
    """One hash a row from several named columns, in whatever order they come."""
    return sum((mix(hashes, name) for name, hashes in named), np.zeros(rows, np.uint64))


def uniform(hashes: np.ndarray, *key: object) -> np.ndarray:
    """A number in (0, 1) for each hash. It depends on no other row."""
    return ((mix(hashes, *key) >> 12) + 0.5) / 2.0**52
