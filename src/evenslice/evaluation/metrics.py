"""The metrics of one ensemble on one split."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from evenslice.evaluation.scopes import group_columns, scopes, strata
from evenslice.sharding.cost import Costs
from evenslice.sharding.even import RARE_BELOW
from evenslice.sharding.synthesis import Sample, rarity


class Metric(NamedTuple):
    scope: str
    key: str
    metric: str
    value: float
    n: int


def without_values(metrics: Iterable[Metric]) -> list[Metric]:
    """For a model that diverged: the same rows, so that a reader of the table sees the gap."""
    return [metric._replace(value=np.nan) for metric in metrics]


def fraction(flags: np.ndarray) -> float:
    return float(flags.mean()) if len(flags) else np.nan


def worst_group(rows: pd.DataFrame, right: np.ndarray) -> tuple[float, int]:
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
    """Those with under half the training records of the largest, or else the smallest."""
    ceiling = RARE_BELOW * max(trained.values())
    smallest = min(sorted(trained), key=trained.__getitem__)
    return [label for label, records in trained.items() if records < ceiling] or [smallest]


def rare_metrics(labels: np.ndarray, guesses: np.ndarray, rare: np.ndarray) -> Iterator[Metric]:
    """Over the records of all rare classes together. The arrays hold class numbers."""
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
    """A request from a scope is one from a subject who has a record in it."""
    for scope, key, members in scopes(sample.rows, sample.sizes):
        subjects = np.flatnonzero(np.bincount(sample.subjects[0][members]))
        chances = weights[subjects] if weights[subjects].any() else None
        cost = float(np.average(costs.single[subjects], weights=chances))
        yield Metric(scope, key, "deletion_cost", cost, len(subjects))
        for name, extreme in [("best_deletion_cost", np.min), ("worst_deletion_cost", np.max)]:
            yield Metric(scope, key, name, float(extreme(costs.single[subjects])), len(subjects))


def batch_metrics(sample: Sample, work: Costs, seconds: Costs, requests: int) -> Iterator[Metric]:
    """The training for so many requests at once, all from one scope."""
    for scope, key, members in scopes(sample.rows, sample.sizes):
        inside = np.bincount(sample.subjects[0][members], minlength=len(work.weights)) > 0
        weights = work.weights * inside if work.weights[inside].any() else 1.0 * inside
        for name, costs in [("batch_cost", work), ("deletion_seconds", seconds)]:
            value = float(costs.batches(np.array([requests]), weights)[0])
            yield Metric(scope, key, name, value, requests)
