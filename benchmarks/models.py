"""Whole models that run on tinygrad_oni or PyTorch. Each takes the library and a seeded generator for its sizes."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

RATE = 1e-4


class Model(NamedTuple):
    module: Any
    inputs: tuple
    loss: Callable  # of the inputs
    optimizer: str | None  # None for inference


def resnet18(torch):
    source = (Path(__file__).parent.parent / "examples/resnet18.py").read_text()
    variables = {"torch": torch, "nn": torch.nn, "F": torch.nn.functional, "__name__": __name__}
    exec(source[source.index("class Block") : source.index("model = ")], variables)
    return variables["ResNet18"]()


def resnet_training(torch, rng):
    model, batch, side = resnet18(torch), int(rng.integers(12, 25)), int(rng.integers(96, 161))
    inputs = torch.randn(batch, 3, side, side), torch.randint(1000, (batch,))
    return Model(model, inputs, lambda x, y: torch.nn.functional.cross_entropy(model(x), y), "SGD")


def resnet_inference(torch, rng):
    model = resnet18(torch).eval()
    return Model(model, (torch.randn(1, 3, *[int(rng.integers(192, 257))] * 2),), model, None)


def mlp_inference(torch, rng):
    nn, width = torch.nn, int(rng.integers(200, 400))
    model = nn.Sequential(nn.Linear(784, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 10))
    return Model(model, (torch.randn(1, 784),), model, None)


def transformer(torch, rng):
    nn, width = torch.nn, 16 * int(rng.integers(6, 13))
    model = nn.TransformerEncoder(nn.TransformerEncoderLayer(width, 4, 4 * width, 0.0, "gelu", batch_first=True), 3)
    x = torch.randn(int(rng.integers(12, 33)), int(rng.integers(40, 90)), width)
    return Model(model, (x,), lambda x: (model(x) - x).square().mean(), "AdamW")


def lstm(torch, rng):
    width = int(rng.integers(96, 257))
    model, x = torch.nn.LSTM(width, width, 2), torch.randn(int(rng.integers(25, 50)), int(rng.integers(16, 65)), width)
    return Model(model, (x,), lambda x: model(x)[0].square().mean(), "Adam")


def critic(nn, width):
    layers = [nn.Conv2d(a, b, 4, 2, 1) for a, b in [(3, width), (width, 2 * width), (2 * width, 4 * width)]]
    return nn.Sequential(
        *[m for layer in layers for m in (layer, nn.LeakyReLU(0.2))], nn.Flatten(), nn.Linear(64 * width, 1)
    )


def dcgan(torch, rng):
    nn, width, noise = torch.nn, int(rng.integers(24, 65)), torch.randn(int(rng.integers(32, 65)), 100, 1, 1)
    model = nn.Sequential(nn.ConvTranspose2d(100, 4 * width, 4))
    for a, b in (4 * width, 2 * width), (2 * width, width), (width, 3):
        model.extend([nn.BatchNorm2d(a), nn.ReLU(), nn.ConvTranspose2d(a, b, 4, 2, 1)])
    model.extend([nn.Tanh(), critic(nn, width)])
    return Model(model, (noise,), lambda noise: nn.functional.softplus(-model(noise)).mean(), "Adam")


def gradient_penalty(torch, rng):
    model = critic(torch.nn, int(rng.integers(24, 65)))

    def loss(x):
        (slope,) = torch.autograd.grad(model(x).sum(), x, create_graph=True)
        return (slope.flatten(1).norm(dim=1) - 1).square().mean()

    return Model(model, (torch.randn(int(rng.integers(32, 65)), 3, 32, 32, requires_grad=True),), loss, "Adam")


MODELS = {
    "ResNet-18 training": resnet_training,
    "transformer training": transformer,
    "LSTM training": lstm,
    "DCGAN training": dcgan,
    "gradient penalty": gradient_penalty,
    "ResNet-18 at batch 1": resnet_inference,
    "MLP at batch 1": mlp_inference,
}


def one_step(torch, model):
    """A function that trains or infers once, and returns the loss or the output."""
    if model.optimizer is None:
        return torch.no_grad()(lambda: model.loss(*model.inputs))
    optimizer = getattr(torch.optim, model.optimizer)(model.module.parameters(), RATE)

    def step():
        optimizer.zero_grad()
        loss = model.loss(*model.inputs)
        loss.backward()
        optimizer.step()
        return loss.detach()

    return step
