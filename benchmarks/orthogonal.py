"""A training step of an MLP with default ONI layers, beside PyTorch's three orthogonal maps.

Each engine first trains with Adam, since the cost of Newton's iteration grows as the free matrices spread.
"""

import argparse
from itertools import pairwise

import numpy as np
from harness import Worker, median_seconds, take_turns

OURS = "tinygrad_oni"
MAPS = "cayley", "matrix_exp", "householder"


class Trainer:
    def __init__(self, name, widths, batch, warm_up):
        from tinygrad_oni.experiments.data import fashion_mnist

        torch = self.torch = __import__(OURS if name == OURS else "torch")
        torch.manual_seed(0)
        layers = [self.layer(name, inputs, outputs) for inputs, outputs in pairwise(widths)]
        self.model = torch.nn.Sequential(*[module for layer in layers for module in (layer, torch.nn.ReLU())][:-1])
        self.optimizer = torch.optim.Adam(self.model.parameters(), 1e-3, fused=True)
        data, self.rng, self.batch = fashion_mnist.load_sample(), np.random.default_rng(0), batch
        pixels = data.standardised(data.train.inputs).flatten(1).numpy()
        projection = np.eye(784) if widths[0] == 784 else self.rng.standard_normal((784, widths[0])) / 28
        self.x, self.y = (pixels @ projection).astype(np.float32), data.train.labels
        for _ in range(warm_up if name == OURS else 3):  # the maps cost the same at any weights
            self.step()

    def layer(self, name, inputs, outputs):
        nn = self.torch.nn
        if name == OURS:
            return nn.ONILinear(inputs, outputs)
        kind, _, plain = name.partition(", ")
        # Only square matrices can do without the trivialization's further product.
        trivialize = not plain or inputs != outputs
        return nn.utils.parametrizations.orthogonal(
            nn.Linear(inputs, outputs), orthogonal_map=kind, use_trivialization=trivialize
        )

    def step(self):
        torch, rows = self.torch, self.rng.integers(0, len(self.x), self.batch)
        self.optimizer.zero_grad()
        torch.nn.functional.cross_entropy(self.model(torch.tensor(self.x[rows])), torch.tensor(self.y[rows])).backward()
        self.optimizer.step()


def step_seconds(trainer):
    return median_seconds(trainer.step)


def distance_from_orthogonal(trainer):
    weights = [layer.orthogonal_weight() if hasattr(layer, "gain") else layer.weight for layer in trainer.model[::2]]
    return max(np.abs(np.linalg.svdvals(weight.detach().numpy()) - 1).max() for weight in weights)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--inputs", type=int, default=256, help="features, from a projection of Fashion-MNIST")
    parser.add_argument("--width", type=int, default=256)
    parser.add_argument("--batch", type=int, default=256)
    parser.add_argument("--warm-up", type=int, default=500, help="steps of Adam before the timing")
    parser.add_argument("--maps", nargs="+", default=MAPS, choices=MAPS)
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    widths = options.inputs, *[options.width] * 5, 10
    names = [OURS, *options.maps, *[f"{kind}, no trivialization" for kind in options.maps if kind != "householder"]]
    workers = {name: Worker(Trainer, name, widths, options.batch, options.warm_up) for name in names}
    errors = {name: worker.run(distance_from_orthogonal) for name, worker in workers.items()}
    seconds = take_turns(workers, step_seconds, options.rounds)
    lead = min(seconds[name] for name in names[1:]) / seconds[OURS]
    print(f"{lead:.2f}x the fastest map, target 1.25x {'met' if lead >= 1.25 else 'MISSED'}")
    for name, worker in workers.items():
        print(f"  {name:32}{1e3 * seconds[name]:9.2f} ms, singular values within {errors[name]:.0e} of 1")
        worker.close()


if __name__ == "__main__":
    main()
