"""Chooses the head's penalty, its scale and its allowance for rare classes on validation records.

An allowance is a bonus on a class's logit, which makes up for the noise in a mean of few records.

The last bits of the validation losses depend on the processor. So only choices, and a scale that is
rounded to a few digits, go into the head.
"""

from collections.abc import Iterable

import numpy as np

from evenslice.learners.tally.feature_map import chunks
from evenslice.learners.tally.head import Head
from evenslice.learners.tally.moments import balanced_moments, weight_by_size
from evenslice.learners.tally.solving import DEFAULT_PENALTY, solve
from evenslice.learners.tally.sums import Sums, rows_by_stratum

# Multiples of the default penalty, which comes first.
PENALTY_FACTORS = (1, 1 / 64, 1 / 16, 1 / 4, 4, 16)
# The shares of the full allowance to try. None is zero, because the rarest classes may have no
# validation record that would show their need of it.
ALLOWANCES = (1, 1 / 2, 1 / 4)
FEWEST_VALIDATION_ROWS = 20
MOST_VALIDATION_ROWS = 40_000
# Each record has a logit for every class, so with hundreds of classes fewer are used.
MOST_VALIDATION_LOGITS = 4_000_000
# A cap on the mean gap between logits. With no validation error, the best scale would be infinite.
MOST_MEAN_LEAD = 15.0


def validation_rows_a_class(classes: int) -> int:
    """How many validation records of each class to use, taking the lowest-hashed."""
    classes = max(classes, 2)
    return min(MOST_VALIDATION_ROWS, MOST_VALIDATION_LOGITS // classes) // classes


def fit_head(
    sums: Sums, classes: int, inputs: np.ndarray, labels: np.ndarray, groups: np.ndarray
) -> Head:
    """Solve for the head, tuned on these validation records unless they are too few."""
    moments, default = balanced_moments(sums), DEFAULT_PENALTY[sums.feature_map.source]
    rows = np.flatnonzero(np.isin(labels, moments.present))
    if len(rows) < FEWEST_VALIDATION_ROWS or len(np.unique(labels[rows])) < 2:
        return solve(moments, default, classes).head()

    solutions = [solve(moments, default * factor, classes) for factor in PENALTY_FACTORS]
    products = _products_of_each([one.without_allowances for one in solutions], inputs, rows)
    labels, shares = labels[rows], _balanced_shares(labels[rows], groups[rows])
    allowance = 1.0
    # With allowances, many rare classes together can take a common class's records. With only two
    # classes, an allowance merely moves the threshold, and is not tuned.
    if len(moments.present) > 2:
        heads = [solutions[0].head(one) for one in ALLOWANCES]
        # Here every class weighs the same, however few its records: the rare ones are at stake.
        equal = shares / np.bincount(labels, shares)[labels] / len(np.unique(labels))
        logits = (products[0] + head.biases[:, None] for head in heads)
        allowance = ALLOWANCES[_best_head(logits, moments.present, labels, equal)[0]]
    heads = [solution.head(allowance) for solution in solutions]
    logits = (own + head.biases[:, None] for own, head in zip(products, heads, strict=True))
    best, scale = _best_head(logits, moments.present, labels, shares)
    return heads[best].scaled(scale)


def _best_head(
    logits_of_each: Iterable[np.ndarray],
    present: np.ndarray,
    labels: np.ndarray,
    shares: np.ndarray,
) -> tuple[int, float]:
    """Return the best head's index and scale. Logits have the shape (classes, records)."""
    scales, losses = [], []
    for logits in logits_of_each:
        # How far each class is ahead of the true one.
        leads = (logits - logits[labels, np.arange(len(labels))])[present]
        scales.append(_best_scale(leads, shares))
        losses.append(_softmax_and_losses(scales[-1] * leads)[1])
    best = _clear_winner(np.array(losses), shares)
    return best, scales[best]


def _balanced_shares(labels: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Weigh the records as training does: the classes alike, and a class's groups alike."""
    shares = np.empty(len(labels))
    for _, rows in rows_by_stratum(labels, groups):
        shares[rows] = weight_by_size(np.array(len(rows))) / len(rows)
    shares *= weight_by_size(np.bincount(labels))[labels] / np.bincount(labels, shares)[labels]
    return shares / shares.sum()


def _products_of_each(heads: list[Head], inputs: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Compute exact logits without their biases, in the shape (heads, classes, records)."""
    weights = np.concatenate([head.weights.T for head in heads])
    products = np.empty((len(weights), len(rows)))
    for chunk in chunks(len(rows), 512):
        features = heads[0].feature_map.encode(inputs[rows[chunk]])
        products[:, chunk] = weights @ features.astype(np.float64).T
    return products.reshape(len(heads), -1, len(rows))


def _softmax_and_losses(leads: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    largest = leads.max(0)
    powers = np.exp(leads - largest)
    total = powers.sum(0)
    return powers / total, largest + np.log(total)


def _best_scale(leads: np.ndarray, shares: np.ndarray) -> float:
    """Minimise the log loss by Newton's method, at most halving or doubling in one step."""
    most = MOST_MEAN_LEAD / max(np.abs(leads).sum(0).mean() / (len(leads) - 1), 1e-3)
    scale = min(1.0, most)
    for _ in range(8):
        weighted = _softmax_and_losses(scale * leads)[0] * leads
        slopes = weighted.sum(0)
        curvature = ((weighted * leads).sum(0) - slopes**2) @ shares
        wanted = scale - (slopes @ shares) / max(curvature, 1e-12)
        last, scale = scale, np.clip(wanted, scale / 2, min(2 * scale, most))
        if abs(scale - last) < 0.01 * last:
            break
    return float(f"{scale:.4g}")


def _clear_winner(losses: np.ndarray, shares: np.ndarray) -> int:
    """Return the lowest mean loss's index. The first wins unless beaten by two standard errors."""
    differences = losses - losses[0]
    means = differences @ shares
    errors = np.sqrt((differences - means[:, None]) ** 2 @ shares**2)
    return int(np.argmin(np.round(means + 2 * errors, 9)))
