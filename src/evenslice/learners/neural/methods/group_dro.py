"""Group DRO: balanced batches, with weight moving toward the (class, group) pairs that do worst."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from evenslice.learners.neural.methods.base import Method, carry_over
from evenslice.learners.neural.stage import Batch, Stage


def _cells(stage: Stage) -> tuple[Tensor, Tensor]:
    """Return a key for each (class, group) pair, and the number of each row's pair."""
    return (stage.groups ^ stage.labels).unique(return_inverse=True)


@dataclass
class GroupDro(Method):
    step_size: float

    def reorder(self, rows: Tensor, stage: Stage) -> Tensor:
        """Take the cells in turn, and draw a random row from each."""
        cell = _cells(stage)[1].cpu()
        sizes = cell.bincount()
        turns = torch.arange(len(rows)) % len(sizes)
        draws = torch.randint(2**62, (len(rows),), generator=stage.generator("group-dro"))
        rows_by_cell, starts = cell.argsort(stable=True), sizes.cumsum(0) - sizes
        return rows_by_cell[starts[turns] + draws % sizes[turns]]

    def start(self, stage: Stage, networks: nn.ModuleDict) -> None:
        keys, self.cell = _cells(stage)
        # As in the paper, q is each cell's weight in the loss.
        q = carry_over(self.state, "q", keys, 1 / len(keys))
        self.state = {"keys": keys, "q": q / q.sum()}

    def losses(self, losses: Tensor, logits: Tensor, batch: Batch) -> Tensor:
        q, cell = self.state["q"], self.cell[batch.rows]
        sizes = torch.zeros_like(q).index_add_(0, cell, torch.ones_like(losses)).clamp_(min=1)
        means = torch.zeros_like(q).index_add_(0, cell, losses.detach()) / sizes
        q = self.state["q"] = torch.softmax(q.log() + self.step_size * means, 0)
        # The mean of these is the sum over the cells of q times the cell's mean loss.
        return losses * (q / sizes)[cell] * len(losses)
