"""SalUn (Fan et al.): train the forgotten rows on random labels, in their salient weights only."""

import torch
from torch import Tensor

from evenslice.learners.neural.networks.network import Network
from evenslice.learners.neural.unlearning.descent import Descent
from evenslice.learners.neural.unlearning.examples import Examples


def salient(
    network: Network, weights: list[Tensor], forgotten: Examples, share: float
) -> list[Tensor]:
    """Mark the `share` of all weights whose gradient on the forgotten rows is largest."""
    sums = [torch.zeros_like(weight) for weight in weights]
    for batch in forgotten.batches(forgotten.steps(1)):
        loss = forgotten.loss(network(batch.inputs), batch)
        gradients = torch.autograd.grad(loss, weights, materialize_grads=True)
        for total, gradient in zip(sums, gradients, strict=True):
            total += gradient
    sizes = torch.cat([total.abs().flatten() for total in sums])
    is_salient = torch.zeros_like(sizes, dtype=torch.bool)
    is_salient[sizes.argsort(descending=True, stable=True)[: round(share * len(sizes))]] = True
    masks = is_salient.split([weight.numel() for weight in weights])
    return [mask.view(weight.shape) for mask, weight in zip(masks, weights, strict=True)]


def unlearn(
    network: Network,
    forgotten: Examples,
    kept: Examples,
    epochs: float,
    learning_rate: float,
    salient_share: float,
) -> None:
    weights: list[Tensor] = [one for one in network.eval().parameters() if one.requires_grad]
    masks = salient(network, weights, forgotten, salient_share)
    steps, share = kept.steps(epochs), len(forgotten) / (len(forgotten) + len(kept))
    descent = Descent(network, learning_rate, steps)
    for staying, leaving in zip(kept.batches(steps), forgotten.batches(steps), strict=True):
        network.train()
        ((1 - share) * kept.loss(network(staying.inputs), staying)).backward()
        network.eval()  # the forgotten rows must not set batch norm's statistics
        logits = network(leaving.inputs)
        leaving.labels = torch.randint_like(leaving.labels, logits.shape[1])
        (share * forgotten.loss(logits, leaving)).backward()
        for weight, mask in zip(weights, masks, strict=True):
            if weight.grad is not None:
                weight.grad *= mask
        descent.step()
