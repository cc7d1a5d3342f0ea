"""Combines the shards' explanations into what each feature adds to one class's lead."""

import numpy as np

from evenslice.learners.interface import Explainer

# Each row takes a number for every class and feature, so they go in batches.
ROWS_AT_ONCE = 2_000


class Leads:
    """A class's lead is its logit minus the mean of the others': with two classes, its log-odds.

    It is averaged over the shards that were trained on that class and on another.
    """

    def __init__(self, shards: list[Explainer], classes: int) -> None:
        self._shards = [shard for shard in shards if len(shard.classes) > 1]
        voters = np.zeros(classes)
        for shard in self._shards:
            voters[shard.classes] += 1
        # For each shard, as (classes, its own classes): what each of its logits adds to each lead.
        self._weights = [_contrasts(shard.classes, voters) for shard in self._shards]
        self.baselines = np.zeros(classes)
        for shard, weights in zip(self._shards, self._weights, strict=True):
            self.baselines += weights @ shard.baselines

    def contributions(self, inputs: np.ndarray, classes: np.ndarray, features: int) -> np.ndarray:
        """As (records, features), each record's to the lead of its entry in `classes`."""
        found = np.zeros((len(inputs), features))
        for start in range(0, len(inputs), ROWS_AT_ONCE):
            rows = slice(start, start + ROWS_AT_ONCE)
            for shard, weights in zip(self._shards, self._weights, strict=True):
                to_logits = shard.contributions(inputs[rows])
                found[rows] += (weights[classes[rows], :, None] * to_logits).sum(1)
        return found


def _contrasts(known: np.ndarray, voters: np.ndarray) -> np.ndarray:
    weights = np.zeros((len(voters), len(known)))
    weights[known] = np.where(np.eye(len(known)), 1, -1 / (len(known) - 1)) / voters[known, None]
    return weights
