"""The models that are timed, as NumPy data from a seed, so that every engine starts from the same numbers."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

CLASSES = 10
ITERATIONS = 5


@dataclass(frozen=True)
class Workload:
    """Layers with ReLUs between them. Convolutions are 3x3, and are averaged over the image before the last layer."""

    name: str
    widths: tuple[int, ...]
    batch: int
    oni: bool = False
    optimizer: str = "sgd"
    target: float | None = None  # the lead over the fastest peer that the project aims for
    image: int = 0  # the side of the input, if the layers are convolutions

    def strides(self):
        """One for each convolution, which is 2 where the channels double, and None for each linear layer."""
        pairs = list(pairwise(self.widths))
        return [
            1 + (b == 2 * a) if self.image and place < len(pairs) - 1 else None for place, (a, b) in enumerate(pairs)
        ]

    def parameters(self):
        """For each layer its weight, its bias and, with ONI, its gain."""
        rng = np.random.default_rng(0)
        layers = []
        for (inputs, outputs), stride in zip(pairwise(self.widths), self.strides()):
            shape = (outputs, inputs, 3, 3) if stride else (outputs, inputs)
            layer = {
                "weight": rng.normal(0, (2 / np.prod(shape[1:])) ** 0.5, shape),
                "bias": rng.normal(0, 0.1, outputs),
            }
            layers.append(
                layer | ({"gain": rng.uniform(0.9, 1.1, outputs)} if self.oni and (stride or not self.image) else {})
            )
        return [{name: value.astype(np.float32) for name, value in layer.items()} for layer in layers]

    def data(self):
        rng, shape = np.random.default_rng(1), (self.batch, self.widths[0], *[self.image] * (2 if self.image else 0))
        return rng.standard_normal(shape, np.float32), rng.integers(0, CLASSES, self.batch)


def mlp(name, inputs, width, hidden_layers, batch, **options):
    return Workload(name, (inputs, *[width] * hidden_layers, CLASSES), batch, **options)


def vgg(name, width, batch, image, target):
    widths = (3, width, *[width * 2**stage for stage in range(3) for _ in range(2)], CLASSES)
    return Workload(name, widths, batch, oni=True, optimizer="momentum", target=target, image=image)


HEADLINE = [
    mlp("oni-mlp", 784, 256, 5, 256, oni=True, target=2),
    vgg("oni-vgg", 64, 128, 32, target=2),
    mlp("fc", 3072, 100, 4, 25, optimizer="adam", target=1.25),
    mlp("mlp", 784, 256, 5, 256, target=1),
    mlp("tiny", 2, 16, 2, 32),
]


def variations(seed):
    """The headline models at other sizes, which should keep three quarters of the lead."""
    rng = np.random.default_rng(seed)

    def drawn(base, low, high):
        width, batch = (int(size * rng.uniform(low, high)) for size in (base.widths[1], base.batch))
        name, target = f"{base.name} w{width} b{batch}", 0.75 * base.target
        if base.image:
            image = int(rng.integers(19, 40)) | 1
            return vgg(f"{name} {image}x{image}", width, batch, image, target)
        return mlp(
            name,
            base.widths[0],
            width,
            len(base.widths) - 2,
            batch,
            oni=base.oni,
            optimizer=base.optimizer,
            target=target,
        )

    return [drawn(base, *span) for base in HEADLINE if base.target for span in [(0.5, 1), (1, 1.6)]]
