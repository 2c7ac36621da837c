"""ResNet-18 (He et al., 2016). Parameters are named as in timm, whose weights load as they are."""

from torch import Tensor, nn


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
        residual = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu()))
        return (self.downsample(x) + residual).relu()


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
        x = self.pool(self.bn1(self.conv1(images)).relu())
        pooled = []
        for layer in (self.layer1, self.layer2, self.layer3, self.layer4):
            x = layer(x)
            pooled.append(x.mean(dim=(2, 3)))
        return pooled

    def forward(self, images: Tensor) -> Tensor:
        return self.fc(self.stages(images)[-1])


def cifar_resnet18(sample: Tensor, classes: int) -> nn.Module:
    return ResNet18(sample.shape[1], classes, small_images=True)
