"""Methods against class imbalance. Counts are the current stage's, and a class may have none."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from evenslice.errors import EvensliceError
from evenslice.learners.neural.methods.base import Method, fill_up
from evenslice.learners.neural.networks.network import Network
from evenslice.learners.neural.stage import Batch, Stage


def class_costs(counts: Tensor) -> Tensor:
    """Weigh each class by sqrt(mean count / its count); absent classes weigh nothing."""
    present = counts > 0
    return torch.where(present, (counts[present].float().mean() / counts).sqrt(), 0.0)


def ldam_margins(counts: Tensor, largest: float) -> Tensor:
    """Give each class a margin in proportion to its count to the power of -1/4."""
    margins = torch.where(counts > 0, counts.float() ** -0.25, 0.0)
    return margins * largest / margins.max()


def log_priors(counts: Tensor) -> Tensor:
    """An absent class gets 0, not minus infinity, so that training still pushes its logit down."""
    return torch.where(counts > 0, (counts / counts.sum(-1, keepdim=True)).log(), 0.0)


class Oversampling(Method):
    def resample(self, rows: Tensor, stage: Stage) -> Tensor:
        labels, generator = stage.labels.cpu()[rows], stage.generator("ros")
        largest = int(labels.bincount().max())
        copies = [fill_up(rows[labels == label], largest, generator) for label in labels.unique()]
        return torch.cat([rows, *copies])


class Costs(Method):
    def start(self, stage: Stage, networks: nn.ModuleDict) -> None:
        self.costs = class_costs(stage.counts)

    def losses(self, losses: Tensor, logits: Tensor, batch: Batch) -> Tensor:
        return losses * self.costs[batch.labels]


@dataclass
class Focal(Method):
    gamma: float

    def losses(self, losses: Tensor, logits: Tensor, batch: Batch) -> Tensor:
        doubt = -torch.expm1(-F.cross_entropy(logits, batch.labels, reduction="none"))
        # Without the floor, the gradient at p = 1 is infinite for gamma < 1.
        return doubt.clamp(min=1e-12) ** self.gamma * losses


@dataclass
class LabelSmoothing(Method):
    amount: float

    def losses(self, losses: Tensor, logits: Tensor, batch: Batch) -> Tensor:
        return F.cross_entropy(logits, batch.labels, reduction="none", label_smoothing=self.amount)


class CosineLinear(nn.Module):
    def __init__(self, replaced: nn.Linear, scale: float) -> None:
        super().__init__()
        self.weight, self.scale = replaced.weight, scale

    def forward(self, features: Tensor) -> Tensor:
        return self.scale * F.linear(F.normalize(features), F.normalize(self.weight))


@dataclass
class Ldam(Method):
    margin: float
    scale: float

    def adapt(self, network: Network) -> None:
        linear = [item for item in network.named_modules() if isinstance(item[1], nn.Linear)]
        if not linear:
            raise EvensliceError("ldam needs a model that ends in a torch.nn.Linear layer.")
        name, last = linear[-1]
        network.set_submodule(name, CosineLinear(last, self.scale))

    def start(self, stage: Stage, networks: nn.ModuleDict) -> None:
        self.margins = torch.diag(self.scale * ldam_margins(stage.counts, self.margin))

    def logits(self, logits: Tensor, batch: Batch) -> Tensor:
        return logits - self.margins[batch.labels]


@dataclass
class LogitAdjustment(Method):
    """Add log P(class), or with `by_group` log P(class | the row's group), to the logits."""

    tau: float
    by_group: bool

    def start(self, stage: Stage, networks: nn.ModuleDict) -> None:
        self.group = torch.zeros_like(stage.labels)
        counts = stage.counts[None].float()
        if self.by_group:
            groups, self.group = stage.groups.unique(return_inverse=True)
            cells = (self.group * stage.classes + stage.labels).cpu()
            seen = cells.bincount(minlength=len(groups) * stage.classes).view(len(groups), -1)
            # Each group gets one more row, shared among the classes, so that no count is zero.
            counts = seen.to(counts.device) + counts / counts.sum()
        self.offsets = self.tau * log_priors(counts)

    def logits(self, logits: Tensor, batch: Batch) -> Tensor:
        return logits + self.offsets[self.group[batch.rows]]
