"""The metrics of one ensemble on one split."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from evenslice.evaluation.scopes import group_columns, scopes, strata
from evenslice.sharding.cost import Costs
from evenslice.sharding.even import RARE_BELOW
from evenslice.sharding.synthesis import Sample, rarity

RANKING_METRICS = ("recall", "auc", "average_precision")


class Metric(NamedTuple):
    scope: str
    key: str
    metric: str
    value: float
    n: int


def without_values(metrics: Iterable[Metric]) -> list[Metric]:
    """The same rows with missing values, so that the table shows that a model diverged."""
    return [metric._replace(value=np.nan) for metric in metrics]


def fraction(flags: np.ndarray) -> float:
    return float(flags.mean()) if len(flags) else np.nan


def worst_group(rows: pd.DataFrame, right: np.ndarray) -> tuple[float, int]:
    """The least accuracy of a class within a group, and how many records that rests on."""
    return min((fraction(right[members]), len(members)) for *_, members in strata(rows))


def error_metrics(rows: pd.DataFrame, sample: Sample, positive: str | None) -> Iterator[Metric]:
    """`rows` has label, predicted and the groups. `positive` is a binary task's rarer class."""
    right = (rows["label"] == rows["predicted"]).to_numpy()
    predicted = rows.groupby("predicted").indices
    flagged = (rows["predicted"] == positive).to_numpy()
    class_errors = []
    for scope, key, members in scopes(rows, sample.sizes):
        error = fraction(~right[members])
        yield Metric(scope, key, "error", error, len(members))
        if scope == "class":
            class_errors.append((error, len(members)))
            chosen = predicted.get(key, members[:0])
            yield Metric(scope, key, "precision", fraction(right[chosen]), len(chosen))
        elif scope == "group" and positive is not None:
            chosen = members[flagged[members]]
            yield Metric(scope, key, "precision", fraction(right[chosen]), len(chosen))
    balanced = float(np.mean([error for error, _ in class_errors]))
    yield Metric("overall", "all", "accuracy", fraction(right), len(rows))
    yield Metric("overall", "all", "balanced_error", balanced, len(rows))
    yield Metric("overall", "all", "worst_class_error", *max(class_errors))
    yield Metric("overall", "all", "worst_group_accuracy", *worst_group(rows, right))
    if group_columns(rows):
        weighted = _weighted_accuracy(rows, right, sample.rows)
        yield Metric("overall", "all", "weighted_accuracy", weighted, len(rows))


def rare_classes(trained: dict[str, float]) -> list[str]:
    """The classes with under half the training records of the largest, or else the smallest."""
    ceiling = RARE_BELOW * max(trained.values())
    smallest = min(sorted(trained), key=trained.__getitem__)
    return [label for label, records in trained.items() if records < ceiling] or [smallest]


def rare_metrics(labels: np.ndarray, guesses: np.ndarray, rare: np.ndarray) -> Iterator[Metric]:
    """Recall and precision over all rare classes together. The arrays hold class numbers."""
    for name, classes in [("rare_recall", labels), ("rare_precision", guesses)]:
        right = (labels == guesses)[np.isin(classes, rare)]
        yield Metric("overall", "all", name, fraction(right), len(right))


def multiples(metrics: list[Metric]) -> Iterator[Metric]:
    """Each size group's error over that of the largest classes; undefined if they make none."""
    sizes = {metric.key: metric for metric in metrics if metric.scope == "size"}
    majority = sizes[min(sizes, key=rarity)].value if sizes else np.nan
    for size in sizes.values():
        yield size._replace(metric="error_multiple", value=size.value / (majority or np.nan))


def _weighted_accuracy(rows: pd.DataFrame, right: np.ndarray, training: pd.DataFrame) -> float:
    """Accuracy with each (class, group) pair weighted by its share of the training records."""
    stratum = ["label", *group_columns(rows)]
    accuracy = rows.assign(right=right).groupby(stratum)["right"].mean()
    weights = training.groupby(stratum).size().reindex(accuracy.index, fill_value=0)
    return float(np.average(accuracy, weights=weights)) if weights.any() else np.nan


def cost_metrics(sample: Sample, costs: Costs, weights: np.ndarray) -> Iterator[Metric]:
    """The cost of one request, from a subject who has a record in each scope."""
    for scope, key, members in scopes(sample.rows, sample.sizes):
        subjects = np.flatnonzero(np.bincount(sample.subjects[0][members]))
        chances = weights[subjects] if weights[subjects].any() else None
        cost = float(np.average(costs.single[subjects], weights=chances))
        yield Metric(scope, key, "deletion_cost", cost, len(subjects))
        for name, extreme in [("best_deletion_cost", np.min), ("worst_deletion_cost", np.max)]:
            yield Metric(scope, key, name, float(extreme(costs.single[subjects])), len(subjects))


def batch_metrics(sample: Sample, work: Costs, seconds: Costs, requests: int) -> Iterator[Metric]:
    """The cost and the seconds of so many requests at once, if all come from one scope."""
    for scope, key, members in scopes(sample.rows, sample.sizes):
        inside = np.bincount(sample.subjects[0][members], minlength=len(work.weights)) > 0
        weights = work.weights * inside if work.weights[inside].any() else 1.0 * inside
        for name, costs in [("batch_cost", work), ("deletion_seconds", seconds)]:
            value = float(costs.batches(np.array([requests]), weights)[0])
            yield Metric(scope, key, name, value, requests)


def ranking_metrics(
    rows: pd.DataFrame, probabilities: pd.DataFrame, positive: str | None
) -> Iterator[Metric]:
    """Recall, AUC and average precision of each class against the rest.

    `rows` has label, predicted and the groups.

    Overall and for a group, they are those of a binary task's rarer class. With more classes, the
    overall ones are means over the classes.
    """
    right = (rows["label"] == rows["predicted"]).to_numpy()

    def of_class(label: str, members: np.ndarray | slice) -> tuple[list[float], int]:
        truth = (rows["label"] == label).to_numpy()[members]
        scores = probabilities.get(f"probability_{label}", pd.Series(0.0, rows.index))
        ranked = _auc_and_average_precision(truth, scores.to_numpy()[members])
        return [fraction(right[members][truth]), *ranked], int(truth.sum())

    by_class = {label: of_class(label, slice(None)) for label in rows["label"].unique()}
    for scope, key, members in scopes(rows, {}):
        if scope == "class":
            values, count = by_class[key]
        elif positive is not None:
            values, count = of_class(positive, members)
        elif scope == "overall":
            values, count = np.mean([one for one, _ in by_class.values()], 0).tolist(), len(rows)
        else:
            continue
        yield from (
            Metric(scope, key, *pair, count) for pair in zip(RANKING_METRICS, values, strict=True)
        )


def _auc_and_average_precision(truth: np.ndarray, scores: np.ndarray) -> list[float]:
    from sklearn.metrics import average_precision_score, roc_auc_score

    if truth.all() or not truth.any() or np.isnan(scores).any():
        return [np.nan, np.nan]
    return [float(roc_auc_score(truth, scores)), float(average_precision_score(truth, scores))]
