"""Global statistics, rounded so that one deletion seldom moves them.

They are recomputed from the survivors every time. When one does move, more is retrained.
"""

import math

import numpy as np

COUNT_STEP = 1.06
# How far a cut may lie from its ideal place, as a share of one part.
CUT_SLACK = 0.04


def floor_to_two_digits(count: int) -> int:
    unit = 10 ** max(len(str(count)) - 2, 0)
    return int(count // unit * unit)


def round_to_two_digits(value: float) -> float:
    return float(f"{value:.2g}")


def coarse_counts(counts: np.ndarray) -> np.ndarray:
    """Round each count to the nearest power of `COUNT_STEP`."""
    steps = np.round(np.log(np.maximum(counts, 1)) / math.log(COUNT_STEP))
    return np.where(counts > 0, COUNT_STEP**steps, 0.0)


def cut_in_order(
    values: np.ndarray,
    ties: np.ndarray,
    random_numbers: np.ndarray,
    weights: np.ndarray,
    part: float,
) -> np.ndarray:
    """Sort by `values`, cut into parts that weigh about `part`, and give each entry's part number.

    A cut at an exact quantile would move with every deletion. So each cut is made at the subject
    near the quantile who has the lowest of the `random_numbers`, and moves only when that subject
    changes.
    """
    order = np.lexsort((ties, values))
    before = (np.cumsum(weights[order]) - weights[order]) / part
    starts = np.zeros(len(order), dtype=np.int64)
    for cut in range(1, math.ceil(weights.sum() / part - CUT_SLACK)):
        low, high = np.searchsorted(before, [cut - CUT_SLACK, cut + CUT_SLACK])
        if low < len(order):
            starts[low + random_numbers[order[low : max(high, low + 1)]].argmin()] += 1
    parts = np.empty_like(starts)
    parts[order] = starts.cumsum()
    return parts
