"""A text as the buckets of its words, its pairs of words, and its words' runs of 3 and 4 letters.

Each is hashed, so there is no vocabulary, and a text's buckets depend on that text alone.
"""

import re
from collections.abc import Sequence
from unicodedata import normalize

import numpy as np

RUN_LENGTHS = (3, 4)
_WORD = re.compile(r"\w+|[^\w\s]")
# The low bits of a key hold an n-gram's hash. The bits above them hold the number of its text.
_BITS = np.uint64(40)
_SPACE = ord(" ")


def ngram_vectors(texts: Sequence[str], buckets: int) -> np.ndarray:
    """Return a vector of about length 1 for each text. Hashed signs let collisions cancel out."""
    rows, hashes = _distinct_ngrams(texts)
    totals = _totals(rows, hashes, 1.0 - 2 * (hashes & 1), len(texts), buckets)
    totals /= np.sqrt(np.bincount(rows, minlength=len(texts)), dtype=np.float32)[:, None]
    return totals


def ngram_counts(texts: Sequence[str], buckets: int) -> np.ndarray:
    """Count, for each text, how many different n-grams fall into each bucket."""
    return _totals(*_distinct_ngrams(texts), None, len(texts), buckets)


def _totals(
    rows: np.ndarray, hashes: np.ndarray, signs: np.ndarray | None, count: int, buckets: int
) -> np.ndarray:
    totals = np.bincount(rows * buckets + (hashes >> 1) % buckets, signs, count * buckets)
    return totals.astype(np.float32).reshape(count, buckets)


def _distinct_ngrams(texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Return each n-gram's text number and hash. An empty text counts as one empty word."""
    spaced = [f" {' '.join(_WORD.findall(normalize('NFKC', text).casefold()))} " for text in texts]
    letters = np.frombuffer("".join(spaced).encode("utf-32-le"), "<u4").astype(np.uint64)
    owners = np.repeat(np.arange(len(texts), dtype=np.uint64), list(map(len, spaced)))
    found = [*_words(letters, owners), *(_runs(letters, owners, n) for n in RUN_LENGTHS)]
    keys = np.concatenate([rows << _BITS | hashes >> (64 - _BITS) for rows, hashes in found])
    keys.sort()
    keys = np.delete(keys, np.flatnonzero(keys[1:] == keys[:-1]))
    return (keys >> _BITS).astype(np.int64), (keys % (1 << _BITS)).astype(np.int64)


def _words(letters: np.ndarray, owners: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Hash the words, and their pairs. A word runs from a space to the next one in its text."""
    spaces = np.flatnonzero(letters == _SPACE)
    places = np.arange(len(letters)) - np.repeat(spaces, np.diff(spaces, append=len(letters)))
    words = np.add.reduceat(_mixed(letters + (places.astype(np.uint64) << 32)), spaces)
    is_word = owners[spaces[:-1]] == owners[spaces[1:]]
    rows, words = owners[spaces[:-1]][is_word], _mixed(words[:-1][is_word])
    is_pair = rows[:-1] == rows[1:]
    return [(rows, words), (rows[1:][is_pair], _mixed(_mixed(words[:-1]) + words[1:])[is_pair])]


def _runs(letters: np.ndarray, owners: np.ndarray, length: int) -> tuple[np.ndarray, np.ndarray]:
    """Hash the runs of letters. A space may only begin or end one, so none spans two words."""
    count = max(len(letters) - length + 1, 0)
    hashes, is_run = np.full(count, length, np.uint64), np.ones(count, bool)
    for place in range(length):
        hashes = _mixed(hashes + letters[place : place + count])
        if 0 < place < length - 1:
            is_run &= letters[place : place + count] != _SPACE
    return owners[:count][is_run], hashes[is_run]


def _mixed(hashes: np.ndarray) -> np.ndarray:
    """SplitMix64's finaliser."""
    hashes = (hashes ^ (hashes >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    hashes = (hashes ^ (hashes >> 27)) * np.uint64(0x94D049BB133111EB)
    return hashes ^ (hashes >> 31)
