"""Selective synaptic dampening (Foster et al.): shrink the weights that serve the forgotten rows.

It takes no gradient step. A weight's importance to some rows is its Fisher information on them.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from evenslice.learners.neural.networks.network import Network
from evenslice.learners.neural.unlearning.examples import Examples


def importances(network: Network, weights: list[Tensor], examples: Examples) -> list[Tensor]:
    """Estimate each weight's Fisher information from the squared gradients of batches.

    It is divided by the number of rows, so that batches of different sizes can be compared.
    """
    sums, rows = [torch.zeros_like(weight) for weight in weights], 0
    for batch in examples.batches(examples.steps(1)):
        loss = F.cross_entropy(network(batch.inputs), batch.labels, reduction="sum")
        gradients = torch.autograd.grad(loss, weights, materialize_grads=True)
        for total, gradient in zip(sums, gradients, strict=True):
            total += gradient.square()
        rows += len(batch.labels)
    return [total / rows for total in sums]


def unlearn(
    network: Network, forgotten: Examples, kept: Examples, selection: float, dampening: float
) -> None:
    weights: list[Tensor] = [one for one in network.eval().parameters() if one.requires_grad]
    share = len(forgotten) / (len(forgotten) + len(kept))
    found = importances(network, weights, forgotten), importances(network, weights, kept)
    for weight, to_forgotten, to_kept in zip(weights, *found, strict=True):
        to_all = share * to_forgotten + (1 - share) * to_kept
        chosen = to_forgotten > selection * to_all
        weight.data[chosen] *= (dampening * to_all / to_forgotten).clamp(max=1)[chosen]
