"""Whole programs that run on either library. Each takes the library and a seeded generator, and returns one step."""

import tempfile
from pathlib import Path

import numpy as np


def training(torch, model, loss, optimizer="SGD"):
    optimizer = getattr(torch.optim, optimizer)(model.parameters(), 1e-4)

    def step():
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()

    return step


def resnet18(torch):
    source = (Path(__file__).parent.parent / "examples/resnet18.py").read_text()
    variables = {"torch": torch, "nn": torch.nn, "F": torch.nn.functional}
    exec(source[source.index("class Block") : source.index("model = ")], variables)
    return variables["ResNet18"]()


def resnet_training(torch, rng):
    model, batch, side = resnet18(torch), int(rng.integers(12, 25)), int(rng.integers(96, 161))
    x, y = torch.randn(batch, 3, side, side), torch.randint(1000, (batch,))
    return training(torch, model, lambda: torch.nn.functional.cross_entropy(model(x), y))


def resnet_inference(torch, rng):
    model, x = resnet18(torch).eval(), torch.randn(1, 3, *[int(rng.integers(192, 257))] * 2)
    return torch.no_grad()(lambda: model(x))


def mlp_inference(torch, rng):
    nn, width = torch.nn, int(rng.integers(200, 400))
    model, x = (
        nn.Sequential(nn.Linear(784, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 10)),
        torch.randn(1, 784),
    )
    return torch.no_grad()(lambda: model(x))


def transformer(torch, rng):
    nn, width = torch.nn, 16 * int(rng.integers(6, 13))
    model = nn.TransformerEncoder(nn.TransformerEncoderLayer(width, 4, 4 * width, 0.0, "gelu", batch_first=True), 3)
    x = torch.randn(int(rng.integers(12, 33)), int(rng.integers(40, 90)), width)
    return training(torch, model, lambda: model(x).square().mean(), "AdamW")


def lstm(torch, rng):
    width = int(rng.integers(96, 257))
    model, x = torch.nn.LSTM(width, width, 2), torch.randn(int(rng.integers(25, 50)), int(rng.integers(16, 65)), width)
    return training(torch, model, lambda: model(x)[0].square().mean(), "Adam")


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
    return training(torch, model, lambda: nn.functional.softplus(-model(noise)).mean(), "Adam")


def gradient_penalty(torch, rng):
    model = critic(torch.nn, int(rng.integers(24, 65)))
    x = torch.randn(int(rng.integers(32, 65)), 3, 32, 32, requires_grad=True)

    def loss():
        (slope,) = torch.autograd.grad(model(x).sum(), x, create_graph=True)
        return (slope.flatten(1).norm(dim=1) - 1).square().mean()

    return training(torch, model, loss, "Adam")


def optimizer_step(name, **options):
    def prepare(torch, rng):
        parameters = [torch.randn(int(size), requires_grad=True) for size in np.exp(rng.uniform(4, 13, 20))]
        for parameter in parameters:
            parameter.grad = torch.randn_like(parameter)
        return getattr(torch.optim, name)(parameters, 1e-4, **options).step

    return prepare


def data_loader(torch, rng):
    data = torch.utils.data.TensorDataset(torch.randn(4000, int(rng.integers(100, 800))), torch.randint(10, (4000,)))
    return lambda: list(torch.utils.data.DataLoader(data, 64, shuffle=True))


def save_and_load(torch, rng):
    state = resnet18(torch).state_dict()

    def step():
        with tempfile.TemporaryDirectory() as folder:
            torch.save(state, Path(folder, "weights"))
            torch.load(Path(folder, "weights"))

    return step


PROGRAMS = {
    "ResNet-18 training": resnet_training,
    "transformer training": transformer,
    "LSTM training": lstm,
    "DCGAN training": dcgan,
    "gradient penalty": gradient_penalty,
    "ResNet-18 at batch 1": resnet_inference,
    "MLP at batch 1": mlp_inference,
    "SGD with momentum": optimizer_step("SGD", momentum=0.9),
    **{name: optimizer_step(name) for name in ("RMSprop", "Adagrad", "Adam", "AdamW")},
    "DataLoader": data_loader,
    "save and load": save_and_load,
}
