"""The fixed function from a record's input to a vector of small integers."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from evenslice.learners.interface import Layout
from evenslice.learners.tally.backbone_features import BackboneFeatures
from evenslice.learners.tally.image_features import ImageFeatures
from evenslice.learners.tally.rulers import fit_rulers
from evenslice.learners.tally.table_features import TableFeatures
from evenslice.learners.tally.text_features import TextFeatures
from evenslice.store.keys import canonical

# Few enough rows for the work on them to stay in the processor's cache.
ROWS_AT_ONCE = 128
# Limits on the sample that centres and steps are fitted to. Deletions shift a larger sample less,
# but it must fit in 256 MB.
MOST_SAMPLE_ROWS, MOST_SAMPLE_VALUES = 2**18, 2**25


@dataclass(frozen=True)
class FeatureMap:
    """Equal maps give equal features, so sums made with one hold for the other."""

    kind: str
    shape: tuple[int, ...]
    seed: int
    # The centre and step of each number in a table. Nothing else depends on the data.
    rulers: tuple[tuple[float, ...], ...] = ()
    # As in `Layout`.
    texts: int = 0
    text_bytes: int = 0
    embedding: int = 0

    @classmethod
    def unfitted(
        cls, kind: str, shape: Sequence[int], numbers: int, seed: int, **texts: int
    ) -> Self:
        """Make a map with placeholder rulers, which already has the right width.

        If the input has no numbers, there is nothing to fit, and the map is final.
        """
        unfitted = cls(kind, tuple(map(int, shape)), int(seed), ((0.0, 1.0),) * numbers, **texts)
        _ = unfitted.width  # raises if the input is too wide
        return unfitted

    @property
    def sample_rows(self) -> int:
        """How many of the lowest-hashed training rows `fitted` wants."""
        return min(MOST_SAMPLE_ROWS, MOST_SAMPLE_VALUES // self.shape[0]) if self.rulers else 0

    def fitted(self, sample: np.ndarray, subjects: np.ndarray) -> Self:
        """Fit to the `sample_rows` lowest-hashed training rows, given in id order."""
        if not self.rulers:
            return self
        rulers = fit_rulers(sample[:, : len(self.rulers)], subjects)
        return replace(self, rulers=tuple(map(tuple, rulers.tolist())))

    @property
    def width(self) -> int:
        return self._features.width

    @property
    def table_width(self) -> int:
        """How many of the features, from the first, are of numbers and categories."""
        if isinstance(features := self._features, TextFeatures):
            return features.table_width
        return features.width if isinstance(features, TableFeatures) else 0

    @property
    def source(self) -> str:
        """What most of the features are made from."""
        if self.embedding:
            return "embedding"
        return "n-grams" if self.texts else self.kind

    def encode(self, inputs: np.ndarray) -> np.ndarray:
        """Compute the features: whole numbers in float32, in the shape (records, width)."""
        features = np.empty((len(inputs), self.width), np.float32)
        for rows in chunks(len(inputs), ROWS_AT_ONCE):
            features[rows] = self._features(inputs[rows])
        return features

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {"feature_map": np.frombuffer(canonical(asdict(self)).encode(), np.uint8).copy()}

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> Self:
        stored = json.loads(arrays["feature_map"].tobytes())
        rulers = tuple(map(tuple, stored["rulers"]))
        return cls(**stored | {"shape": tuple(stored["shape"]), "rulers": rulers})

    @cached_property
    def _features(self) -> TableFeatures | ImageFeatures | BackboneFeatures | TextFeatures:
        rulers = np.array(self.rulers).reshape(-1, 2)
        if self.texts:
            texts = self.texts, self.text_bytes, self.embedding
            return TextFeatures(
                Layout(self.kind, [*self.shape], len(rulers), *texts), self.seed, rulers
            )
        if self.kind == "table":
            return TableFeatures(self.shape[0], len(rulers), self.seed, rulers)
        if self.kind == "image":
            return ImageFeatures(self.shape, self.seed)
        return BackboneFeatures(self.shape[0])


def chunks(count: int, size: int) -> Iterator[slice]:
    return (slice(start, start + size) for start in range(0, count, size))
