"""From hashed categories to the small numbers that LightGBM takes."""

import numpy as np

# A rarer category could point to a person, so it is not stored and counts as missing.
FEWEST_SUBJECTS = 10
HASH_BITS = 48
# Few enough to stay in the cache of the processor.
_ROWS_AT_ONCE = 4_096


def fit_vocabulary(categories: np.ndarray, subjects: np.ndarray) -> np.ndarray:
    """The common categories, sorted, each as its column's number followed by its hash."""
    distinct, subject = np.unique(subjects, return_inverse=True)
    common: list[np.ndarray] = [np.empty(0, np.uint64)]
    for column, hashes in enumerate(categories.T):
        if len(distinct) < len(subjects):
            values, value = np.unique(hashes, return_inverse=True)
            hashes = values[np.unique(value * len(distinct) + subject) // len(distinct)]
        values, holders = np.unique(hashes, return_counts=True)
        known = values[holders >= FEWEST_SUBJECTS].astype(np.uint64)
        common.append(known | np.uint64(column << HASH_BITS))
    return np.concatenate(common)


def number_categories(rows: np.ndarray, numbers: int, vocabulary: np.ndarray) -> np.ndarray:
    """Replace each category by its index in its column's vocabulary, or by NaN if not there."""
    if numbers == rows.shape[1]:
        return rows
    columns = np.arange(rows.shape[1] - numbers, dtype=np.uint64) << HASH_BITS
    firsts, coded = vocabulary.searchsorted(columns), rows.astype(np.float64)
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        cells = coded[start : start + _ROWS_AT_ONCE, numbers:]
        keys = cells.astype(np.uint64) | columns
        places = vocabulary.searchsorted(keys)
        known = vocabulary.take(places, mode="clip") == keys if len(vocabulary) else False
        cells[:] = np.where(known, places - firsts, np.nan)
    return coded
