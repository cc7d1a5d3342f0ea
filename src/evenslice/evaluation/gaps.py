"""Whether one model is clearly worse than another on the same records, by paired tests."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

# A loss is clear if it is at least this large, and this many standard errors.
AUC_LOSS, STANDARD_ERRORS = 0.015, 2.5
# Far larger, because a threshold that few records set moves by chance.
ACCURACY_LOSS = 0.1
# A class with fewer records than this says too little.
FEWEST = 5


@dataclass
class Gap:
    measure: str
    before: float
    after: float
    error: float
    smallest_loss: float

    @property
    def is_clear(self) -> bool:
        return self.before - self.after >= max(self.smallest_loss, STANDARD_ERRORS * self.error)


def accuracy_gap(labels: np.ndarray, before: np.ndarray, after: np.ndarray) -> Gap | None:
    """From each model's predicted labels. An AUC does not see a threshold that has gone wrong."""
    hits = pd.DataFrame({"before": before == labels, "after": after == labels}, dtype=float)
    by_class = hits.assign(lost=hits["before"] - hits["after"]).groupby(labels)
    if not (counted := by_class.size() >= FEWEST).any():
        return None
    was, now = by_class.mean()[counted].mean()[["before", "after"]]
    error = np.linalg.norm(by_class["lost"].sem()[counted]) / counted.sum()
    return Gap("a balanced accuracy", was, now, float(error), ACCURACY_LOSS)


def auc_gap(labels: np.ndarray, before: pd.DataFrame, after: pd.DataFrame) -> Gap | None:
    """DeLong's, from a column of probabilities for each class. None with too few records.

    With more than two classes, the AUC is the mean of each class's against the rest.
    """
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
    return Gap("an AUC", was, now, float(np.linalg.norm(influence)) / len(truths), AUC_LOSS)


def _placements(scores: pd.Series, truth: np.ndarray) -> np.ndarray:
    """For each record: the share of the other side that it is ranked rightly against."""
    below = (scores.rank() - scores.groupby(truth).rank()).to_numpy()
    return np.where(truth, below / (~truth).sum(), 1 - below / truth.sum())
