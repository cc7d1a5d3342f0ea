"""The small integers that features are made of, and seeded ones to mix them with.

Features are whole numbers held in float32. A sum of whole numbers is exact while it stays under
2**24, in whatever order BLAS adds it. Every other step works on one value at a time and is
correctly rounded. So a record has the same features alone and in any batch.
"""

import hashlib

import numpy as np

from evenslice.store.keys import key_of

# A feature's usual size, and the largest that it may be.
UNIT = 32
LARGEST = 127
MOST_FEATURES = 2_048


def to_features(values: np.ndarray) -> np.ndarray:
    """Round and clip, in place."""
    np.rint(values, out=values)
    np.minimum(values, LARGEST, out=values)
    return np.maximum(values, -LARGEST, out=values)


def draw(below: int, shape: tuple[int, ...], *key: object) -> np.ndarray:
    """Draw seeded integers from 0 to `below`. NumPy's generators may change; SHAKE will not."""
    stream = hashlib.shake_128(key_of(*key).encode()).digest(4 * int(np.prod(shape)))
    return (np.frombuffer(stream, "<u4") % below).astype(np.int64).reshape(shape)


def draw_signs(shape: tuple[int, ...], *key: object) -> np.ndarray:
    return 2 * draw(2, shape, *key) - 1
