"""The one way from encoded records to scores, for a served model and for a study's arm alike."""

from collections.abc import Callable, Iterable

import numpy as np

from evenslice.errors import EvensliceError
from evenslice.evaluation.ensemble import aggregate, rule_named
from evenslice.learners import learner_named
from evenslice.learners.interface import Setup

# A frozen backbone or a sentence encoder: from encoded records to the features that shards read.
Embedder = Callable[[np.ndarray], np.ndarray]


class Ensemble:
    """Each shard's last checkpoint, opened for scoring, and the rule that combines their logits."""

    def __init__(
        self,
        learner: str,
        checkpoints: Iterable[bytes],
        setup: Setup,
        aggregation: str,
        embedder: Embedder | None,
        name: str = "the model",
    ) -> None:
        """`name` is what an error calls it."""
        self._shards = [learner_named(learner).open(content, setup) for content in checkpoints]
        self._rule, self._embedder, self._name = rule_named(aggregation), embedder, name

    def features(self, inputs: np.ndarray) -> np.ndarray:
        return self._embedder(inputs) if self._embedder else inputs

    def scores(self, inputs: np.ndarray) -> np.ndarray:
        """Probabilities before any calibration, as (records, classes)."""
        features = self.features(inputs)
        scores = aggregate(np.array([shard(features) for shard in self._shards]), self._rule)
        if np.isnan(scores).any():
            raise EvensliceError(
                f"{self._name} has no predictions, because its scores for these records are not "
                "finite. Check the records for extreme values. If they have none, training "
                "diverged: lower the arm's learning rate, and run `evenslice run`."
            )
        return scores
