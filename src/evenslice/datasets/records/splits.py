"""Training, validation and test: the splits that the data names, and the drawing of the rest."""

import numpy as np
import pandas as pd
import pyarrow as pa

from evenslice.config.dataset import Dataset
from evenslice.store.hashing import uniform

NAMES = ["train", "validation", "test", ""]
TRAIN, VALIDATION, TEST, UNNAMED, UNKNOWN = range(5)


def split_codes(splits: pd.Series) -> np.ndarray:
    named = splits.astype("category").cat
    codes = [NAMES.index(name) if name in NAMES else UNKNOWN for name in named.categories]
    return np.array(codes, np.int8)[named.codes]


def split_names(codes: np.ndarray) -> pd.api.extensions.ExtensionArray:
    return pd.array(pa.array(NAMES, pa.large_string()).take(codes), dtype="str")


def draw_splits(
    named: np.ndarray, subjects: np.ndarray, settings: Dataset, seed: int
) -> np.ndarray:
    """A split that the data does not name is drawn from the training subjects."""
    codes = np.where(named >= UNNAMED, np.int8(TRAIN), named)
    for code, share in [(TEST, settings.test), (VALIDATION, settings.validation)]:
        if not (codes == code).any() and not (code == TEST and settings.test_file):
            codes[(codes == TRAIN) & (uniform(subjects, seed, NAMES[code]) < share)] = code
    return codes


def possible_splits(
    named: np.ndarray, subjects: np.ndarray, settings: Dataset, seed: int
) -> dict[int, np.ndarray]:
    """By split: the rows that can come to be in it, whichever other rows there are."""
    is_open = (named == TRAIN) | (named >= UNNAMED)
    test, validation = (
        is_open & (uniform(subjects, seed, NAMES[code]) < share)
        for code, share in [(TEST, settings.test), (VALIDATION, settings.validation)]
    )
    test &= not settings.test_file
    if not settings.split:  # no row can name a split that would otherwise be drawn
        is_open, validation = is_open & ~test & ~validation, validation & ~test
    return {
        TRAIN: is_open,
        VALIDATION: validation | (named == VALIDATION),
        TEST: test | (named == TEST),
    }


def drawn_although_named(named: np.ndarray, settings: Dataset) -> list[str]:
    if (named == TEST).any() or settings.test_file or not (named == TRAIN).any():
        return []
    return [
        f"The data names no test record, so {settings.test:.0%} of the training subjects are "
        "held out for testing."
    ]


def count_shared(subjects: np.ndarray, codes: np.ndarray) -> int:
    """The number of splits that each subject is in beyond their first, summed over subjects."""

    def distinct(hashes: np.ndarray) -> int:
        ordered = np.sort(hashes)
        return int(np.count_nonzero(ordered[1:] != ordered[:-1]))

    return distinct(subjects + codes.astype(np.uint64)) - distinct(subjects)
