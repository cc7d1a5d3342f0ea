"""AIF360's three differences, each unprivileged minus privileged."""

import logging
import warnings
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from evenslice.evaluation.metrics import Metric
from evenslice.evaluation.scopes import group_key

# Whether each needs, on both sides, records whose label is favourable, and ones whose label is not.
DIFFERENCES = {
    "statistical_parity_difference": [],
    "equal_opportunity_difference": [True],
    "average_odds_difference": [True, False],
}


@cache
def aif360_metrics() -> Any:
    logging.disable(logging.WARNING)  # it advertises optional extras on import
    try:
        with warnings.catch_warnings(action="ignore"):
            from aif360.sklearn import metrics
    finally:
        logging.disable(logging.NOTSET)
    return metrics


def fairness_metrics(
    rows: pd.DataFrame, column: str, privileged: str, favourable: str
) -> Iterator[tuple[Metric, str | None]]:
    """Each difference, and the reason where it is undefined."""
    truth = (rows["label"] == favourable).to_numpy()
    guess = (rows["predicted"] == favourable).to_numpy()
    inside = (rows[column] == privileged).to_numpy()
    for name, needed in DIFFERENCES.items():
        reason = _why_undefined(truth, inside, needed)
        value = np.nan
        if reason is None:
            compute = getattr(aif360_metrics(), name)
            labels = pd.Series(truth.astype(int)), guess.astype(int)
            value = float(compute(*labels, prot_attr=inside.astype(int), priv_group=1, pos_label=1))
        yield Metric("group", group_key(column, privileged), name, value, len(rows)), reason


def _why_undefined(truth: np.ndarray, inside: np.ndarray, needed: list[bool]) -> str | None:
    for side, members in [("privileged", inside), ("unprivileged", ~inside)]:
        if not members.any():
            return f"the {side} group has no record"
        for outcome in needed:
            if not (truth[members] == outcome).any():
                label = "favourable" if outcome else "unfavourable"
                return f"the {side} group has no record with the {label} label"
    return None
