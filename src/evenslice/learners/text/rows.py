"""Takes apart the stored rows of a table that has texts. `Layout` says how they are arranged."""

from dataclasses import replace

import numpy as np

from evenslice.datasets.tables.texts import slots_for, unpacked
from evenslice.learners.interface import Layout
from evenslice.learners.text.ngrams import ngram_vectors


def hashes_in(rows: np.ndarray, layout: Layout) -> np.ndarray:
    """Return each text's hash, in the shape (rows, texts). A missing text has 0."""
    values = rows[:, layout.columns : layout.columns + layout.texts]
    return np.where(np.isnan(values), 0, values).view(np.uint64)


def contents_in(rows: np.ndarray, layout: Layout) -> np.ndarray:
    """Return each text's bytes, or its embedding's, in the shape (rows, texts, slots)."""
    contents = np.ascontiguousarray(rows[:, layout.columns + layout.texts :])
    return contents.reshape(len(rows), layout.texts, slots_for(layout.text_bytes))


def texts_in(rows: np.ndarray, layout: Layout) -> list[str]:
    """List the texts, row by row."""
    return unpacked(contents_in(rows, layout).reshape(-1, slots_for(layout.text_bytes)))


def vectors_in(rows: np.ndarray, layout: Layout, buckets: int) -> np.ndarray:
    """Return each text's embedding, or else its n-grams, in the shape (rows, texts, width)."""
    if layout.embedding:
        halves = contents_in(rows, layout).view(np.float16)
        return halves[..., : layout.embedding].astype(np.float32)
    return ngram_vectors(texts_in(rows, layout), buckets).reshape(-1, layout.texts, buckets)


def embedded(layout: Layout, width: int) -> Layout:
    """Return the layout in which each text is replaced by `width` 16-bit floats."""
    shape = [layout.columns + layout.texts * (1 + slots_for(2 * width))]
    return replace(layout, shape=shape, text_bytes=2 * width, embedding=width)
