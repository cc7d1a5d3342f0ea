"""Learning from Failure: weigh each row by how hard a deliberately biased network finds it."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from evenslice.learners.neural.methods.base import Method, carry_over
from evenslice.learners.neural.runtime import autocast
from evenslice.learners.neural.stage import Batch, Stage

TINY = 1e-8


def generalised_cross_entropy(cross_entropy: Tensor, q: float) -> Tensor:
    """(1 - p^q) / q, whose gradient favours the rows that are already easy."""
    return -torch.expm1(-q * cross_entropy) / q


@dataclass
class Lff(Method):
    q: float
    smoothing: float
    extra_networks = ("biased",)

    def start(self, stage: Stage, networks: nn.ModuleDict) -> None:
        self.stage, self.biased = stage, networks["biased"]
        averages = {name: carry_over(self.state, name, stage.ids, 0.0) for name in networks}
        self.state = {"keys": stage.ids, **averages}

    def losses(self, losses: Tensor, logits: Tensor, batch: Batch) -> Tensor:
        with autocast(self.stage.recipe.setup):
            biased_logits = self.biased(batch.inputs).float()
        biased = F.cross_entropy(biased_logits, batch.labels, reduction="none")
        for_biased = self.difficulty("biased", biased, batch)
        for_model = self.difficulty("model", losses, batch)
        weights = for_biased / (for_biased + for_model + TINY)
        return weights * losses + generalised_cross_entropy(biased, self.q)

    @torch.no_grad()
    def difficulty(self, network: str, losses: Tensor, batch: Batch) -> Tensor:
        """Update each row's moving average loss, and return it as a share of the class's top."""
        averages = self.state[network]
        updated = losses.lerp(averages[batch.rows], self.smoothing)
        # A row drawn twice in one batch has two new values; `amax` picks one deterministically.
        averages.scatter_reduce_(0, batch.rows, updated, "amax", include_self=False)
        largest = averages.new_zeros(self.stage.classes)
        largest.scatter_reduce_(0, self.stage.labels, averages, "amax")
        return averages[batch.rows] / (largest[batch.labels] + TINY)
