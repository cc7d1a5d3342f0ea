"""Finds, for `init`, the features that alone give the label away."""

import numpy as np

# The balanced accuracy from which a feature gives the label away.
TELLTALE = 0.95


def gives_away(values: np.ndarray, labels: np.ndarray) -> bool:
    """Whether one feature predicts the labels almost perfectly. The rows must be shuffled."""
    return _accuracy(values, labels) >= TELLTALE


def _accuracy(values: np.ndarray, labels: np.ndarray) -> float:
    """The balanced accuracy of a nearest-value classifier, fitted on half of the rows."""
    ranks, classes = np.unique(values, return_inverse=True)[1], labels.max() + 1
    pairs, counts = np.unique(ranks[::2] * classes + labels[::2], return_counts=True)
    pairs = pairs[np.argsort(-counts, kind="stable")]
    known, commonest = np.unique(pairs // classes, return_index=True)
    nearest = np.searchsorted((known[1:] + known[:-1]) / 2, ranks[1::2])
    right = (pairs[commonest] % classes)[nearest] == labels[1::2]
    sizes = np.bincount(labels[1::2])
    recalls = np.bincount(labels[1::2], right)[sizes > 0] / sizes[sizes > 0]
    return float(recalls.mean()) if len(recalls) > 1 else 0.0
