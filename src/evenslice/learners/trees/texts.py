"""The columns that a row's texts become for trees. They follow its numbers and categories."""

from typing import TYPE_CHECKING

import numpy as np

from evenslice.learners.interface import Layout
from evenslice.learners.text.ngrams import ngram_counts
from evenslice.learners.text.rows import texts_in, vectors_in

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

BUCKETS = 4_096
ROWS_AT_ONCE = 512


def columns_a_text(layout: Layout) -> int:
    return layout.embedding or BUCKETS


def text_columns(rows: np.ndarray, layout: Layout) -> np.ndarray:
    if layout.embedding:
        return vectors_in(rows, layout, BUCKETS).reshape(len(rows), -1)
    return ngram_counts(texts_in(rows, layout), BUCKETS).reshape(len(rows), -1)


def in_batches(rows: np.ndarray) -> list[np.ndarray]:
    return np.split(rows, range(ROWS_AT_ONCE, len(rows), ROWS_AT_ONCE))


def with_texts(coded: np.ndarray, rows: np.ndarray, layout: Layout) -> "np.ndarray | csr_matrix":
    """To train on. Most buckets of n-grams are empty, so those make a sparse matrix."""
    from scipy import sparse

    if layout.embedding:
        return np.hstack([coded, text_columns(rows, layout)])
    counts = sparse.vstack([sparse.csr_matrix(text_columns(b, layout)) for b in in_batches(rows)])
    return sparse.hstack([sparse.csr_matrix(coded), counts], "csr", np.float64)
