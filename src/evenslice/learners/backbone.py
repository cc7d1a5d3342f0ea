"""A frozen backbone: images to features, on which any learner can train."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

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


def feature_extractor(
    name: str, shape: list[int], weights: str, setup: Setup
) -> tuple[Callable[[np.ndarray], np.ndarray], int]:
    """A function of stored images, and the width of its features."""
    encoder = ImageEncoder(Layout("image", shape))
    backbone = guest.build(lambda: Backbone(name, encoder.shape, weights).to(setup.device).eval())

    def extract(pixels: np.ndarray) -> np.ndarray:
        inputs = torch.from_numpy(pixels).to(setup.device)
        with autocast(setup):
            features = in_equal_batches(lambda batch: backbone(encoder(batch)), inputs, 16)
        return features.cpu().numpy()

    return lambda pixels: guest.compute(setup.threads, lambda: extract(pixels)), backbone.width


def portable_weights(path: str) -> bytes:
    """The weights in a form that is safe to load from anyone: never a pickle."""
    if path.endswith((".safetensors", ".npz")):
        return Path(path).read_bytes()
    # This also leaves out what else a training checkpoint holds, such as its optimizer.
    tensors = timm.models.load_state_dict(path)
    # safetensors refuses tensors that share memory.
    copies = {name: tensor.detach().contiguous().clone() for name, tensor in tensors.items()}
    return safetensors.torch.save(copies)


@contextmanager
def weights_file(portable: bytes) -> Iterator[str]:
    """timm reads weights only from a file, and knows their form by its suffix."""
    suffix = "npz" if portable.startswith(b"PK\x03\x04") else "safetensors"
    with TemporaryDirectory(prefix="evenslice-") as folder:
        (path := Path(folder, f"weights.{suffix}")).write_bytes(portable)
        yield str(path)
