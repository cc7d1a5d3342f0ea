"""A ruler is a rounded centre and step for one numeric column. They place the column's features.

Rulers are all that the features take from the data. If a deletion moves one, every record is summed
again. A ruler has only two values that can move, where rounded quantiles would have sixteen.
"""

import math

import numpy as np

FEWEST_SUBJECTS = 10
# The quantile used as the middle. The median would keep flipping between two equally common values.
MIDDLE = 0.47


def fit_rulers(numbers: np.ndarray, subjects: np.ndarray) -> np.ndarray:
    """Find each column's centre and step. A subject counts once, by their first row."""
    first_rows = np.sort(np.unique(subjects, return_index=True)[1])
    rulers = [_ruler(column) for column in np.ascontiguousarray(numbers[first_rows].T)]
    return np.array(rulers, np.float64).reshape(-1, 2)


def _ruler(values: np.ndarray) -> tuple[float, float]:
    values = np.clip(values[~np.isnan(values)], -1e100, 1e100)
    if len(values) < FEWEST_SUBJECTS:
        return 0.0, 1.0
    centre = _middle(values)
    # Leaving out the ties gives a column that is mostly zero the step of its other values.
    distances = np.abs(values[values != centre] - centre)
    if len(distances) >= FEWEST_SUBJECTS:
        step = _power_of_two(_middle(distances))
    else:
        step = _power_of_two(abs(centre) or 1.0)
    return float(np.rint(centre / step)) * step + 0.0, step  # -0.0 + 0.0 is 0.0


def _middle(values: np.ndarray) -> float:
    rank = int(MIDDLE * len(values))
    return float(np.partition(values, rank)[rank])


def _power_of_two(value: float) -> float:
    """Round to the nearest power of two, without a logarithm, whose last bit can vary."""
    fraction, exponent = math.frexp(max(value, 1e-100))
    return math.ldexp(1 if fraction >= math.sqrt(0.5) else 0.5, exponent)
