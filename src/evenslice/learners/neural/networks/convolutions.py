"""Padded convolutions over tiny maps, as matrix products that skip most of the work.

Each computes what `nn.Conv2d` would, and starts from the same distribution of weights.
"""

import math
from itertools import product

import torch
import torch.nn.functional as F
from torch import Tensor, nn

Size = tuple[int, int]


def shrunk(size: Size, stride: int) -> Size:
    return -(-size[0] // stride), -(-size[1] // stride)


def _as_maps(values: Tensor, size: Size) -> Tensor:
    """View values in (batch, row, column, channel) order as feature maps, without a copy."""
    if size == (1, 1):  # either layout fits; this is the one that the gradient will have
        return values.view(len(values), -1, 1, 1)
    return values.view(len(values), *size, -1).permute(0, 3, 1, 2)


def _initialise(weight: Tensor, outputs: int, kernel: int) -> None:
    nn.init.normal_(weight, std=math.sqrt(2 / (outputs * kernel * kernel)))


class OnePixel(nn.Linear):
    """A 3x3 convolution with one output pixel. It holds only the taps that touch the map."""

    def __init__(self, inputs: int, outputs: int, size: Size) -> None:
        super().__init__(math.prod(size) * inputs, outputs, bias=False)
        self.size = size
        _initialise(self.weight, outputs, 3)

    def forward(self, input: Tensor) -> Tensor:
        return _as_maps(super().forward(input.permute(0, 2, 3, 1).flatten(1)), (1, 1))


class Patches(nn.Linear):
    """A 3x3 convolution of stride 2, as a product over its few patches."""

    def __init__(self, inputs: int, outputs: int, size: Size) -> None:
        super().__init__(9 * inputs, outputs, bias=False)
        self.output_size = shrunk(size, 2)
        _initialise(self.weight, outputs, 3)

    def forward(self, input: Tensor) -> Tensor:
        padded = F.pad(input.permute(0, 2, 3, 1), (0, 0, 1, 1, 1, 1))
        corners = product(*(range(0, 2 * side, 2) for side in self.output_size))
        patches = torch.stack([padded[:, y : y + 3, x : x + 3] for y, x in corners], 1)
        return _as_maps(super().forward(patches.flatten(2)), self.output_size)


class Shortcut(nn.Linear):
    """A 1x1 convolution of stride 2: a product over every other pixel."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, bias=False)
        _initialise(self.weight, outputs, 1)

    def forward(self, input: Tensor) -> Tensor:
        pixels = input.permute(0, 2, 3, 1)[:, ::2, ::2].contiguous()
        return _as_maps(super().forward(pixels), (pixels.shape[1], pixels.shape[2]))


def _factors(side: int) -> tuple[Tensor, Tensor, Tensor]:
    """Return Winograd's three matrices for one axis. Each has a row for each product.

    They say which taps the product adds up, which pixels it adds up, and where its result goes.
    The last two are given for each tile of two output pixels.
    """
    if side == 2:
        # With taps a, b, c: y0 = b(x0 + x1) + (c - b)x1, and y1 = b(x0 + x1) + (a - b)x0.
        taps = torch.tensor([[0.0, 1, 0], [0, -1, 1], [1, -1, 0]])
        pixels = torch.tensor([[1.0, 1], [0, 1], [1, 0]])
        return taps, pixels[:, None], pixels.flip(1)[:, None]
    taps = torch.tensor([[1, 0, 0], [0.5, 0.5, 0.5], [0.5, -0.5, 0.5], [0, 0, 1]])
    pixels = torch.tensor([[1.0, 0, -1, 0], [0, 1, 1, 0], [0, -1, 1, 0], [0, 1, 0, -1]])
    outputs = torch.tensor([[0.0, 1, 0, 0], [0, 1, 1, 0], [0, 1, -1, 0], [0, 0, -1, 0]])

    def tiled(table: Tensor) -> Tensor:
        shifted = [F.pad(table, (start, side))[:, 1 : side + 1] for start in range(0, side, 2)]
        return torch.stack(shifted, 1)

    return taps, tiled(pixels), tiled(outputs)


class Winograd(nn.Module):
    """A 3x3 convolution that multiplies sums of pixels by sums of taps (Winograd's F(2, 3)).

    A 4x4 map takes 64 products of channels instead of 144, and a 2x2 map 9 instead of 36.
    """

    taps: Tensor
    pixels: Tensor
    outputs: Tensor

    def __init__(self, inputs: int, outputs: int, size: Size) -> None:
        super().__init__()
        self.size = size
        self.weight = nn.Parameter(torch.empty(9, inputs, outputs))
        _initialise(self.weight, outputs, 3)
        for name, down, across in zip(
            ("taps", "pixels", "outputs"), *map(_factors, size), strict=True
        ):
            both = torch.kron(down.contiguous(), across.contiguous())
            self.register_buffer(name, both.flatten(0, -2), persistent=False)

    def forward(self, maps: Tensor) -> Tensor:
        batch, channels = maps.shape[:2]
        weights = (self.taps @ self.weight.flatten(1)).view(-1, *self.weight.shape[1:])
        sums = self.pixels @ maps.permute(2, 3, 0, 1).reshape(math.prod(self.size), -1)
        products = sums.view(len(weights), -1, channels) @ weights
        result = self.outputs.T @ products.view(len(sums), -1)
        return _as_maps(result.view(len(result), batch, -1).transpose(0, 1).contiguous(), self.size)


def convolution(inputs: int, outputs: int, kernel: int, stride: int, size: Size) -> nn.Module:
    if kernel == 3 and shrunk(size, stride) == (1, 1):
        return OnePixel(inputs, outputs, size)
    if kernel == 3 and max(size) <= 4:
        return (Patches if stride == 2 else Winograd)(inputs, outputs, size)
    plain = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    _initialise(plain.weight, outputs, kernel)
    return plain
