"""What an unlearning method is given besides the network: the forgotten rows, and the kept ones."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import torch.nn.functional as F
from torch import Tensor, nn

from evenslice.learners.neural.loop import draw_rows
from evenslice.learners.neural.methods.base import Method
from evenslice.learners.neural.networks.network import Network
from evenslice.learners.neural.stage import Batch, Stage
from evenslice.store.keys import seed_of


class Examples:
    def __init__(self, stage: Stage, network: Network, methods: dict[str, Method]) -> None:
        self._stage, self._network, self._methods = stage, network, methods
        self._draws = 0
        self.labels, self.groups = stage.labels, stage.groups
        # Only the kept rows have this, and only if the method sets `with_validation`.
        self.validation: Examples | None = None
        self.batch_size = stage.recipe.optimization.batch_size

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def inputs(self) -> Tensor:
        """The inputs of all the rows, in the form that the network takes."""
        return self._network.prepare(self._stage.inputs.to(self._stage.device))

    def steps(self, epochs: float) -> int:
        """Return the number of batches in so many passes over the rows."""
        return max(math.ceil(epochs * len(self) / self.batch_size), 1)

    def batches(self, steps: int) -> Iterator[Batch]:
        """Draw `steps` batches as training does, in a new order at each call."""
        self._draws += 1
        recipe = self._stage.recipe
        recipe = replace(recipe, steps=steps, budget=None, seed=seed_of(recipe.seed, self._draws))
        stage = replace(self._stage, recipe=recipe)
        order = draw_rows(stage, self._methods)
        for method in self._methods.values():
            method.start(stage, nn.ModuleDict({"model": self._network}))
        for rows in order:
            batch = Batch(rows, self._network.prepare(stage.inputs_of(rows)), stage.labels[rows])
            for method in self._methods.values():
                batch.inputs = method.augment(batch.inputs, batch)
            yield batch

    def loss(self, logits: Tensor, batch: Batch) -> Tensor:
        """The arm's own loss for kept rows, and the plain cross-entropy for forgotten ones."""
        for method in self._methods.values():
            logits = method.logits(logits, batch)
        losses = F.cross_entropy(logits, batch.labels, reduction="none")
        for method in self._methods.values():
            losses = method.losses(losses, logits, batch)
        return losses.mean()
