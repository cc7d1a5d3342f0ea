"""Choosing among a grid's candidates on validation records."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from evenslice.evaluation.ensemble import has_diverged
from evenslice.evaluation.metrics import fraction, worst_group


def select(validation: pd.DataFrame, predicted: list[np.ndarray]) -> dict[str, dict]:
    """Scores the candidates, and chooses one by mean accuracy and one by worst-group accuracy.

    The first choice is the one that counts, because it needs no group labels.
    """
    labels = validation["label"].to_numpy()
    rules: dict[str, Callable[[np.ndarray], float]] = {
        "mean": fraction,
        "worst-group": lambda right: worst_group(validation, right)[0],
    }
    scores = {
        by: [None if has_diverged(guesses) else rule(labels == guesses) for guesses in predicted]
        for by, rule in rules.items()
    }
    return {"scores": scores, "chosen": {by: best_candidate(scores[by]) for by in scores}}


def best_candidate(scores: list[float | None]) -> int:
    """The number of the best score. A candidate that diverged has None, and wins only if all do."""
    return int(np.argmax([-np.inf if score is None else score for score in scores]))
