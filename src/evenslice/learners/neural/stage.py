"""What a method sees: the rows of one stage of one shard, and one batch of them."""

from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from evenslice.learners.interface import Rows
from evenslice.learners.neural.networks.network import Network
from evenslice.learners.neural.recipe import Recipe
from evenslice.store.keys import seed_of

# A stage's inputs go to a GPU whole only if they take at most this share of its free memory.
RESIDENT_SHARE = 1 / 16


@dataclass
class History:
    """Each row's loss at each snapshot, and whether the model then got it wrong."""

    losses: Tensor
    wrong: Tensor


@dataclass
class Stage:
    recipe: Recipe
    # The inputs stay on the CPU if they are too large for the device. All else is on the device.
    inputs: Tensor
    labels: Tensor
    # Hashes of each row's id and group values. Groups are all zero unless a method reads them.
    ids: Tensor
    groups: Tensor
    # From the helper, for the methods that have one.
    history: History | None = None
    helper: Network | None = None
    # The validation records, for a method of the user's own that asks for them.
    validation: "Stage | None" = None
    # Rows of each class after resampling; set before `Method.start`.
    counts: Tensor = field(init=False)

    @classmethod
    def of(cls, recipe: Recipe, rows: Rows, device: torch.device) -> "Stage":
        inputs = torch.from_numpy(rows.inputs())
        if device.type != "cpu" and inputs.nbytes <= RESIDENT_SHARE * torch.cuda.mem_get_info()[0]:
            inputs = inputs.to(device)
        others = rows.labels, rows.ids.astype(np.int64), rows.groups.astype(np.int64)
        labels, ids, groups = (torch.from_numpy(array).to(device) for array in others)
        return cls(recipe, inputs, labels, ids, groups)

    @property
    def device(self) -> torch.device:
        return self.labels.device

    def inputs_of(self, rows: Tensor) -> Tensor:
        """Return these rows' inputs, on the device."""
        return self.inputs[rows.to(self.inputs.device)].to(self.device)

    @property
    def classes(self) -> int:
        return len(self.recipe.classes)

    def generator(self, purpose: str) -> torch.Generator:
        return torch.Generator().manual_seed(seed_of(self.recipe.seed, purpose))


@dataclass
class Batch:
    rows: Tensor
    inputs: Tensor
    labels: Tensor
