"""Programs whose state a release has stored. Run as a script under that release, it writes the file for it."""

import sys

import tinygrad_oni as oni
from tinygrad_oni import nn, optim


def normed():
    utils = nn.utils
    return nn.Sequential(
        utils.weight_norm(nn.Conv1d(2, 3, 2)),
        utils.spectral_norm(nn.ConvTranspose1d(3, 2, 2)),
        nn.BatchNorm1d(2),
        utils.parametrizations.weight_norm(nn.Linear(5, 4), dim=None),
        utils.parametrizations.spectral_norm(nn.Linear(4, 3)),
    )


def orthogonal():
    return nn.Sequential(
        nn.ONIConv1d(2, 4, 2, groups=2),
        nn.ONILinear(4, 6, iterations=3, learnable_gain=False),
        nn.ONILinear(6, 4, scale=1.0, oni_groups=2),
        nn.ONILinear(4, 4, center=True),
        nn.Unflatten(2, (2, 2)),
        nn.ONIConvTranspose2d(4, 2, 2, center=False),
        nn.to_oni(nn.Conv2d(2, 3, 2)),
    )


SCHEDULES = {
    normed: lambda optimizer: optim.lr_scheduler.LambdaLR(optimizer, lambda epoch: 1 / (1 + epoch)),
    orthogonal: lambda optimizer: optim.lr_scheduler.OneCycleLR(optimizer, 0.05, total_steps=20),
}


def parts_of(make):
    model = make()
    optimizer = optim.Adam(model.parameters(), 0.05)
    return {"model": model, "optimizer": optimizer, "schedule": SCHEDULES[make](optimizer)}


def train(parts):
    """The outputs of three more steps."""
    outputs, x = [], oni.linspace(-2, 3, 30).sin().view(3, 2, 5)
    for _ in range(3):
        outputs.append(parts["model"](x))
        parts["optimizer"].zero_grad()
        outputs[-1].cumsum(1).sin().sum().backward()
        parts["optimizer"].step()
        parts["schedule"].step()
    return [output.detach() for output in outputs]


if __name__ == "__main__":
    import copy

    oni.manual_seed(1)
    stored = {}
    for make in SCHEDULES:
        train(parts := parts_of(make))
        states = copy.deepcopy({name: part.state_dict() for name, part in parts.items()})
        stored[make.__name__] = {"states": states, "outputs": train(parts)}
    oni.save(stored, sys.argv[1])
