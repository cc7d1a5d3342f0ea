"""Replaces each text in a table's rows by its embedding. The stored result is also the cache.

An embedding is looked up by its text's hash, so no text is encoded twice, whatever else changes.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass
from functools import cache
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd

from evenslice.datasets.records import storage
from evenslice.datasets.records.storage import Stored
from evenslice.datasets.source import StoredLayout
from evenslice.datasets.tables.texts import slots_for, unpacked
from evenslice.learners.interface import Layout, Setup
from evenslice.learners.text.encoder_files import Files, library_versions
from evenslice.learners.text.rows import contents_in, embedded, hashes_in

if TYPE_CHECKING:
    from evenslice.learners.text.encoder import SentenceEncoder

Encode = Callable[[Sequence[str]], np.ndarray]


@dataclass
class Embeddings:
    hashes: pd.Index
    # Each text's vector, packed into floats as a row holds it.
    contents: np.ndarray
    width: int

    @classmethod
    def none(cls, width: int) -> Self:
        """Make a cache that knows only the missing text: the hash 0, with a vector of zeros."""
        return cls(pd.Index(np.zeros(1, np.uint64)), np.zeros((1, slots_for(2 * width))), width)

    @classmethod
    def stored_in(cls, features: Stored) -> Self:
        layout = Layout(**features.description["layout"])
        rows = features.inputs(np.arange(len(features)))
        contents = contents_in(rows, layout).reshape(len(rows) * layout.texts, -1)
        return cls.none(layout.embedding)._with(hashes_in(rows, layout).ravel(), contents)

    def completed(self, batches: Iterable[np.ndarray], layout: Layout, encode: Encode) -> Self:
        """Return a cache that also has the texts of these rows, encoding those that are new."""
        new: dict[int, str] = {}
        for rows in batches:
            hashes = hashes_in(rows, layout).ravel()
            unknown = self.hashes.get_indexer(hashes) < 0
            texts = unpacked(contents_in(rows, layout).reshape(len(hashes), -1)[unknown])
            new |= zip(hashes[unknown].tolist(), texts, strict=True)
        if not new:
            return self
        vectors = encode(list(new.values()))
        contents = np.zeros((len(new), self.contents.shape[1]))
        contents.view(np.float16)[:, : self.width] = vectors
        return self._with(np.fromiter(new, np.uint64), contents)

    def knows(self, records: Stored) -> bool:
        layout = Layout(**records.description["layout"])
        hashes = (hashes_in(rows, layout) for rows in records.batches(np.arange(len(records))))
        return all((self.hashes.get_indexer(some.ravel()) >= 0).all() for some in hashes)

    def put_into(self, rows: np.ndarray, layout: Layout) -> np.ndarray:
        """Replace the rows' texts by their embeddings. An unknown text becomes a missing one."""
        places = self.hashes.get_indexer(hashes_in(rows, layout).ravel())
        values = rows[:, : layout.columns + layout.texts].copy()
        values[:, layout.columns :][places.reshape(-1, layout.texts) < 0] = np.nan
        contents = self.contents[np.maximum(places, 0)]
        return np.hstack([values, contents.reshape(len(rows), layout.texts * contents.shape[1])])

    def write(self, path: str, records: Stored) -> None:
        """Store a row for each record, and nothing of any other text."""
        layout = Layout(**records.description["layout"])
        storage.write_inputs(
            path,
            records.frame(["content"]),
            {"layout": asdict(embedded(layout, self.width)), "dtype": "float64"},
            lambda rows: self.put_into(records.inputs(rows), layout),
        )

    def _with(self, hashes: np.ndarray, contents: np.ndarray) -> Self:
        joined = self.hashes.append(pd.Index(hashes))
        firsts = ~joined.duplicated()
        contents = np.concatenate([self.contents, contents[firsts[len(self.hashes) :]]])
        return type(self)(joined[firsts], contents, self.width)


def row_embedder(
    files: Files, name: str, stored: StoredLayout, threads: int, known: Embeddings | None = None
) -> Callable[[np.ndarray], np.ndarray]:
    """Return a function for predicting, which embeds the texts of rows and keeps none of them.

    It runs on the CPU. If some embeddings are `known`, the encoder is loaded only when another text
    comes.
    """

    @cache
    def encoder() -> "SentenceEncoder":
        library_versions()  # raises a clear error if a library is missing
        from evenslice.learners.text.encoder import SentenceEncoder

        return SentenceEncoder(files, name, Setup(threads=threads))

    start, layout = known or Embeddings.none(encoder().settings.width), Layout(**stored)

    def embed(rows: np.ndarray) -> np.ndarray:
        completed = start.completed([rows], layout, lambda texts: encoder()(texts)[0])
        return completed.put_into(rows, layout)

    return embed
