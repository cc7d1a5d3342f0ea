"""Running a trained network."""

from collections.abc import Callable

import torch
from torch import Tensor

from evenslice.learners.interface import Setup
from evenslice.learners.neural.networks.network import Network
from evenslice.learners.neural.runtime import autocast


def logits_of(network: Network, inputs: Tensor, setup: Setup) -> Tensor:
    """Compute the logits on the network's device, to which the inputs go a batch at a time."""
    device = next(network.eval().parameters()).device
    size = _batch_size(inputs.shape[1:].numel())
    with autocast(setup):
        return in_equal_batches(
            lambda batch: network(network.prepare(batch.to(device))), inputs, size
        )


def _batch_size(values_a_record: int) -> int:
    if values_a_record < 500:
        return 512
    return 128 if values_a_record < 10_000 else 16


@torch.no_grad()
def in_equal_batches(compute: Callable[[Tensor], Tensor], inputs: Tensor, size: int) -> Tensor:
    """Pad every batch to one shape, because the shape picks the kernel, and so a row's bits."""
    outputs = []
    for batch in inputs.split(size):
        padding = batch.new_zeros(size - len(batch), *batch.shape[1:])
        outputs.append(compute(torch.cat([batch, padding]))[: len(batch)].float())
    return torch.cat(outputs)
