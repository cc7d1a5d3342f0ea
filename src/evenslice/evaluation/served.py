"""How a served model does on held-out records: for the report and for receipts."""

from typing import NotRequired

import numpy as np
import pandas as pd
from typing_extensions import TypedDict

from evenslice.evaluation.scopes import scopes


class CalibrationBin(TypedDict):
    # The mean probability that the model gave, and how often it came true.
    predicted: float
    observed: float
    records: int


class Catches(TypedDict):
    """What a model catches among some records.

    In a binary task, `records` counts those of the rarer class, and `others` the rest.
    With more classes, every record is to be caught, and there are no others.
    """

    records: int
    caught: int
    others: int
    false_alarms: int


class Measured(TypedDict):
    value: float
    # Its standard error, and about how far one record can move it.
    error: float
    one_record: float


class Quality(TypedDict):
    """A model's figures on validation records. The gate and a floor never go by test records."""

    # The dataset's records, in all splits.
    rows: int
    # None with too few records.
    auc: Measured | None
    recall: Measured
    precision: Measured
    group_aucs: dict[str, Measured]


class Night(TypedDict):
    """A model that has been in service. A night of an earlier release lacks what is optional."""

    # As YYYY-MM-DD.
    date: str
    # Errors on the report's records, as shares to a whole percent: 0.12. None with no records.
    balanced_error: float | None
    # By group, such as "sex=f".
    groups: dict[str, float]
    version: NotRequired[str]
    # The versions that this one replaced on the same day, the oldest first. They keep no figures.
    earlier_versions: NotRequired[list[str]]
    # The journal's line that accepted its export, and whether that took --allow-worse.
    export_line: NotRequired[int]
    waived: NotRequired[bool]
    # As in `Quality`, to three decimals.
    rows: NotRequired[int]
    auc: NotRequired[float | None]
    recall: NotRequired[float]
    precision: NotRequired[float]
    group_aucs: NotRequired[dict[str, float]]


class ServedReport(TypedDict):
    name: str
    study: str
    arm: str
    version: str
    classes: list[str]
    # `test`, or `validation` where the model trains on the test records too.
    split: str
    # Counts, as [true class][predicted class]. Of a class too large to score whole, an estimate.
    confusion: list[list[int]]
    # Of the rarer class's probability in a binary task, and otherwise of the likeliest class's.
    calibration: list[CalibrationBin]
    # In a binary task: the rarer class, and the probability from which it is predicted.
    positive: str | None
    threshold: float | None
    # Such as {"recall": 0.8}, or empty.
    target: dict[str, float]
    # The test error of `all`, each class and each group, as (scope, key, error).
    errors: list[tuple[str, str, float]]
    notes: list[str]
    # By group, such as "sex=f". A model that an earlier release built lacks it.
    groups: NotRequired[dict[str, Catches]]
    quality: NotRequired[Quality]
    # The oldest first.
    nights: NotRequired[list[Night]]


def confusion_of(
    labels: np.ndarray, predicted: np.ndarray, weights: np.ndarray, classes: int
) -> list[list[int]]:
    counts = np.bincount(labels * classes + predicted, weights, classes**2)
    return counts.round().astype(int).reshape(classes, classes).tolist()


def calibration_bins(
    risks: np.ndarray, came_true: np.ndarray, weights: np.ndarray
) -> list[CalibrationBin]:
    """Up to ten bins of equal weight, with at least about twenty records each."""
    order, count = np.argsort(risks, kind="stable"), int(np.clip(len(risks) // 20, 1, 10))
    before = (weights[order].cumsum() - weights[order]) / weights.sum()
    bins = (order[(before * count).astype(int) == number] for number in range(count))
    return [
        CalibrationBin(
            predicted=float(np.average(risks[rows], weights=weights[rows])),
            observed=float(np.average(came_true[rows], weights=weights[rows])),
            records=len(rows),
        )
        for rows in bins
        if len(rows)
    ]


def errors_by_scope(
    rows: pd.DataFrame, wrong: np.ndarray, weights: np.ndarray
) -> list[tuple[str, str, float]]:
    return [
        (scope, key, float(np.average(wrong[members], weights=weights[members])))
        for scope, key, members in scopes(rows, {})
    ]


def catches_by_group(
    rows: pd.DataFrame, wrong: np.ndarray, weights: np.ndarray, positive: str | None
) -> dict[str, Catches]:
    sought = (
        np.full(len(rows), True) if positive is None else (rows["label"] == positive).to_numpy()
    )

    def count(chosen: np.ndarray, members: np.ndarray) -> int:
        return round(float(weights[members] @ chosen[members]))

    return {
        key: Catches(
            records=count(sought, members),
            caught=count(sought & ~wrong, members),
            others=count(~sought, members),
            false_alarms=count(~sought & wrong, members),
        )
        for scope, key, members in scopes(rows, {})
        if scope == "group"
    }


def few_records(records: int) -> str:
    """The start of a sentence on how few validation records have something."""
    words = {0: "No validation record has", 1: "Only one validation record has"}
    return words.get(records, f"Only {records} validation records have")
