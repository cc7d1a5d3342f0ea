"""SCRUB (Kurmanji et al.): disagree with the old network on the forgotten rows, and only there."""

from copy import deepcopy

import torch
import torch.nn.functional as F
from torch import Tensor

from evenslice.learners.neural.networks.network import Network
from evenslice.learners.neural.unlearning.descent import Descent
from evenslice.learners.neural.unlearning.examples import Examples

TEMPERATURE = 4.0


def divergence(logits: Tensor, teacher: Network, inputs: Tensor) -> Tensor:
    with torch.no_grad():
        taught = F.log_softmax(teacher(inputs) / TEMPERATURE, 1)
    learnt = F.log_softmax(logits / TEMPERATURE, 1)
    return TEMPERATURE**2 * F.kl_div(learnt, taught, reduction="batchmean", log_target=True)


def unlearn(
    network: Network,
    forgotten: Examples,
    kept: Examples,
    epochs: float,
    learning_rate: float,
    rounds: int,
    forget_passes: int,
    distillation: float,
) -> None:
    teacher = deepcopy(network).eval()
    away, back = forgotten.steps(forget_passes), kept.steps(epochs / (rounds + 1))
    descent = Descent(network, learning_rate, rounds * away + (rounds + 1) * back)

    def move_away() -> None:
        network.eval()  # the forgotten rows must not set batch norm's statistics
        for batch in forgotten.batches(away):
            (-divergence(network(batch.inputs), teacher, batch.inputs)).backward()
            descent.step()

    def move_back() -> None:
        network.train()
        for batch in kept.batches(back):
            logits = network(batch.inputs)
            staying = distillation * divergence(logits, teacher, batch.inputs)
            (kept.loss(logits, batch) + staying).backward()
            descent.step()

    for _ in range(rounds):
        move_away()
        move_back()
    move_back()  # the last move is toward the kept rows, to repair their accuracy
