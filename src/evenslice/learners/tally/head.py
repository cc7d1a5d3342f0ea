"""The model that scores records. It does not need the sums."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from evenslice.learners.tally.feature_map import FeatureMap, chunks

# Weights are multiples of this, so that float64 adds their products with features exactly.
WEIGHT_STEP = 2.0**-30


@dataclass(frozen=True, eq=False)
class Head:
    feature_map: FeatureMap
    # As (features, classes) and (classes,).
    weights: np.ndarray
    biases: np.ndarray
    # The ridge penalty that it was solved with. Scoring does not read it.
    penalty: float

    def logits(self, inputs: np.ndarray) -> np.ndarray:
        """Score records, assuming equal class priors. A row's logits never depend on its batch."""
        logits = np.empty((len(inputs), len(self.biases)))
        for rows in chunks(len(inputs), 256):
            logits[rows] = self.feature_map.encode(inputs[rows]).astype(np.float64) @ self.weights
        return logits + self.biases

    def scaled(self, factor: float) -> Self:
        weights = np.rint(self.weights * (factor / WEIGHT_STEP)) * WEIGHT_STEP
        # Adding 0.0 turns -0.0 into 0.0. A zero's sign depends on the order of a sum.
        return replace(self, weights=weights + 0.0, biases=self.biases * factor + 0.0)

    def to_arrays(self) -> dict[str, np.ndarray]:
        own = {"weights": self.weights, "biases": self.biases, "penalty": np.array([self.penalty])}
        return self.feature_map.to_arrays() | own

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> Self:
        feature_map = FeatureMap.from_arrays(arrays)
        return cls(feature_map, arrays["weights"], arrays["biases"], float(arrays["penalty"][0]))
