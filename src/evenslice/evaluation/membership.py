"""The audit: what a model still shows of the records that a rehearsal has deleted.

A model is surer of the records that it was trained on. The membership AUC is the chance that it is
surer of a forgotten record than of a held-out one of the same class, so 0.5 means no trace.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from evenslice.evaluation.ensemble import has_diverged
from evenslice.evaluation.intervals import Estimate, rate
from evenslice.evaluation.metrics import Metric, fraction
from evenslice.evaluation.scopes import scopes

# An audit's two kinds of training record. They are values of its column `split`.
FORGOTTEN, KEPT = "forgotten", "kept"
ACCURACIES = {FORGOTTEN: "forget_accuracy", KEPT: "retain_accuracy"}
# The three ensembles of an audit, and the metric of each.
AUCS = {
    "before": "membership_auc_before",
    "after": "membership_auc",
    "retrained": "membership_auc_retrained",
}


def confidence(probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The log odds of each true class. Near 1, the probabilities themselves round to a tie."""
    is_true = labels[:, None] == np.arange(probabilities.shape[1])
    with np.errstate(divide="ignore"):
        return np.log((probabilities * is_true).sum(1)) - np.log((probabilities * ~is_true).sum(1))


def membership_metrics(rows: pd.DataFrame, sizes: dict[str, str]) -> Iterator[Metric]:
    """The membership AUCs in every scope, and their margin.

    `rows` has the forgotten records and those of one split, with label, the groups, split and a
    confidence for each key of `AUCS`.

    Only records of one class are compared, since a model is less sure of all of a rare class.
    """
    is_forgotten = (rows["split"] == FORGOTTEN).to_numpy()
    labels, confidences = rows["label"].factorize()[0], rows[list(AUCS)].to_numpy()
    for scope, key, members in scopes(rows, sizes):
        forgotten, held_out = members[is_forgotten[members]], members[~is_forgotten[members]]
        shares, variance = [], 0.0
        for label in np.intersect1d(labels[forgotten], labels[held_out]):
            own, others = (confidences[at[labels[at] == label]] for at in (forgotten, held_out))
            shares.append(np.stack(list(map(shares_below, own.T, others.T)), 1))
            # Mann and Whitney's variance of a class's sum of shares, where there is no trace.
            variance += len(own) * (len(own) + len(others) + 1) / (12 * len(others))
        if count := sum(map(len, shares)):
            for name, auc in zip(AUCS.values(), np.concatenate(shares).mean(0), strict=True):
                yield Metric(scope, key, name, float(auc), count)
            yield Metric(scope, key, "membership_margin", 1.96 * variance**0.5 / count, count)


def shares_below(values: np.ndarray, others: np.ndarray) -> np.ndarray:
    """For each value, the share of the others that are lower. A tie counts half."""
    if np.isnan(values).any():  # the model diverged
        return np.full(len(values), np.nan)
    ordered = np.sort(others)
    below, up_to = ordered.searchsorted(values, "left"), ordered.searchsorted(values, "right")
    return (below + up_to) / (2 * len(others))


def rankings(rows: pd.DataFrame) -> pd.DataFrame:
    """For each record and ensemble: the share of the other side that it is ranked rightly against.

    The AUC is their mean over the forgotten records, and their weighted mean over the held-out.
    """
    is_forgotten, confidences = (rows["split"] == FORGOTTEN).to_numpy(), rows[list(AUCS)].to_numpy()
    shares, weights = np.zeros(confidences.shape), np.zeros(len(rows))
    for members in rows.groupby("label").indices.values():
        forgotten, held_out = members[is_forgotten[members]], members[~is_forgotten[members]]
        if len(forgotten) and len(held_out):
            own, others = confidences[forgotten].T, confidences[held_out].T
            shares[forgotten] = np.stack(list(map(shares_below, own, others)), 1)
            shares[held_out] = 1 - np.stack(list(map(shares_below, others, own)), 1)
            weights[forgotten], weights[held_out] = 1, len(forgotten) / len(held_out)
    found = pd.DataFrame(shares, columns=list(AUCS))
    return found.assign(label=rows["label"].array, is_forgotten=is_forgotten, weight=weights)


def auc_estimate(ranked: pd.DataFrame, ensemble: str, repeats: int) -> Estimate:
    """The membership AUC, from one arm's `rankings` with their repeat, record and subject.

    Its interval counts the noise of both the forgotten and the held-out subjects.
    """
    sides = []
    for side in (ranked[ranked["is_forgotten"]], ranked[~ranked["is_forgotten"]]):
        columns, records = pd.factorize(side["record"])
        shares, weights = np.zeros((2, repeats, len(records)))
        shares[side["repeat"], columns] = side[ensemble]
        weights[side["repeat"], columns] = side["weight"]
        sides.append(rate(shares, side.drop_duplicates("record")["subject"].to_numpy(), weights))
    forgotten, held_out = sides
    return Estimate(forgotten.values, forgotten.terms + held_out.terms, (0.0, 1.0))


def accuracy_metrics(rows: pd.DataFrame, name: str, sizes: dict[str, str]) -> Iterator[Metric]:
    """`rows` has label, the groups, `is_right` and `is_right_retrained`."""
    for scope, key, members in scopes(rows, sizes):
        for ending in ("", "_retrained") if len(members) else ():
            accuracy = fraction(rows[f"is_right{ending}"].to_numpy()[members])
            yield Metric(scope, key, name + ending, accuracy, len(members))


def accuracy_estimate(rows: pd.DataFrame, column: str, repeats: int) -> Estimate:
    """The accuracy on one arm's forgotten or kept records."""
    columns, records = pd.factorize(rows["id"])
    hits, among = np.zeros((2, repeats, len(records)))
    hits[rows["repeat"], columns], among[rows["repeat"], columns] = rows[column], 1
    return rate(hits, pd.factorize(rows.drop_duplicates("id")["subject"])[0], among)


def retraining_metrics(
    rows: pd.DataFrame, retrained: np.ndarray, sizes: dict[str, str]
) -> Iterator[Metric]:
    """`rows` has label, predicted and the groups; `retrained` the exact model's predictions."""
    agrees = (rows["predicted"] == retrained).to_numpy(float, copy=True)
    wrong = (rows["label"] != retrained).to_numpy(float, copy=True)
    if has_diverged(retrained):
        wrong[:] = np.nan
    if has_diverged(retrained) or has_diverged(rows["predicted"]):
        agrees[:] = np.nan
    for scope, key, members in scopes(rows, sizes):
        yield Metric(scope, key, "agreement", fraction(agrees[members]), len(members))
        yield Metric(scope, key, "error_retrained", fraction(wrong[members]), len(members))
