"""ResNet-18 that computes torchvision's function, without the work spent on padding.

On a 28x28 image the last two stages see 2x2 and 1x1 maps. There a convolution is a small dense
matrix product, and most taps of its kernel never touch a pixel.
"""

import math
from itertools import product

import torch
import torch.nn.functional as F
from torch import Tensor, nn

Size = tuple[int, int]


def _shrunk(size: Size, stride: int) -> Size:
    return -(-size[0] // stride), -(-size[1] // stride)


def _as_maps(values: Tensor, size: Size) -> Tensor:
    """View values in (batch, row, column, channel) order as feature maps, without a copy."""
    if size == (1, 1):  # either layout fits; this is the one that the gradient will have
        return values.view(len(values), -1, 1, 1)
    return values.view(len(values), *size, -1).permute(0, 3, 1, 2)


class PatchConvolution(nn.Linear):
    """A 3x3 convolution of stride 2 as a product over its few patches, which is faster there."""

    def __init__(self, inputs: int, outputs: int, size: Size) -> None:
        super().__init__(9 * inputs, outputs, bias=False)
        self.output_size = _shrunk(size, 2)
        nn.init.normal_(self.weight, std=math.sqrt(2 / (9 * outputs)))

    def forward(self, input: Tensor) -> Tensor:
        padded = F.pad(input.permute(0, 2, 3, 1), (0, 0, 1, 1, 1, 1))
        corners = product(*(range(0, 2 * side, 2) for side in self.output_size))
        patches = torch.stack([padded[:, y : y + 3, x : x + 3] for y, x in corners], 1)
        return _as_maps(super().forward(patches.flatten(2)), self.output_size)


class DenseConvolution(nn.Module):
    """A padded convolution over a tiny map, holding only the taps that can touch a pixel."""

    def __init__(self, inputs: int, outputs: int, kernel: int, stride: int, size: Size) -> None:
        super().__init__()
        self.output_size = _shrunk(size, stride)
        offsets = [
            [
                (y - row * stride + kernel // 2, x - column * stride + kernel // 2)
                for y, x in product(*map(range, size))
            ]
            for row, column in product(*map(range, self.output_size))
        ]
        # Any pixel of a 2x2 map is within a 3x3 kernel's reach of any other.
        self.taps = sorted({offset for line in offsets for offset in line})
        self.blocks = [[self.taps.index(offset) for offset in line] for line in offsets]
        deviation = math.sqrt(2 / (outputs * kernel * kernel))
        self.weight = nn.Parameter(torch.randn(len(self.taps), outputs, inputs) * deviation)

    def forward(self, maps: Tensor) -> Tensor:
        weight = self.weight.to(maps.dtype)
        if len(self.taps) == 1:
            matrix = weight.squeeze(0)
        else:
            taps = weight.unbind()
            matrix = torch.cat([torch.cat([taps[tap] for tap in line], 1) for line in self.blocks])
        flat = F.linear(maps.permute(0, 2, 3, 1).flatten(1), matrix)
        return _as_maps(flat, self.output_size)


class Shortcut(nn.Linear):
    """A 1x1 convolution of stride 2: a matrix product over every other pixel."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, bias=False)
        nn.init.kaiming_normal_(self.weight, mode="fan_out", nonlinearity="relu")

    def forward(self, input: Tensor) -> Tensor:
        pixels = input.permute(0, 2, 3, 1)[:, ::2, ::2].contiguous()
        return _as_maps(super().forward(pixels), (pixels.shape[1], pixels.shape[2]))


def _convolution(inputs: int, outputs: int, kernel: int, stride: int, size: Size) -> nn.Module:
    if kernel == 3 and max(size) <= 2:
        return DenseConvolution(inputs, outputs, kernel, stride, size)
    if kernel == 3 and stride == 2 and max(size) <= 4:
        return PatchConvolution(inputs, outputs, size)
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    nn.init.kaiming_normal_(convolution.weight, mode="fan_out", nonlinearity="relu")
    return convolution


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int, size: Size) -> None:
        super().__init__()
        self.conv1 = _convolution(inputs, outputs, 3, stride, size)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = _convolution(outputs, outputs, 3, 1, _shrunk(size, stride))
        self.bn2 = nn.BatchNorm2d(outputs)
        self.downsample = nn.Sequential()
        if stride > 1:
            self.downsample = nn.Sequential(Shortcut(inputs, outputs), nn.BatchNorm2d(outputs))

    def forward(self, maps: Tensor) -> Tensor:
        residual = self.bn2(self.conv2(self.bn1(self.conv1(maps)).relu_()))
        return residual.add_(self.downsample(maps)).relu_()


class GlobalMean(nn.Module):
    """Adaptive average pooling has no deterministic backward pass on CUDA; a mean has."""

    def forward(self, maps: Tensor) -> Tensor:
        if maps.shape[2:] == (1, 1):
            return maps.flatten(1)
        return maps.permute(0, 2, 3, 1).mean((1, 2))


def resnet18_trunk(shape: tuple[int, ...]) -> nn.Sequential:
    """Modules are named as in torchvision."""
    channels, height, width = shape
    trunk = nn.Sequential()
    trunk.add_module("conv1", _convolution(channels, 64, 7, 2, (height, width)))
    trunk.add_module("bn1", nn.BatchNorm2d(64))
    # Pooling and ReLU commute, and this way round ReLU has a quarter of the pixels.
    trunk.add_module("maxpool", nn.MaxPool2d(3, 2, 1))
    trunk.add_module("relu", nn.ReLU())
    inputs, size = 64, _shrunk((height, width), 4)
    for index, (outputs, stride) in enumerate([(64, 1), (128, 2), (256, 2), (512, 2)], 1):
        first = Block(inputs, outputs, stride, size)
        inputs, size = outputs, _shrunk(size, stride)
        trunk.add_module(f"layer{index}", nn.Sequential(first, Block(inputs, outputs, 1, size)))
    trunk.add_module("avgpool", GlobalMean())
    return trunk
