"""The head for one penalty: a class-balanced ridge solution, in its discriminant form."""

from dataclasses import dataclass, replace

import numpy as np

from evenslice.learners.tally.algebra import Cholesky, total
from evenslice.learners.tally.head import Head
from evenslice.learners.tally.integers import UNIT, draw_signs
from evenslice.learners.tally.moments import Moments

# The penalty is divided by the classes' sizes, so it matters less as they grow.
DEFAULT_PENALTY = {"table": 150.0, "image": 4.0, "features": 20.0, "n-grams": 1.0, "embedding": 1.0}
# Most of a table's features are noise. So it is solved a second time, on this many of the features,
# with less penalty on those that had large weights the first time.
MOST_REWEIGHTED = 512
# Logits are scaled down until a typical record's is at most this, or softmax would give ties at 1.
MOST_LOGIT = 6.0
ABSENT_LOGIT = -1e4
# How many vectors of random signs estimate the degrees of freedom.
PROBES = 128


@dataclass(frozen=True, eq=False)
class Solution:
    without_allowances: Head
    # What each class's logit is raised by, which is most for the rarest.
    allowances: np.ndarray

    def head(self, share_of_allowances: float = 1.0) -> Head:
        biases = self.without_allowances.biases + share_of_allowances * self.allowances
        return replace(self.without_allowances, biases=biases)


def solve(moments: Moments, penalty: float, classes: int) -> Solution:
    ridge = penalty * UNIT**2 * total(1 / moments.counts) / len(moments.counts)
    kept, covariance = np.arange(len(moments.varying)), moments.covariance
    ridges = np.full(len(kept), ridge)
    # Beside texts, the other columns keep the penalty that suits a table.
    of_table = int(np.searchsorted(moments.varying, moments.feature_map.table_width))
    ridges[:of_table] *= DEFAULT_PENALTY["table"] / DEFAULT_PENALTY[moments.feature_map.source]
    system = Cholesky(covariance, ridges)
    weights = system.solve(moments.means)
    if weights[:of_table].any():
        useful, relevance = _most_relevant(weights[:of_table])
        kept = np.concatenate([useful, kept[of_table:]])
        ridges = np.concatenate([ridges[useful] / relevance, ridges[of_table:]])
        system = Cholesky(covariance.take(kept, 0).take(kept, 1), ridges)
        weights = system.solve(moments.means[kept])

    margins = total(moments.means[kept] * weights) / 2
    scale = MOST_LOGIT / max(float(np.median(margins)), MOST_LOGIT)
    all_weights = np.zeros((moments.feature_map.width, classes))
    all_weights[np.ix_(moments.varying[kept], moments.present)] = weights
    biases = np.full(classes, ABSENT_LOGIT / scale)
    biases[moments.present] = -margins - total(moments.centre[kept, None] * weights)
    # Noise in the mean of n records lowers the class's logit by 1 / 2n for each degree of freedom.
    # New records also vary in ways that those n did not show, which costs about as much again.
    # The 2 keeps a class of one or two records from claiming the records of the others.
    allowances = np.zeros(classes)
    allowances[moments.present] = _degrees_of_freedom(system) / (moments.counts + 2)
    head = Head(moments.feature_map, all_weights, biases, penalty)
    return Solution(head.scaled(scale), allowances * scale)


def _most_relevant(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the features with the largest weights, and what to divide their penalties by."""
    squares = total(weights.T**2)
    squares /= total(squares) / len(squares)
    # To the power of 0.75. Unlike a power, a square root has the same bits everywhere.
    relevance = np.sqrt(squares * np.sqrt(squares)) + 0.02
    useful = np.sort(np.argsort(-relevance, kind="stable")[:MOST_REWEIGHTED])
    return useful, relevance[useful] / (total(relevance) / len(relevance))


def _degrees_of_freedom(system: Cholesky) -> float:
    """Estimate them by Hutchinson's method. Inverting the factor would be far slower."""
    ridges = system.ridges
    probes = draw_signs((len(ridges), PROBES), "probes") * np.sqrt(ridges)[:, None]
    return len(ridges) - float(total(total(system.forward(probes) ** 2))) / PROBES
