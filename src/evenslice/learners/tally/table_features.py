"""A table row's features: ramps of its numbers, buckets of its categories, and interactions.

A ramp rises from zero to its maximum between two knots, and is flat on either side.
"""

from functools import cached_property

import numpy as np

from evenslice.errors import EvensliceError
from evenslice.learners.tally.integers import MOST_FEATURES, UNIT, draw, draw_signs, to_features
from evenslice.store.keys import seed_of

# Where ramps start and end, in steps from a column's centre. Wider tables get the shorter lists.
KNOTS = (
    (-16, -8, -4, -3, -2, -1.5, -1, -0.5, 0, 0.5, 1, 1.5, 2, 3, 4, 8, 16),
    (-8, -4, -2, -1, 0, 1, 2, 4, 8),
    (-5, -1.5, 0, 1.5, 5),
    (-4, 0, 4),
    (-4, 4),
)
INTERACTIONS = 512
# How many columns an interaction reads. The interactions cycle through these.
ARITIES = (2, 2, 3, 6)
MOST_CATEGORY_COLUMNS = 1_000
# Each category is hashed to this many bytes, and an interaction reads one of them.
CODES = 8
# Each category marks two buckets, so two that share one can still be told apart.
MARK = round(UNIT / 2**0.5)


class TableFeatures:
    def __init__(self, columns: int, numbers: int, seed: int, rulers: np.ndarray) -> None:
        self.numbers, self.categories, self.seed = numbers, columns - numbers, seed
        self.buckets = 0
        if self.categories:
            self.buckets = 256 if self.categories <= 16 else 512
        room = MOST_FEATURES - INTERACTIONS - self.buckets
        fitting = [knots for knots in KNOTS if numbers * len(knots) <= room]
        if not fitting or self.categories > MOST_CATEGORY_COLUMNS:
            raise EvensliceError(
                f"model: tally takes at most {room // len(KNOTS[-1]):,} columns of numbers and "
                f"{MOST_CATEGORY_COLUMNS:,} of categories here, and the table has {numbers:,} and "
                f"{self.categories:,}. Leave some out, or use model: trees."
            )
        knots = np.array(fitting[0], np.float32)
        self.starts, self.slopes = knots[:-1], UNIT / np.diff(knots)
        self.centres, self.steps = rulers.T
        # A number has one feature for each ramp, and one that says it is missing.
        self.width = numbers * len(knots) + self.buckets + INTERACTIONS
        self.salts = np.array([seed_of(seed, use) for use in ("buckets", "codes")], np.uint64)

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        parts, codes = [], []
        if self.numbers:
            missing = np.isnan(rows[:, : self.numbers])
            ramps = self._ramps(rows[:, : self.numbers], missing)
            parts += [ramps.reshape(len(rows), -1), missing * np.float32(UNIT)]
            codes.append(_positions(ramps))
        if self.categories:
            hashes = _rehash(rows[:, self.numbers :].astype(np.uint64)[..., None] ^ self.salts)
            parts.append(self._buckets(hashes[..., 0]))
            codes.append(hashes[..., 1].astype("<u8", order="C").view(np.int8))
        weights, offsets = self._mixing
        mixed = np.concatenate(codes, axis=1, dtype=np.float32) @ weights
        mixed += offsets
        mixed *= np.float32(1 / 56)
        parts.append(np.abs(mixed, out=mixed))
        return to_features(np.concatenate(parts, axis=1, dtype=np.float32))

    def _ramps(self, numbers: np.ndarray, missing: np.ndarray) -> np.ndarray:
        """Return the shape (rows, numbers, ramps). A missing number counts as the centre."""
        with np.errstate(over="ignore"):
            steps = np.where(missing, 0, (numbers - self.centres) / self.steps).astype(np.float32)
            ramps = steps[..., None] - self.starts
            ramps *= self.slopes
        np.minimum(np.maximum(ramps, 0, out=ramps), UNIT, out=ramps)
        return np.rint(ramps, out=ramps)

    def _buckets(self, hashes: np.ndarray) -> np.ndarray:
        draws = hashes.astype("<u8", order="C").view("<i4")
        places = draws % self.buckets + self.buckets * np.arange(len(draws))[:, None]
        marks = np.where(draws < 0, -MARK, MARK)
        totals = np.bincount(places.ravel(), marks.ravel(), len(draws) * self.buckets)
        return totals.reshape(len(draws), -1)

    @cached_property
    def _mixing(self) -> tuple[np.ndarray, np.ndarray]:
        """Weights from the columns' codes to the interactions, and each interaction's offset."""
        shape = (max(ARITIES), INTERACTIONS)
        column = draw(self.numbers + self.categories, shape, self.seed, "columns")
        byte = CODES * (column - self.numbers) + draw(CODES, shape, self.seed, "bytes")
        code = np.where(column < self.numbers, column, self.numbers + byte)
        arity = np.resize(ARITIES, INTERACTIONS)
        is_read = np.arange(max(ARITIES))[:, None] < arity
        size = np.where(is_read, np.rint(16 / np.sqrt(arity)), 0)
        weights = np.zeros((self.numbers + CODES * self.categories, INTERACTIONS), np.float32)
        signs = draw_signs(shape, self.seed, "signs")
        np.add.at(weights, (code, np.arange(INTERACTIONS)), size * signs)
        offsets = draw(1_201, (INTERACTIONS,), self.seed, "offsets") - 600
        return weights, offsets.astype(np.float32)


def _positions(ramps: np.ndarray) -> np.ndarray:
    """How far up its ramps each number is, on about the scale of a category's random byte."""
    count = ramps.shape[-1]
    height = ramps @ np.full(count, 16 // count, np.float32) - 8 * UNIT
    return np.minimum(np.maximum(height, -160), 160)


def _rehash(hashes: np.ndarray) -> np.ndarray:
    """SplitMix64's finaliser."""
    hashes = (hashes ^ (hashes >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    hashes = (hashes ^ (hashes >> 27)) * np.uint64(0x94D049BB133111EB)
    return hashes ^ (hashes >> 31)
