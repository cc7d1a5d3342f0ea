"""Linear algebra whose bits are the same on any processor, with any threads and any BLAS.

Arithmetic and square roots on single values are correctly rounded everywhere. A sum is not,
because each library and kernel adds in its own order. So a sum here either has a fixed order, or is
a matrix product of values so short that every partial sum is exact, and the order does not matter.
"""

import math

import numpy as np

# float64 holds whole numbers up to twice 2**EXACT_BITS.
EXACT_BITS = 52
# A Cholesky factor is scaled so that each column has the length 2**FACTOR_BITS, and rounded to
# whole numbers. Then no partial sum of two columns' products is beyond 2**EXACT_BITS.
FACTOR_BITS = EXACT_BITS // 2
BLOCK = 64


def total(values: np.ndarray) -> np.ndarray:
    """Sum over the first axis in a fixed order, from first to last."""
    return np.cumsum(values, 0)[-1] if len(values) else np.zeros(values.shape[1:])


def product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Compute `left @ right` from exact partial products, with nearly the same precision.

    Each operand is split into its leading bits and as many of the next ones.
    """
    bits = (EXACT_BITS - len(right).bit_length()) // 2
    left_high, right_high = _shortened(left.T, bits).T, _shortened(right, bits)
    result = left_high @ _shortened(right - right_high, bits)
    result += _shortened((left - left_high).T, bits).T @ right_high
    result += left_high @ right_high
    return result


def _shortened(matrix: np.ndarray, bits: int) -> np.ndarray:
    """Round each column to whole numbers of at most 2**bits, times a power of two."""
    exponents = bits - np.frexp(np.abs(matrix).max(0, initial=0))[1]
    return np.ldexp(np.rint(np.ldexp(matrix, exponents)), -exponents)


class Cholesky:
    """Solves with the lower triangle of `covariance`, plus `ridges` on its diagonal."""

    def __init__(self, covariance: np.ndarray, ridges: np.ndarray) -> None:
        # With less, the factor's rounding errors could add up to leave the system singular.
        least = (covariance.diagonal() + 1) * (len(ridges) / 2**FACTOR_BITS)
        self.ridges = np.maximum(ridges, least)
        self._scales = scales = 2**FACTOR_BITS / np.sqrt(covariance.diagonal() + self.ridges)
        self._upper = upper = np.zeros(covariance.shape)
        self._blocks = [
            (start, min(start + BLOCK, len(upper))) for start in range(0, len(upper), BLOCK)
        ]
        for start, end in self._blocks:
            rows = np.outer(scales[start:end], scales[start:])
            rows *= covariance[start:, start:end].T
            np.fill_diagonal(rows, 2.0**EXACT_BITS)
            rows -= upper[:start, start:end].T @ upper[:start, start:]
            for at in range(start, end):
                row = rows[at - start, at - start :] - upper[start:at, at] @ upper[start:at, at:]
                np.rint(row / math.sqrt(row[0]), out=upper[at, at:])

    def forward(self, columns: np.ndarray) -> np.ndarray:
        """Substitute forward. For a column b, the result's squares add up to b . solution."""
        found = columns * self._scales[:, None]
        for start, end in self._blocks:
            for at in range(start, end):
                found[at] /= self._upper[at, at]
                found[at + 1 : end] -= self._upper[at, at + 1 : end, None] * found[at]
            found[start:end] = _shortened_for_a_block(found[start:end])
            found[end:] -= self._upper[start:end, end:].T @ found[start:end]
        return found

    def solve(self, columns: np.ndarray) -> np.ndarray:
        found = self.forward(columns)
        for start, end in reversed(self._blocks):
            for at in reversed(range(start, end)):
                found[at] /= self._upper[at, at]
                found[start:at] -= self._upper[start:at, at, None] * found[at]
            found[start:end] = _shortened_for_a_block(found[start:end])
            found[:start] -= self._upper[:start, start:end] @ found[start:end]
        return found * self._scales[:, None]


def _shortened_for_a_block(rows: np.ndarray) -> np.ndarray:
    """Round the rows so that their product with a block of the factor is exact."""
    return _shortened(rows, EXACT_BITS - FACTOR_BITS - (BLOCK - 1).bit_length())
