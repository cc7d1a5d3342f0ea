"""Deletion cost: the training samples that a request has processed again.

A record in a shard's slice invalidates every job of that shard from the slice onward. The rare
deletion that moves a coarse statistic, and so retrains more, is not counted.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from evenslice.config.arm import Arm
from evenslice.config.dataset import Dataset
from evenslice.config.study import Study
from evenslice.planning.graph import steps_for


def monolith_samples(study: Study, dataset: Dataset, records: int) -> int:
    """The unit of cost: one plain model on all records, with the study's training settings."""
    training = study.training_of(Arm(), dataset)
    return steps_for(training.epochs * records, training.batch_size) * training.batch_size


@dataclass
class Costs:
    # For each subject: the cost of their request alone.
    single: np.ndarray
    # For each (shard, slice): its jobs' cost, and the chance that one request invalidates them.
    job_costs: np.ndarray
    chances: np.ndarray

    def batches(self, requests: np.ndarray) -> np.ndarray:
        """The expected cost of so many independent requests, handled together."""
        return (1 - (1 - self.chances) ** requests[:, None]) @ self.job_costs


def deletion_costs(
    places: pd.DataFrame, jobs: pd.DataFrame, weights: np.ndarray, resumes: bool = True
) -> Costs:
    """`places` has subject (a position in `weights`), shard and slice; `jobs` shard, slice, cost.

    Without `resumes`, no checkpoint before the last is kept, so a shard starts over.
    """
    grid = np.zeros((places["shard"].max() + 1, places["slice"].max() + 1))
    np.add.at(grid, (jobs["shard"], jobs["slice"]), jobs["cost"])
    onward = grid[:, ::-1].cumsum(1)[:, ::-1]
    entries = places.groupby(["subject", "shard"], as_index=False)["slice"].min()
    at = entries["shard"].to_numpy(), entries["slice"].to_numpy() * resumes
    single = np.bincount(entries["subject"], onward[at], minlength=len(weights))
    entering = np.zeros_like(grid)
    np.add.at(entering, at, weights[entries["subject"]] / weights.sum())
    return Costs(single, grid.ravel(), entering.cumsum(1).clip(max=1).ravel())
