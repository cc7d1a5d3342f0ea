"""A model together with its encoder."""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn

from evenslice.config.code import is_reference, load_reference
from evenslice.errors import EvensliceError
from evenslice.learners.neural.encoding import create_encoder
from evenslice.learners.neural.networks.resnet import resnet18_trunk
from evenslice.learners.neural.recipe import Architecture, Recipe

Shape = tuple[int, ...]


class Network(nn.Module):
    def __init__(self, recipe: Recipe, weights: str | None = None) -> None:
        super().__init__()
        self.encoder = create_encoder(recipe.layout, recipe.architecture.buckets)
        self.body = _create_body(recipe.architecture, self.encoder.shape, recipe.classes, weights)

    def prepare(self, stored: Tensor) -> Tensor:
        """Encode stored inputs. `forward` does not, so that augmentation can come between."""
        return self.encoder(stored)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.body(inputs)


def _create_body(
    architecture: Architecture, shape: Shape, classes: list[str], weights: str | None
) -> nn.Module:
    name = architecture.name
    if is_reference(name):
        body = load_reference(name)(shape, len(classes))
        if not isinstance(body, nn.Module):
            raise EvensliceError(f"{name}(input_shape, classes) must return a torch.nn.Module.")
        return body
    trunk: nn.Module
    if name == "mlp" or architecture.frozen:
        trunk, width = nn.Flatten(), math.prod(shape)
    elif name == "cnn":
        trunk, width = _cnn_trunk(shape)
    elif name in {"resnet18", "resnet18-cifar"}:
        trunk, width = resnet18_trunk(shape, cifar_stem=name == "resnet18-cifar"), 512
    else:
        from evenslice.learners.neural.networks.pretrained import Backbone

        backbone = Backbone(name, shape, weights)
        trunk, width = backbone, backbone.width
    body = nn.Sequential(trunk, _head(width, architecture, len(classes)))
    return body.to(memory_format=torch.channels_last)  # type: ignore[call-overload]


def _head(width: int, architecture: Architecture, classes: int) -> nn.Sequential:
    widths = [width, *architecture.hidden]
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(widths):
        layers += [nn.Linear(inputs, outputs), nn.ReLU(), nn.Dropout(architecture.dropout)]
    return nn.Sequential(*layers, nn.Linear(widths[-1], classes))


def _cnn_trunk(shape: Shape) -> tuple[nn.Module, int]:
    """A pooled stem, strided convolutions down to 8 pixels or less, and a last plain one."""
    channels, side = 16, (shape[1] - 2) // 4
    stem = nn.Conv2d(shape[0], channels, 6, 2, 1, bias=False)
    layers: list[nn.Module] = [stem, nn.MaxPool2d(2), nn.BatchNorm2d(channels), nn.ReLU(True)]
    stride = 2
    while stride == 2:
        stride = 2 if side > 8 else 1
        padding = 0 if 4 <= side <= 8 else 1
        outputs = min(2 * channels, 128)
        convolution = nn.Conv2d(channels, outputs, 3, stride, padding, bias=False)
        layers += [convolution, nn.BatchNorm2d(outputs), nn.ReLU(True)]
        channels, side = outputs, (side + 2 * padding - 3) // stride + 1
    return nn.Sequential(*layers, FlattenPixels()), channels * side * side


class FlattenPixels(nn.Module):
    """Flatten in memory order, which copies nothing and keeps the gradient channels-last."""

    def forward(self, maps: Tensor) -> Tensor:
        return maps.permute(0, 2, 3, 1).flatten(1)
