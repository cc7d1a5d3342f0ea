"""The features of a row with texts: first those of its other columns, and then the texts'."""

from functools import cached_property

import numpy as np

from evenslice.learners.interface import Layout
from evenslice.learners.tally.integers import MOST_FEATURES, UNIT, draw_signs, to_features
from evenslice.learners.tally.table_features import TableFeatures
from evenslice.learners.text.rows import vectors_in

# At most this many features are linear in an embedding. Each of the others is the absolute value of
# a random sum of it.
MOST_LINEAR = 1_024


class TextFeatures:
    def __init__(self, layout: Layout, seed: int, rulers: np.ndarray) -> None:
        self.layout, self.seed, self.buckets = layout, seed, MOST_FEATURES // layout.texts
        self.table = None
        if layout.columns:
            self.table = TableFeatures(layout.columns, layout.numbers, seed, rulers)
        self.table_width = self.table.width if self.table else 0
        own = MOST_FEATURES if layout.embedding else layout.texts * self.buckets
        self.width = self.table_width + own

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        vectors = vectors_in(rows, self.layout, self.buckets).reshape(len(rows), -1)
        if self.layout.embedding:
            own = self._folded(to_features(vectors * np.float32(UNIT * self.layout.embedding**0.5)))
        else:
            own = vectors * np.float32(UNIT / 4 * MOST_FEATURES**0.5)
        others = [self.table(rows[:, : self.layout.columns])] if self.table else []
        return np.concatenate([*others, to_features(own)], axis=1)

    def _folded(self, embeddings: np.ndarray) -> np.ndarray:
        """Return the embedding, followed by the absolute values of random sums of it."""
        width = embeddings.shape[1]
        features = embeddings @ self._signs
        features *= np.float32(width**-0.5)
        linear = min(width, MOST_LINEAR)
        features[:, :linear] = (embeddings if width == linear else features[:, :linear]) / 2
        np.abs(features[:, linear:], out=features[:, linear:])
        return features

    @cached_property
    def _signs(self) -> np.ndarray:
        shape = self.layout.texts * self.layout.embedding, MOST_FEATURES
        return draw_signs(shape, self.seed, "embedding").astype(np.float32)
