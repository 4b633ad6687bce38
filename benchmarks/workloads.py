"""The models that are timed, as NumPy data from a seed, so that every engine starts from the same numbers."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

CLASSES = 10
ITERATIONS = 5


@dataclass(frozen=True)
class Workload:
    name: str
    widths: tuple[int, ...]
    batch: int
    oni: bool = False
    optimizer: str = "sgd"
    target: float | None = None  # the lead over the fastest peer that the project aims for

    def parameters(self):
        """For each layer its weight, its bias and, with ONI, its gain."""
        rng = np.random.default_rng(0)
        layers = []
        for inputs, outputs in pairwise(self.widths):
            layer = {
                "weight": rng.normal(0, (2 / inputs) ** 0.5, (outputs, inputs)),
                "bias": rng.normal(0, 0.1, outputs),
            }
            layers.append(layer | ({"gain": rng.uniform(0.9, 1.1, outputs)} if self.oni else {}))
        return [{name: value.astype(np.float32) for name, value in layer.items()} for layer in layers]

    def data(self):
        rng = np.random.default_rng(1)
        return rng.standard_normal((self.batch, self.widths[0]), np.float32), rng.integers(0, CLASSES, self.batch)


def mlp(name, inputs, width, hidden_layers, batch, **options):
    return Workload(name, (inputs, *[width] * hidden_layers, CLASSES), batch, **options)


HEADLINE = [
    mlp("oni-mlp", 784, 256, 5, 256, oni=True, target=2),
    mlp("fc", 3072, 100, 4, 25, optimizer="adam", target=1.25),
    mlp("mlp", 784, 256, 5, 256, target=1),
    mlp("tiny", 2, 16, 2, 32),
]


def variations(seed):
    """The headline models at other widths and batch sizes, which should keep three quarters of the lead."""
    rng = np.random.default_rng(seed)

    def drawn(base, low, high):
        width, batch = (int(size * rng.uniform(low, high)) for size in (base.widths[1], base.batch))
        name, hidden = f"{base.name} w{width} b{batch}", len(base.widths) - 2
        return mlp(
            name,
            base.widths[0],
            width,
            hidden,
            batch,
            oni=base.oni,
            optimizer=base.optimizer,
            target=0.75 * base.target,
        )

    return [drawn(base, *span) for base in HEADLINE if base.target for span in [(0.5, 1), (1, 2)]]
