"""A classifier whose answers provably survive any small change of the image. Pass a Fashion-MNIST folder, or none.

If no input change of length r moves the scores by more than L r, the gap between two scores moves by at most
sqrt(2) L r. An answer whose lead is larger is therefore certain within that radius.
"""

import math
import sys
from pathlib import Path

import tinygrad_oni as torch
from tinygrad_oni import nn
from tinygrad_oni.experiments.data import fashion_mnist
from tinygrad_oni.experiments.data.dataset import Dataset

RADII = 0, 0.25, 0.5, 1.0  # in the 2-norm, for pixels from 0 to 1


def certified_accuracies(data: Dataset, epochs: int) -> tuple[float, list[float]]:
    torch.manual_seed(0)
    (x, y), (test_x, test_y) = ((torch.tensor(s.inputs) / 255, torch.tensor(s.labels)) for s in (data.train, data.test))

    def layer(inputs: int, outputs: int) -> nn.Module:
        return nn.ONILinear(inputs, outputs, scale=1, learnable_gain=False)

    # A slope of -1 makes the absolute value, which unlike ReLU keeps the gradient's length.
    model = nn.Sequential(
        nn.Flatten(), layer(784, 256), nn.LeakyReLU(-1), layer(256, 256), nn.LeakyReLU(-1), layer(256, 10)
    )
    optimizer = torch.optim.Adam(model.parameters(), 1e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, epochs)
    for _ in range(epochs):
        for rows in torch.randperm(len(x)).split(256):
            handicapped = model(x[rows]) - nn.functional.one_hot(y[rows], 10)  # asks for a lead
            optimizer.zero_grad()
            nn.functional.cross_entropy(4 * handicapped, y[rows]).backward()
            optimizer.step()
        schedule.step()

    bound = nn.utils.lipschitz_bound(model, (1, *data.shape))
    with torch.no_grad():
        top = model(test_x).topk(2)
    certain_within = (top.values[:, 0] - top.values[:, 1]) / (math.sqrt(2) * bound)
    return bound, [((top.indices[:, 0] == test_y) & (certain_within > r)).float().mean().item() for r in RADII]


if __name__ == "__main__":
    data = fashion_mnist.load(Path(sys.argv[1])) if sys.argv[1:] else fashion_mnist.load_sample()
    bound, accuracies = certified_accuracies(data, epochs=5)
    print(f"Lipschitz bound: {bound:.3f}")
    for radius, accuracy in zip(RADII, accuracies):
        print(f"right for certain within a radius of {radius}: {accuracy:.1%}")
