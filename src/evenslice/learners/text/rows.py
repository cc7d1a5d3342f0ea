"""The parts of a table's rows that have texts. `Layout` says how they are arranged."""

from dataclasses import replace

import numpy as np

from evenslice.datasets.tables.texts import slots_for, unpacked
from evenslice.learners.interface import Layout
from evenslice.learners.text.ngrams import ngram_vectors


def hashes_in(rows: np.ndarray, layout: Layout) -> np.ndarray:
    """As (rows, texts). Equal texts have equal hashes, and a missing one has 0."""
    values = rows[:, layout.columns : layout.columns + layout.texts]
    return np.where(np.isnan(values), 0, values).view(np.uint64)


def contents_in(rows: np.ndarray, layout: Layout) -> np.ndarray:
    """As (rows, texts, slots): each text's bytes, or its embedding's."""
    contents = np.ascontiguousarray(rows[:, layout.columns + layout.texts :])
    return contents.reshape(len(rows), layout.texts, slots_for(layout.text_bytes))


def texts_in(rows: np.ndarray, layout: Layout) -> list[str]:
    """Row by row."""
    return unpacked(contents_in(rows, layout).reshape(-1, slots_for(layout.text_bytes)))


def vectors_in(rows: np.ndarray, layout: Layout, buckets: int) -> np.ndarray:
    """As (rows, texts, width): each text's embedding if it has one, or else its n-grams."""
    if layout.embedding:
        halves = contents_in(rows, layout).view(np.float16)
        return halves[..., : layout.embedding].astype(np.float32)
    return ngram_vectors(texts_in(rows, layout), buckets).reshape(-1, layout.texts, buckets)


def embedded(layout: Layout, width: int) -> Layout:
    """The layout of rows in which each text has given way to so many 16-bit floats."""
    shape = [layout.columns + layout.texts * (1 + slots_for(2 * width))]
    return replace(layout, shape=shape, text_bytes=2 * width, embedding=width)
