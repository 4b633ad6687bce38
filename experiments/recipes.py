"""The models of the ONI paper's experiments, and how each is trained."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, ClassVar

from tinygrad_oni import nn, optim

from .errors import RunError

METHODS = {"oni": "ONI", "he": "He init", "orthogonal": "orthogonal init"}
OPTIMIZERS: dict[str, tuple[Any, dict[str, float]]] = {
    "sgd": (optim.SGD, {}),
    "momentum": (optim.SGD, {"momentum": 0.9}),
    "rmsprop": (optim.RMSprop, {}),
    "adam": (optim.Adam, {}),
}
ADAPTIVE_RATE = 1e-3


@dataclass(frozen=True)
class Recipe:
    method: str = "oni"
    iterations: int = 5
    scale: float = math.sqrt(2)
    optimizer: str = "sgd"
    lr: float | None = None
    batch_size: int = 256
    augment: bool = False

    name: ClassVar[str]
    epochs: ClassVar[int]
    milestones: ClassVar[tuple[int, ...]] = ()  # the epochs after which the rate is multiplied by 0.2

    def model(self, shape: tuple[int, ...], classes: int) -> nn.Sequential:
        raise NotImplementedError

    def sgd_rate(self) -> float:
        return 0.05

    def make_optimizer(self, model: nn.Module) -> optim.Optimizer:
        kind, options = OPTIMIZERS[self.optimizer]
        optimizer: optim.Optimizer = kind(
            model.parameters(), self.lr or (self.sgd_rate() if kind is optim.SGD else ADAPTIVE_RATE), **options
        )
        return optimizer

    def layer(self, plain: Any, with_oni: Any, *shape: int, **options: Any) -> nn.Module:
        """A layer by this recipe's method. The paper centres every weight."""
        if self.method == "oni":
            layer = with_oni(*shape, **options, iterations=self.iterations, scale=self.scale, center=True)
        else:
            layer = plain(*shape, **options)
            (nn.init.kaiming_normal_ if self.method == "he" else nn.init.orthogonal_)(layer.weight)
            nn.init.zeros_(layer.bias)
        return layer  # type: ignore[no-any-return]


@dataclass(frozen=True)
class MLP(Recipe):
    """`depth` fully connected layers with ReLUs between them."""

    depth: int = 6
    width: int = 256

    name = "mlp"
    epochs = 80

    def model(self, shape: tuple[int, ...], classes: int) -> nn.Sequential:
        sizes = [math.prod(shape), *[self.width] * (self.depth - 1), classes]
        layers = [self.layer(nn.Linear, nn.ONILinear, inputs, outputs) for inputs, outputs in pairwise(sizes)]
        return nn.Sequential(
            nn.Flatten(), *[module for layer in layers[:-1] for module in (layer, nn.ReLU())], layers[-1]
        )


@dataclass(frozen=True)
class VGG(Recipe):
    """3x3 convolutions without batch norm: one, and then three stages of `g`, at 32k, 64k and 128k channels."""

    g: int = 2
    k: int = 2
    optimizer: str = "momentum"
    batch_size: int = 128
    augment: bool = True

    name = "vgg"
    epochs = 160
    milestones = 80, 120

    def sgd_rate(self) -> float:
        return 0.05 if self.method == "oni" else 0.02

    def model(self, shape: tuple[int, ...], classes: int) -> nn.Sequential:
        if len(shape) != 3:
            raise RunError(f"vgg needs images, but these examples have the shape {shape}")
        model = nn.Sequential()
        channels = [shape[0], 32 * self.k, *[32 * self.k * 2**stage for stage in range(3) for _ in range(self.g)]]
        for place, (inputs, outputs) in enumerate(pairwise(channels)):
            stride = 2 if place and outputs > inputs else 1
            model.extend([self.layer(nn.Conv2d, nn.ONIConv2d, inputs, outputs, 3, stride, 1), nn.ReLU()])
        return model.extend([nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels[-1], classes)])
