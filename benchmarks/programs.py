"""What surrounds a model, on either library. Each takes the library and a seeded generator, and returns one step."""

import tempfile
from pathlib import Path

import numpy as np
from models import resnet18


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


def solver(torch, rng):
    """An epoch of `Solver`, against the same network, batches and accuracy checks in a plain PyTorch loop."""
    width, batch = int(rng.integers(64, 200)), int(rng.integers(25, 129))
    X, y = rng.standard_normal((2000, 3072), np.float32), rng.integers(10, size=2000)
    if hasattr(torch, "experiments"):
        model, data = (
            torch.experiments.FullyConnectedNet([width] * 4),
            {"X_train": X, "y_train": y, "X_val": X[:200], "y_val": y[:200]},
        )
        return lambda: torch.experiments.Solver(
            model, data, "adam", batch_size=batch, num_epochs=1, verbose=False
        ).train()
    nn, X, y = torch.nn, torch.from_numpy(X), torch.from_numpy(y)
    model = nn.Sequential(
        *[m for size in (3072, width, width, width) for m in (nn.Linear(size, width), nn.ReLU())], nn.Linear(width, 10)
    )

    @torch.no_grad()
    def accuracies():
        return [
            (model(X[rows]).argmax(1) == y[rows]).float().mean().item()
            for rows in (torch.randperm(2000)[:1000], slice(200))
        ]

    def epoch():
        optimizer = torch.optim.Adam(model.parameters(), fused=True)
        accuracies()
        for rows in torch.randint(2000, (2000 // batch, batch)):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(X[rows]), y[rows]).backward()
            optimizer.step()
        accuracies()

    return epoch


def _checked(torch, rng):
    rows, depth, columns = rng.integers(3, 8, 3).tolist()
    return lambda a, b: (a @ b).tanh().softmax(1), [(rows, depth), (depth, columns)]


def gradcheck(torch, rng):
    function, shapes = _checked(torch, rng)
    inputs = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]
    return lambda: torch.autograd.gradcheck(function, inputs)


def check_gradients(torch, rng):
    """Two orders of derivatives at 20 points. PyTorch's nearest is its pair of checks along random directions."""
    function, shapes = _checked(torch, rng)
    if hasattr(torch.testing, "check_gradients"):
        return lambda: torch.testing.check_gradients(function, *shapes, max_examples=20)

    def check():
        for _ in range(20):
            inputs = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]
            for order in torch.autograd.gradcheck, torch.autograd.gradgradcheck:
                order(function, inputs, fast_mode=True)

    return check


PROGRAMS = {
    "SGD with momentum": optimizer_step("SGD", momentum=0.9),
    **{name: optimizer_step(name) for name in ("RMSprop", "Adagrad", "Adam", "AdamW")},
    "DataLoader": data_loader,
    "save and load": save_and_load,
    "Solver": solver,
    "gradcheck": gradcheck,
    "check_gradients": check_gradients,
}
