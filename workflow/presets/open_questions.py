"""Two ideas that Koch and Soll leave open, as plug-ins for the preset `open-questions`.

Both read only the rows of their own stage, and so forgetting stays exact.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F

from evenslice import EvensliceError, Method


def linear_margins(stage):
    """For each row: how far a ridge regression puts its own class ahead of the next best."""
    features = stage.inputs.cpu().flatten(1).float()
    features = (features - features.mean(0)) / features.std(correction=0).clamp(min=1e-6)
    targets = F.one_hot(stage.labels.cpu(), stage.classes).float()
    covariance = features.T @ features / len(features) + 0.1 * torch.eye(features.shape[1])
    weights = torch.linalg.solve(covariance, features.T @ targets / len(features))
    scores = features @ weights + targets.mean(0)
    return (scores * targets).sum(1) - scores.masked_fill(targets == 1, -torch.inf).amax(1)


@dataclass
class Thin(Method):
    """Cut each class to `share` of the largest, keeping its `typical` or its `hard` rows.

    It is for images, or for the features of a frozen backbone.
    """

    keep: str
    share: float = 0.44

    def resample(self, rows, stage):
        if self.keep not in ("typical", "hard"):
            raise EvensliceError(f'Thin cannot keep "{self.keep}". Give typical or hard.')
        margins = linear_margins(stage)[rows]
        ranked = rows[margins.argsort(descending=self.keep == "typical", stable=True)]
        labels = stage.labels.cpu()[ranked]
        size = max(round(self.share * labels.bincount().max().item()), 1)
        return torch.cat([ranked[labels == label][:size] for label in labels.unique()])


@dataclass
class Curriculum(Method):
    """Draw the classes in their true shares at first, and in equal shares at the end.

    `balance` has a number for each slice: a class is drawn in proportion to its count to the
    power of 1 - balance. The number of steps does not change.
    """

    balance: list[float]

    def reorder(self, rows, stage):
        stages_done = int(self.state.get("stages_done", 0))
        self.state["stages_done"] = torch.tensor(stages_done + 1)
        if stages_done >= len(self.balance):
            raise EvensliceError("Curriculum has too few numbers in balance. Give one a slice.")
        labels = stage.labels.cpu()
        weights = labels.bincount()[labels].double() ** -self.balance[stages_done]
        generator = stage.generator("curriculum")
        return torch.multinomial(weights, len(rows), replacement=True, generator=generator)
