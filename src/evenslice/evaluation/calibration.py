"""Turns a model's scores into probabilities that come true as often as they say.

Each class's log score gets a factor and an offset. With two classes that is beta calibration,
which keeps the order of the records.
"""

import math
from dataclasses import dataclass

import numpy as np

from evenslice.evaluation.ensemble import softmax

# Penalties, in records. They keep a class with few validation records close to the others.
ALIKE_FACTORS, NEAR_ONE, SMALL_OFFSETS = 5.0, 0.5, 0.05
LEAST_FACTOR = 1e-3
MOST_STEPS, MOST_HALVINGS = 100, 30
# Fitting ends when a step lowers the loss by less than this for each record.
LEAST_GAIN = 1e-10
# Beyond about ten decimals, a fit depends on the processor. Rounding gives all the same numbers.
DECIMALS = 5


@dataclass(frozen=True)
class Calibration:
    factors: np.ndarray
    offsets: np.ndarray

    def apply(self, scores: np.ndarray) -> np.ndarray:
        """Probabilities from scores, both as (records, classes)."""
        return softmax(_logs(scores) * self.factors + self.offsets)

    def at_even_scores(self, positive: int) -> float:
        """The positive class's probability if both classes score alike.

        It is rounded down, so that such a record reaches it as a threshold.
        """
        probability = self.apply(np.array([[0.5, 0.5]]))[0, positive]
        return math.floor(probability * 1e9) / 1e9


def _logs(scores: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(scores, 1e-30))


def fit_calibration(scores: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> Calibration:
    """Fits the factors and offsets. `weights` says how many records each of these stands for.

    The loss is convex, and Newton's method ends sooner than SciPy's optimisers are imported.
    """
    loss, classes = _Loss(scores, labels, weights / weights.mean()), scores.shape[1]
    values, least = loss.start, np.repeat([LEAST_FACTOR, -np.inf], classes)
    for _ in range(MOST_STEPS):
        gradient, curvature = loss.derivatives(values)
        is_free, step = (values > least) | (gradient < 0), np.zeros(len(values))
        step[is_free] = np.linalg.solve(curvature[np.ix_(is_free, is_free)], gradient[is_free])
        trials = (np.maximum(values - step / 2**n, least) for n in range(MOST_HALVINGS))
        enough = loss(values) - LEAST_GAIN * len(labels)
        is_done = gradient @ step < LEAST_GAIN * len(labels)
        if is_done or (better := next((one for one in trials if loss(one) < enough), None)) is None:
            break
        values = better
    return Calibration(*np.split(np.round(values, DECIMALS) + 0.0, 2))  # -0.0 + 0.0 is 0.0


class _Loss:
    """The penalised log loss of the factors and the offsets, which follow them in one vector."""

    def __init__(self, scores: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> None:
        # In this order, sums over a few classes are several times as quick.
        self.logs, self.weights = _logs(scores.astype(np.float64, order="F")), weights
        self.true, classes = (np.arange(len(labels)), labels), scores.shape[1]
        self.start = np.repeat([1.0, 0.0], classes)
        # A quadratic form of the distance from `start`.
        self.penalty = np.diag(np.repeat([ALIKE_FACTORS, SMALL_OFFSETS], classes))
        self.penalty[:classes, :classes] += NEAR_ONE / classes**2 - ALIKE_FACTORS / classes

    def _chances(self, values: np.ndarray) -> np.ndarray:
        factors, offsets = np.split(values, 2)
        return softmax(self.logs * factors + offsets)

    def __call__(self, values: np.ndarray) -> float:
        distance, chances = values - self.start, self._chances(values)[self.true]
        log_loss = -self.weights @ np.log(np.maximum(chances, np.finfo(float).tiny))
        return float(log_loss + distance @ self.penalty @ distance)

    def derivatives(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        chances, weights = self._chances(values), self.weights
        expected = np.hstack([chances * self.logs, chances])
        of_factors, of_offsets = map(np.diag, np.split(weights @ expected, 2))
        squares = np.diag(weights @ (chances * self.logs**2))
        curvature = np.block([[squares, of_factors], [of_factors, of_offsets]])
        expected *= np.sqrt(weights)[:, None]
        curvature -= expected.T @ expected
        chances[self.true] -= 1
        gradient = np.concatenate([weights @ (chances * self.logs), weights @ chances])
        return gradient + 2 * self.penalty @ (values - self.start), curvature + 2 * self.penalty
