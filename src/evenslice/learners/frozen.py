"""A frozen backbone in a served model. torch is imported only once an unknown image comes."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from evenslice.datasets.records.storage import Stored
from evenslice.learners.interface import Setup
from evenslice.learners.text.embeddings import Embeddings

if TYPE_CHECKING:
    from evenslice.learners.backbone import FrozenBackbone

# Fewer images than this are quicker one at a time than in a batch that is filled up.
FEWEST_FOR_A_BATCH = 8


@dataclass
class KnownFeatures:
    """What a backbone gave in training for some stored images, found by their pixels."""

    features: Stored
    row_by_pixels: dict[bytes, int]

    @classmethod
    def of(cls, records: Stored, features: Stored, rows: np.ndarray) -> Self:
        images = (image for batch in records.batches(rows) for image in batch)
        return cls(features, dict(zip(map(_digest, images), rows.tolist(), strict=True)))

    def completed(
        self, images: np.ndarray, compute: Callable[[np.ndarray], np.ndarray]
    ) -> np.ndarray:
        """The features of these images. `compute` gets only those that are not known."""
        rows = np.array([self.row_by_pixels.get(_digest(image), -1) for image in images], int)
        features, is_unknown = self.features.inputs(np.maximum(rows, 0)), rows < 0
        if is_unknown.any():
            features[is_unknown] = compute(images[is_unknown])
        return features


def _digest(image: np.ndarray) -> bytes:
    return hashlib.sha256(image.tobytes()).digest()


def cached_outputs(
    records: Stored, inputs: Stored, rows: np.ndarray
) -> Embeddings | KnownFeatures | None:
    """What a model's frozen network has given for at least these rows, if it has such a network.

    `inputs` is the file that the model was trained on.
    """
    layout = inputs.description["layout"]
    if layout.get("embedding"):
        return Embeddings.stored_in(inputs)
    return KnownFeatures.of(records, inputs, rows) if layout["kind"] == "features" else None


def image_embedder(
    name: str, weights: bytes, shape: list[int], setup: Setup, known: KnownFeatures | None
) -> Callable[[np.ndarray], np.ndarray]:
    """Return a function from stored images to features. `weights` come from `portable_weights`."""

    @cache
    def backbone() -> "FrozenBackbone":
        from evenslice.learners.backbone import FrozenBackbone

        return FrozenBackbone.from_bytes(name, shape, weights, setup)

    def compute(images: np.ndarray) -> np.ndarray:
        if len(images) < FEWEST_FOR_A_BATCH:
            return backbone().features(images, batch_size=1)
        return backbone().features(images)

    if known:
        return lambda images: known.completed(images, compute)
    backbone()  # so that the first prediction is as quick as the others
    return compute


def portable_weights(path: str) -> bytes:
    """The weights in a form that is safe to load from anyone: never a pickle."""
    if path.endswith((".safetensors", ".npz")):
        return Path(path).read_bytes()
    from evenslice.learners.backbone import as_safetensors

    return as_safetensors(path)
