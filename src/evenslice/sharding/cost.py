"""Deletion cost: the training that requests make necessary, in samples or in seconds.

A record in a shard's slice invalidates every checkpoint of that shard from the slice onward. The
rare deletion that moves a coarse statistic, and so retrains more, is not counted.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd


@dataclass
class Costs:
    # One row for each subject and shard that holds them: `subject`, `shard`, the first `slice` that
    # holds them, and the number of their `records` there.
    entries: pd.DataFrame
    # How likely each subject is to ask.
    weights: np.ndarray
    # The cost of training each checkpoint, as an array of shape (shards, slices).
    prices: np.ndarray
    # For a learner that subtracts records: the added cost of each subtracted record.
    price_a_record: float = 0.0

    def repriced(self, checkpoints: pd.DataFrame, price_a_record: float = 0.0) -> "Costs":
        """Return the costs under other prices. `checkpoints` has `shard`, `slice` and `cost`."""
        prices = np.zeros_like(self.prices)
        np.add.at(prices, (checkpoints["shard"], checkpoints["slice"]), checkpoints["cost"])
        return Costs(self.entries, self.weights, prices, price_a_record)

    @cached_property
    def single(self) -> np.ndarray:
        """For each subject: the cost of their request alone."""
        onward, entries = self.prices[:, ::-1].cumsum(1)[:, ::-1], self.entries
        costs = (
            onward[entries["shard"], entries["slice"]] + self.price_a_record * entries["records"]
        )
        return np.bincount(entries["subject"], costs, minlength=len(self.weights))

    def batches(self, requests: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        """Return the expected cost of a batch of independent requests, for each size given."""
        weights, entries = self.weights if weights is None else weights, self.entries
        chances = weights[entries["subject"]] / weights.sum()
        place = np.ravel_multi_index((entries["shard"], entries["slice"]), self.prices.shape)
        entering = np.bincount(place, chances, self.prices.size).reshape(self.prices.shape)
        # The chance that one request invalidates each checkpoint.
        hit = entering.cumsum(1).clip(max=1).ravel()
        records = requests * (chances @ entries["records"])
        retraining = (1 - (1 - hit) ** requests[:, None]) @ self.prices.ravel()
        return retraining + self.price_a_record * records


def deletion_costs(
    places: pd.DataFrame,
    checkpoints: pd.DataFrame,
    weights: np.ndarray,
    resumes: bool = True,
    price_a_record: float = 0.0,
) -> Costs:
    """Work out what each subject's request would cost.

    `places` has a row for each record that leaves a model at a request, or enters one in its place:
    the `subject` who asks (a position in `weights`), the `shard` and the `slice`. Unless the
    learner `resumes`, no checkpoint before the last is kept, so a shard starts over.
    """
    by_shard = places.groupby(["subject", "shard"], as_index=False)
    entries = by_shard.agg(slice=("slice", "min"), records=("slice", "size"))
    if not resumes:
        entries["slice"] = 0
    prices = np.zeros((places["shard"].max() + 1, places["slice"].max() + 1))
    return Costs(entries, weights, prices).repriced(checkpoints, price_a_record)
