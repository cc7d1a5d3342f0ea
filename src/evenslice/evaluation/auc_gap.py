"""Whether one model ranks the same records clearly worse than another, by DeLong's paired test."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

# A loss of AUC is clear if it is at least this large, and this many standard errors.
SMALLEST_LOSS, STANDARD_ERRORS = 0.015, 2.5
# A class with fewer records than this says too little.
FEWEST = 5


@dataclass
class Gap:
    """With more than two classes, the AUC is the mean of each class's against the rest."""

    before: float
    after: float
    error: float

    @property
    def is_clear(self) -> bool:
        return self.before - self.after >= max(SMALLEST_LOSS, STANDARD_ERRORS * self.error)


def auc_gap(labels: np.ndarray, before: pd.DataFrame, after: pd.DataFrame) -> Gap | None:
    """Each frame has a column of probabilities for each class. None with too few records."""
    truths = {label: labels == label for label in before}
    truths = {
        k: truth for k, truth in truths.items() if FEWEST <= truth.sum() <= len(truth) - FEWEST
    }
    if not truths:
        return None
    aucs, influence = np.zeros(2), np.zeros(len(labels))
    for label, truth in truths.items():
        scores = before[label], after.get(label, pd.Series(0.0, before.index))
        old, new = (_placements(one, truth) for one in scores)
        aucs += old[truth].mean(), new[truth].mean()
        sizes = np.where(truth, truth.sum(), (~truth).sum())
        influence += (old - new - (old - new)[truth].mean()) / sizes
    was, now = aucs / len(truths)
    return Gap(was, now, float(np.linalg.norm(influence)) / len(truths))


def _placements(scores: pd.Series, truth: np.ndarray) -> np.ndarray:
    """For each record: the share of the other side that it is ranked rightly against."""
    below = (scores.rank() - scores.groupby(truth).rank()).to_numpy()
    return np.where(truth, below / (~truth).sum(), 1 - below / truth.sum())
