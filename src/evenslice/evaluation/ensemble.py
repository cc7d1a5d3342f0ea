"""From each shard's logits to one prediction."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from evenslice.config.code import load_reference
from evenslice.errors import EvensliceError

Rule = Callable[[np.ndarray], np.ndarray]


def softmax(logits: np.ndarray) -> np.ndarray:
    """The same as SciPy's, whose import would slow every deletion."""
    powers = np.exp(logits - logits.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def summed_softmax(logits: np.ndarray) -> np.ndarray:
    return softmax(logits).sum(0)


def vote(logits: np.ndarray) -> np.ndarray:
    votes = (logits.argmax(-1)[..., None] == np.arange(logits.shape[-1])).sum(0)
    # Summed softmax breaks ties; otherwise the first class would win them all.
    return votes + 1e-6 * softmax(logits).mean(0)


def averaged_logits(logits: np.ndarray) -> np.ndarray:
    return softmax(logits.mean(0))


AGGREGATIONS: dict[str, Rule] = {
    "softmax": summed_softmax,
    "vote": vote,
    "logits": averaged_logits,
}


def rule_named(name: str) -> Rule:
    return AGGREGATIONS.get(name) or load_reference(name)


def aggregate(logits: np.ndarray, rule: str | Rule) -> np.ndarray:
    """Probabilities (records, classes) from logits (shards, records, classes).

    If any logit is not finite, the model has diverged, and every probability is missing.
    """
    if not np.isfinite(logits).all():
        return np.full(logits.shape[1:], np.nan)
    combine = rule_named(rule) if isinstance(rule, str) else rule
    scores = np.asarray(combine(logits.astype(np.float64)), float)
    is_valid = np.isfinite(scores).all() and (scores >= 0).all()
    if scores.shape != logits.shape[1:] or not (is_valid and scores.sum(1).all()):
        raise EvensliceError(
            f"aggregation: {rule} must return finite scores of shape (records, classes), "
            "none negative, and some positive for each record."
        )
    return scores / scores.sum(1, keepdims=True)


def as_predictions(probabilities: np.ndarray, classes: list[str]) -> pd.DataFrame:
    """A record without probabilities has no predicted class."""
    frame = pd.DataFrame(probabilities, columns=[f"probability_{label}" for label in classes])
    numbers = np.where(np.isnan(probabilities).any(1), -1, probabilities.argmax(1))
    frame.insert(0, "predicted", pd.array(classes, dtype="str").take(numbers, allow_fill=True))
    return frame


def has_diverged(predicted: pd.Series | np.ndarray) -> bool:
    """Whether a model diverged, judged by the column `predicted` of its predictions."""
    return bool(pd.isna(predicted).any())
