"""TAB and JTT: draw more often the rows that a plain helper model found hard."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from evenslice.learners.neural.clustering import small_clusters
from evenslice.learners.neural.methods.base import Method, fill_up
from evenslice.learners.neural.stage import Batch, Stage


@dataclass
class Tab(Method):
    # The planner reads these two: the helper's learning rate over the model's, and when its
    # losses are taken. The defaults are what a checkpoint of version 0.1 was trained with.
    helper_rate: float
    epoch_ends: bool = True
    margin: float = 0.0

    def resample(self, rows: Tensor, stage: Stage) -> Tensor:
        assert stage.history is not None
        labels, generator = stage.labels.cpu(), stage.generator("tab")
        small = torch.from_numpy(small_clusters(stage.history.losses.numpy(), labels.numpy()))
        parts, log_ratios = [rows], torch.zeros(stage.classes)
        for label in labels.unique():
            members = rows[labels[rows] == label]
            hard = members[small[members]]
            copies = fill_up(hard, len(members) - len(hard), generator)
            log_ratios[label] = math.log1p(len(copies) / max(len(hard), 1))
            parts.append(copies)
        margins = self.margin * torch.where(small, 1, -1) * log_ratios[labels]
        self.margins = margins.to(stage.device)
        return torch.cat(parts)

    def logits(self, logits: Tensor, batch: Batch) -> Tensor:
        """Lower the true class's logit in the small cluster, and raise it in the large one.

        Copies of a few rows are soon memorised, and without this margin they then teach nothing.
        While the model cannot fit the batch, the copies alone balance the clusters, so the margin
        grows with the model's confidence.
        """
        if not self.margin:
            return logits
        is_true = batch.labels[:, None] == torch.arange(logits.shape[1], device=logits.device)
        confidence = (logits.detach().softmax(1) * is_true).sum(1).mean()
        fitted = (2 * confidence - 1).clamp(min=0)
        return logits - is_true * (fitted * self.margins[batch.rows, None])


@dataclass
class Jtt(Method):
    # The planner reads `epochs`: it is how long the helper trains.
    epochs: float
    upweight: int

    def resample(self, rows: Tensor, stage: Stage) -> Tensor:
        assert stage.history is not None
        return rows.repeat_interleave(torch.where(stage.history.wrong[rows, -1], self.upweight, 1))
