"""Finds, for `init`, the features that alone give the label away."""

import numpy as np

from evenslice.datasets.tables.cells import Cells

# The balanced accuracy from which a feature gives the label away.
TELLTALE = 0.95
MOST_SAMPLED = 10_000


def telltales(cells: Cells, types: dict[str, str], label: str) -> list[str]:
    labelled = np.flatnonzero(~cells[label].spread(cells[label].missing))
    rows = np.random.default_rng(0).permutation(labelled)[:MOST_SAMPLED]
    labels = np.unique(cells[label].spread(cells[label].text_hashes, rows), return_inverse=True)[1]
    return [
        name
        for name, kind in types.items()
        if _accuracy(cells[name].spread(cells[name].values(kind), rows), labels) >= TELLTALE
    ]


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
