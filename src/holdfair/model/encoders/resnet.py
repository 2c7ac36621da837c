"""ResNet-18 (He et al., 2016). Parameters are named as in timm, whose weights load as they are."""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

# The transforms of F(4x4, 3x3) in Lavin and Gray (2016), along one axis.
_OF_TILE = [
    [4, 0, -5, 0, 1, 0],
    [0, -4, -4, 1, 1, 0],
    [0, 4, -4, -1, 1, 0],
    [0, -2, -1, 2, 1, 0],
    [0, 2, -1, -2, 1, 0],
    [0, 4, 0, -5, 0, 1],
]
_OF_KERNEL = [[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]  # times 24
_OF_PRODUCT = [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]]
_WIDTH_FOR_WINOGRAD = 128  # with fewer channels, copying the tiles costs what they save


class Block(nn.Module):
    def __init__(self, before: int, after: int) -> None:
        super().__init__()
        stride = after // before
        self.conv1 = nn.Conv2d(before, after, 3, stride, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(after)
        self.conv2 = nn.Conv2d(after, after, 3, padding=1, bias=False)
        self.bn2 = nn.BatchNorm2d(after)
        self.downsample = nn.Sequential()
        if stride > 1:
            self.downsample.append(nn.Conv2d(before, after, 1, stride, bias=False))
            self.downsample.append(nn.BatchNorm2d(after))

    def forward(self, x: Tensor) -> Tensor:
        residual = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_()))
        return (self.downsample(x) + residual).relu_()


class ResNet18(nn.Module):
    """With `small_images`, the stem keeps the input's resolution, as is usual for CIFAR."""

    def __init__(self, channels: int, classes: int, *, small_images: bool) -> None:
        super().__init__()
        kernel, stride = (3, 1) if small_images else (7, 2)
        self.conv1 = nn.Conv2d(channels, 64, kernel, stride, padding=kernel // 2, bias=False)
        self.bn1 = nn.BatchNorm2d(64)
        self.pool = nn.Identity() if small_images else nn.MaxPool2d(3, 2, padding=1)
        self.layer1 = nn.Sequential(Block(64, 64), Block(64, 64))
        self.layer2 = nn.Sequential(Block(64, 128), Block(128, 128))
        self.layer3 = nn.Sequential(Block(128, 256), Block(256, 256))
        self.layer4 = nn.Sequential(Block(256, 512), Block(512, 512))
        self.fc = nn.Linear(512, classes)

    def stages(self, images: Tensor) -> list[Tensor]:
        """Each stage's output, averaged over the image."""
        x = self.pool(self.bn1(self.conv1(images)).relu_())
        pooled = []
        for layer in (self.layer1, self.layer2, self.layer3, self.layer4):
            x = layer(x)
            pooled.append(x.mean(dim=(2, 3)))
        return pooled

    def forward(self, images: Tensor) -> Tensor:
        return self.fc(self.stages(images)[-1])


class Winograd(nn.Module):
    """A frozen 3x3 convolution of stride 1, with a quarter of the multiplications.

    torch's own is already at the limit of an AVX2 processor's arithmetic.
    """

    def __init__(self, direct: nn.Conv2d) -> None:
        super().__init__()
        assert direct.bias is not None
        self.direct, self.bias = direct, direct.bias
        axes = (torch.tensor(each).float() for each in (_OF_TILE, _OF_KERNEL, _OF_PRODUCT))
        self.of_tile, of_kernel, self.of_product = (torch.kron(each, each) for each in axes)
        kernels = direct.weight.detach().permute(2, 3, 1, 0).reshape(9, -1)
        self.kernels = (of_kernel / 24**2 @ kernels).view(36, direct.in_channels, -1)

    def forward(self, x: Tensor) -> Tensor:
        count, channels, height, width = x.shape
        if height < 4:  # most of a tile would be padding
            return self.direct(x)
        padded = F.pad(x.permute(0, 2, 3, 1), (0, 0, 1, 1 + -width % 4, 1, 1 + -height % 4))
        tiles = padded.unfold(1, 6, 4).unfold(2, 6, 4).permute(4, 5, 0, 1, 2, 3)
        down, across = tiles.shape[3:5]
        products = (self.of_tile @ tiles.reshape(36, -1)).view(36, -1, channels) @ self.kernels
        outputs = (self.of_product @ products.view(36, -1)).view(4, 4, count, down, across, -1)
        joined = outputs.permute(2, 3, 0, 4, 1, 5).reshape(count, 4 * down, 4 * across, -1)
        return joined[:, :height, :width].add_(self.bias).permute(0, 3, 1, 2)


def fuse(network: ResNet18, *, winograd: bool) -> None:
    """Fold each BatchNorm into the convolution before it. The network can then only predict."""
    for parent in list(network.eval().modules()):
        for (name, conv), (next_name, norm) in pairwise(list(parent.named_children())):
            if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                fused = nn.utils.fuse_conv_bn_eval(conv, norm)
                suits = conv.stride == (1, 1) and conv.in_channels >= _WIDTH_FOR_WINOGRAD
                setattr(parent, name, Winograd(fused) if winograd and suits else fused)
                setattr(parent, next_name, nn.Identity())


def cifar_resnet18(sample: Tensor, classes: int) -> nn.Module:
    return ResNet18(sample.shape[1], classes, small_images=True)
