"""How well a model ranks records, whatever its threshold: AUC and average precision."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from evenslice.evaluation.metrics import Metric, fraction
from evenslice.evaluation.scopes import scopes

NAMES = ("recall", "auc", "average_precision")


def ranking_metrics(
    rows: pd.DataFrame, probabilities: pd.DataFrame, positive: str | None
) -> Iterator[Metric]:
    """For each class against the rest. `rows` has label, predicted and the groups.

    Overall and for a group, they are those of a binary task's rarer class. With more classes, the
    overall ones are means over the classes.
    """
    right = (rows["label"] == rows["predicted"]).to_numpy()

    def of_class(label: str, members: np.ndarray | slice) -> tuple[list[float], int]:
        truth = (rows["label"] == label).to_numpy()[members]
        scores = probabilities.get(f"probability_{label}", pd.Series(0.0, rows.index))
        ranked = _ranked(truth, scores.to_numpy()[members])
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
        yield from (Metric(scope, key, *pair, count) for pair in zip(NAMES, values, strict=True))


def _ranked(truth: np.ndarray, scores: np.ndarray) -> list[float]:
    from sklearn.metrics import average_precision_score, roc_auc_score

    if truth.all() or not truth.any() or np.isnan(scores).any():
        return [np.nan, np.nan]
    return [float(roc_auc_score(truth, scores)), float(average_precision_score(truth, scores))]
