"""ResNet-18 that computes torchvision's function, without the work spent on padding.

On a 28x28 image the last three stages see 4x4, 2x2 and 1x1 maps, where much of a kernel
never touches a pixel.
"""

from torch import Tensor, nn

from evenslice.learners.neural.networks.convolutions import Shortcut, Size, convolution, shrunk


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int, size: Size) -> None:
        super().__init__()
        self.conv1 = convolution(inputs, outputs, 3, stride, size)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = convolution(outputs, outputs, 3, 1, shrunk(size, stride))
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


def resnet18_trunk(shape: tuple[int, ...], cifar_stem: bool = False) -> nn.Sequential:
    """Modules are named as in torchvision. The stem for CIFAR keeps the image's size."""
    channels, height, width = shape
    trunk = nn.Sequential()
    kernel, stride = (3, 1) if cifar_stem else (7, 2)
    trunk.add_module("conv1", convolution(channels, 64, kernel, stride, (height, width)))
    trunk.add_module("bn1", nn.BatchNorm2d(64))
    if not cifar_stem:
        # Pooling and ReLU commute, and this way round ReLU has a quarter of the pixels.
        trunk.add_module("maxpool", nn.MaxPool2d(3, 2, 1))
    trunk.add_module("relu", nn.ReLU())
    inputs, size = 64, shrunk((height, width), 1 if cifar_stem else 4)
    for index, (outputs, stride) in enumerate([(64, 1), (128, 2), (256, 2), (512, 2)], 1):
        first = Block(inputs, outputs, stride, size)
        inputs, size = outputs, shrunk(size, stride)
        trunk.add_module(f"layer{index}", nn.Sequential(first, Block(inputs, outputs, 1, size)))
    trunk.add_module("avgpool", GlobalMean())
    return trunk
