"""A model's answers on validation records, their measures, and the gaps between two models."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from evenslice.evaluation.scopes import scopes

# The key of all records, beside those of the groups, such as "sex=f".
ALL = "all"
AUC = "an AUC"
# The smallest losses that matter. That of accuracy is far larger, because a threshold that few
# records set moves by chance.
AUC_LOSS, GROUP_AUC_LOSS, ACCURACY_LOSS, CALIBRATION_LOSS = 0.015, 0.05, 0.1, 0.05
# A class with fewer records than this says too little.
FEWEST = 5
# In the log loss, no probability counts as smaller, so that no one record decides it.
LEAST_PROBABILITY = 0.001


@dataclass
class Answers:
    # With a `label`, and any group columns.
    rows: pd.DataFrame
    # How many records of its class each stands for.
    weights: np.ndarray
    predicted: np.ndarray
    # A column for each class.
    probabilities: pd.DataFrame

    @property
    def labels(self) -> np.ndarray:
        return np.asarray(self.rows["label"], object)

    def parts(self) -> Iterator[tuple[str, np.ndarray]]:
        """All of the records and each group, as (key, positions)."""
        for scope, key, members in scopes(self.rows, {}):
            if scope != "class":
                yield key, members


@dataclass
class Gap:
    """One measure of an earlier model and of a new one."""

    # In words that fit into a sentence, such as "an AUC".
    measure: str
    before: float
    after: float
    # The standard error of their difference, and the least loss that matters.
    error: float
    smallest_loss: float
    among: str = ALL
    # Whether both are of the same records. If not, the first date of the nights that gave `before`,
    # or None for the model in service.
    is_paired: bool = True
    since: str | None = None

    def reversed(self) -> "Gap":
        """The gap with the two models swapped, so that a gain counts as a loss."""
        return replace(self, before=self.after, after=self.before)

    @property
    def loss(self) -> float:
        return self.before - self.after

    def is_clear(self, standard_errors: float) -> bool:
        return self.loss >= max(self.smallest_loss, standard_errors * self.error)


def paired_gaps(before: Answers, after: Answers) -> Iterator[Gap]:
    """Every gap between two models' answers on the same records."""
    labels = before.labels
    for key, members in before.parts():
        old, new = (one.probabilities.iloc[members] for one in (before, after))
        if gap := auc_gap(labels[members], old, new, key):
            yield gap
    if gap := accuracy_gap(labels, before.predicted, after.predicted):
        yield gap
    if gap := calibration_gap(labels, before.weights, before.probabilities, after.probabilities):
        yield gap


def accuracy_gap(labels: np.ndarray, before: np.ndarray, after: np.ndarray) -> Gap | None:
    """The gap in balanced accuracy, which shows a wrong threshold where an AUC does not."""
    hits = pd.DataFrame({"before": before == labels, "after": after == labels}, dtype=float)
    by_class = hits.assign(lost=hits["before"] - hits["after"]).groupby(labels)
    if not (counted := by_class.size() >= FEWEST).any():
        return None
    was, now = by_class.mean()[counted].mean()[["before", "after"]]
    error = np.linalg.norm(by_class["lost"].sem()[counted]) / counted.sum()
    return Gap("a balanced accuracy", was, now, float(error), ACCURACY_LOSS)


def calibration_gap(
    labels: np.ndarray, weights: np.ndarray, before: pd.DataFrame, after: pd.DataFrame
) -> Gap | None:
    """McFadden's R²: the share of the log loss that a model saves over the classes' shares alone.

    Unlike an AUC, it falls when the probabilities are in the right order and of the wrong size.
    """
    codes, classes = pd.factorize(labels)
    if np.count_nonzero(np.bincount(codes) >= FEWEST) < 2:
        return None
    weights = weights / weights.sum()
    shares = np.bincount(codes, weights)
    entropy = -shares @ np.log(shares)

    def saved(probabilities: pd.DataFrame) -> np.ndarray:
        columns = probabilities.reindex(columns=classes, fill_value=0.0).to_numpy()
        given = np.maximum(columns[np.arange(len(codes)), codes], LEAST_PROBABILITY)
        return np.asarray(1 + np.log(given) / entropy)

    old, new = saved(before), saved(after)
    error = float(np.linalg.norm(weights * (old - new - weights @ (old - new))))
    measure = "probabilities with a pseudo-R²"
    return Gap(measure, float(weights @ old), float(weights @ new), error, CALIBRATION_LOSS)


def auc_gap(
    labels: np.ndarray, before: pd.DataFrame, after: pd.DataFrame, among: str = ALL
) -> Gap | None:
    """The gap in AUC, with DeLong's standard error. It is None with too few records."""
    old, new = auc_of(labels, before), auc_of(labels, after.reindex(columns=before.columns))
    if not (old and new):
        return None
    error = float(np.linalg.norm(old.influence - new.influence))
    smallest = AUC_LOSS if among == ALL else GROUP_AUC_LOSS
    return Gap(AUC, old.value, new.value, error, smallest, among)


@dataclass
class Auc:
    value: float
    # What each record adds to it. Their norm is its standard error.
    influence: np.ndarray
    # About how far one record of the rarest class can move it.
    one_record: float


def auc_of(labels: np.ndarray, probabilities: pd.DataFrame) -> Auc | None:
    """The mean AUC of each class against the rest. It is None with too few records."""
    codes = probabilities.columns.get_indexer(labels)
    sizes = np.bincount(codes[codes >= 0], minlength=probabilities.shape[1])
    counted = np.flatnonzero((sizes >= FEWEST) & (sizes <= len(labels) - FEWEST))
    if not len(counted):
        return None
    values, influence = [], np.zeros(len(labels))
    for code in counted:
        truth = codes == code
        placements = _placements(probabilities.iloc[:, code].fillna(0.0), truth)
        values.append(placements[truth].mean())
        influence += (placements - values[-1]) / np.where(truth, truth.sum(), (~truth).sum())
    one_record = 1 / (len(counted) * sizes[counted].min())
    return Auc(float(np.mean(values)), influence / len(counted), float(one_record))


def _placements(scores: pd.Series, truth: np.ndarray) -> np.ndarray:
    """For each record: the share of the other side that it is ranked rightly against."""
    below = (scores.rank() - scores.groupby(truth).rank()).to_numpy()
    return np.where(truth, below / (~truth).sum(), 1 - below / truth.sum())
