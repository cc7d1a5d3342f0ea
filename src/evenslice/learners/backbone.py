"""A frozen backbone: images to features, on which any learner can train."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

import numpy as np
import safetensors.torch
import timm
import torch

from evenslice.learners import guest
from evenslice.learners.interface import Layout, Setup
from evenslice.learners.neural.encoding import ImageEncoder
from evenslice.learners.neural.networks.pretrained import Backbone
from evenslice.learners.neural.runtime import autocast
from evenslice.learners.neural.scoring import in_equal_batches

# The size of a batch decides the last bits of its features, so training always uses this one.
TRAINING_BATCH = 16


class FrozenBackbone:
    def __init__(self, name: str, shape: list[int], weights: str, setup: Setup) -> None:
        self.setup, self.encoder = setup, ImageEncoder(Layout("image", shape))
        self.network = guest.build(
            lambda: Backbone(name, self.encoder.shape, weights).to(setup.device).eval()
        )
        self.width = self.network.width

    @classmethod
    def from_bytes(cls, name: str, shape: list[int], weights: bytes, setup: Setup) -> Self:
        """timm reads weights only from a file, and knows their form by its suffix."""
        suffix = "npz" if weights.startswith(b"PK\x03\x04") else "safetensors"
        with TemporaryDirectory(prefix="evenslice-") as folder:
            (path := Path(folder, f"weights.{suffix}")).write_bytes(weights)
            return cls(name, shape, str(path), setup)

    def features(self, pixels: np.ndarray, batch_size: int = TRAINING_BATCH) -> np.ndarray:
        """An image's features depend on `batch_size`, but not on the other images."""

        def compute() -> np.ndarray:
            images = torch.from_numpy(pixels).to(self.setup.device)
            with autocast(self.setup):
                features = in_equal_batches(
                    lambda batch: self.network(self.encoder(batch)), images, batch_size
                )
            return features.cpu().numpy()

        return guest.compute(self.setup.threads, compute)


def as_safetensors(pickled_weights: str) -> bytes:
    # This also leaves out what else a training checkpoint holds, such as its optimizer.
    tensors = timm.models.load_state_dict(pickled_weights)
    # safetensors refuses tensors that share memory.
    copies = {name: tensor.detach().contiguous().clone() for name, tensor in tensors.items()}
    return safetensors.torch.save(copies)
