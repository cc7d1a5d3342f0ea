"""Running a trained network."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from evenslice.training.networks.encoders import ImageEncoder
from evenslice.training.networks.network import Network
from evenslice.training.recipe import Layout, Setup
from evenslice.training.runtime import autocast


def logits_of(network: Network, inputs: Tensor, setup: Setup) -> Tensor:
    network.eval()
    values = inputs.shape[1:].numel()
    size = 512 if values < 500 else 128 if values < 10_000 else 16
    with autocast(setup):
        return in_equal_batches(lambda batch: network(network.prepare(batch)), inputs, size)


def feature_extractor(
    name: str, shape: list[int], weights: str, setup: Setup
) -> tuple[Callable[[np.ndarray], np.ndarray], int]:
    """A frozen backbone as a function of stored images, and the width of its features."""
    from evenslice.training.networks.pretrained import Backbone

    encoder = ImageEncoder(Layout("image", shape))
    backbone = Backbone(name, encoder.shape, weights).to(setup.device).eval()

    def extract(pixels: np.ndarray) -> np.ndarray:
        inputs = torch.from_numpy(pixels).to(setup.device)
        with autocast(setup):
            features = in_equal_batches(lambda batch: backbone(encoder(batch)), inputs, 16)
        return features.cpu().numpy()

    return extract, backbone.width


@torch.no_grad()
def in_equal_batches(compute: Callable[[Tensor], Tensor], inputs: Tensor, size: int) -> Tensor:
    """Pad to one batch shape: the shape picks the kernel, and so a row's bits."""
    outputs = []
    for batch in inputs.split(size):
        padding = batch.new_zeros(size - len(batch), *batch.shape[1:])
        outputs.append(compute(torch.cat([batch, padding]))[: len(batch)].float())
    return torch.cat(outputs)
