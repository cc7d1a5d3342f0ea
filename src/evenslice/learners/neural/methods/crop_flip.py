"""A random crop of the padded image, mirrored half of the time."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from evenslice.learners.neural.methods.base import Method
from evenslice.learners.neural.stage import Batch


@dataclass
class CropFlip(Method):
    padding: int
    flip: bool

    def augment(self, inputs: Tensor, batch: Batch) -> Tensor:
        (count, _, height, width), device = inputs.shape, inputs.device
        top, left = torch.randint(2 * self.padding + 1, (2, count, 1), device=device)
        rows = top + torch.arange(height, device=device)
        columns = left + torch.arange(width, device=device)
        if self.flip:
            is_mirrored = torch.rand(count, 1, device=device) < 0.5
            columns = torch.where(is_mirrored, columns.flip(1), columns)
        padded = F.pad(inputs, [self.padding] * 4).permute(0, 2, 3, 1)
        images = torch.arange(count, device=device)[:, None, None]
        return padded[images, rows[:, :, None], columns[:, None, :]].permute(0, 3, 1, 2)
