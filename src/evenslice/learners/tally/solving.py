"""The head for one penalty: a class-balanced ridge solution, in its discriminant form."""

import numpy as np

from evenslice.learners.tally.head import Head
from evenslice.learners.tally.integers import UNIT
from evenslice.learners.tally.moments import Moments

# The penalty is divided by the classes' sizes, so it matters less as they grow.
DEFAULT_PENALTY = {"table": 150.0, "image": 4.0, "features": 20.0, "n-grams": 1.0, "embedding": 1.0}
# Most of a table's features are noise. So it is solved a second time, on this many of the features,
# with less penalty on those that had large weights the first time.
MOST_REWEIGHTED = 512
# Logits are scaled down until a typical record's is at most this, or softmax would give ties at 1.
MOST_LOGIT = 6.0
ABSENT_LOGIT = -1e4


def solve(moments: Moments, penalty: float, classes: int, allowance: float = 1.0) -> Head:
    """`allowance` is the factor on what a rare class's logit is raised by."""
    ridge = penalty * UNIT**2 * np.mean(1 / moments.counts)
    kept, covariance = np.arange(len(moments.varying)), moments.covariance
    ridges = np.full(len(kept), ridge)
    # Beside texts, the other columns keep the penalty that suits a table.
    of_table = int(np.searchsorted(moments.varying, moments.feature_map.table_width))
    ridges[:of_table] *= DEFAULT_PENALTY["table"] / DEFAULT_PENALTY[moments.feature_map.source]
    factor, weights = _ridge_solution(covariance, ridges, moments.means)
    if weights[:of_table].any():
        useful, relevance = _most_relevant(weights[:of_table])
        kept = np.concatenate([useful, kept[of_table:]])
        covariance = covariance.take(kept, 0).take(kept, 1)
        ridges = np.concatenate([ridges[useful] / relevance, ridges[of_table:]])
        factor, weights = _ridge_solution(covariance, ridges, moments.means[kept])

    margins = (moments.means[kept] * weights).sum(0) / 2
    # Noise in the mean of n records lowers the class's logit by 1 / 2n for each degree of freedom.
    # New records also vary in ways that those n did not show, which costs about as much again.
    # The 2 keeps a class of one or two records from claiming the records of the others.
    allowances = allowance * _degrees_of_freedom(factor, ridges) / (moments.counts + 2)
    all_weights = np.zeros((moments.feature_map.width, classes))
    all_weights[np.ix_(moments.varying[kept], moments.present)] = weights
    scale = MOST_LOGIT / max(float(np.median(margins)), MOST_LOGIT)
    biases = np.full(classes, ABSENT_LOGIT / scale)
    biases[moments.present] = allowances - margins - moments.centre[kept] @ weights
    return Head(moments.feature_map, all_weights, biases, penalty).scaled(scale)


def _ridge_solution(
    covariance: np.ndarray, ridges: np.ndarray, means: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    from scipy.linalg import cho_solve, cholesky

    system = covariance.copy()
    system[np.diag_indices_from(system)] += ridges
    # The transpose is in LAPACK's order, which saves a copy.
    factor = cholesky(system.T, overwrite_a=True, check_finite=False)
    return factor, cho_solve((factor, False), means, check_finite=False)


def _most_relevant(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The features with the largest weights, and what to divide their penalties by."""
    squares = (weights**2).sum(1)
    relevance = (squares / squares.mean()) ** 0.75 + 0.02
    useful = np.sort(np.argsort(-relevance, kind="stable")[:MOST_REWEIGHTED])
    return useful, relevance[useful] / relevance.mean()


def _degrees_of_freedom(factor: np.ndarray, ridges: np.ndarray) -> float:
    from scipy.linalg.lapack import dtrtri

    if not len(ridges):
        return 0.0
    inverse = dtrtri(factor, overwrite_c=True)[0]
    return len(ridges) - float(ridges @ np.einsum("ij,ij->i", inverse, inverse))
