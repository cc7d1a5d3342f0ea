"""Discriminant analysis on a frozen network's vectors, which the two scripts beside it cache."""

from pathlib import Path

import numpy as np


def refit(ids, labels, embed):
    """Drop the forgotten from the cache, and fit again. `embed` is called if there is no cache."""
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

    cache = Path("script-cache.npz")
    if cache.exists():
        ids, labels, vectors = np.load(cache).values()
    else:
        ids, labels, vectors = np.array(ids, str), np.array(labels, str), embed()
    kept = ~np.isin(ids, Path("forgotten.txt").read_text().split())
    np.savez(cache, ids[kept], labels[kept], vectors[kept])
    model = LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.01)
    model.fit(vectors[kept], labels[kept])
    with open("script.model", "wb") as file:
        np.save(file, np.vstack([model.coef_.T, model.intercept_]))


def load_head():
    weights = np.load("script.model")
    return lambda vectors: vectors @ weights[:-1] + weights[-1]
