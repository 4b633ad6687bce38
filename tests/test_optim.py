"""The optimizers and schedules against PyTorch's, and the functions against their formulas."""

import copy

import numpy as np
import pytest
from helpers import assert_same, leaf, random

import tinygrad_oni as oni
from tinygrad_oni import optim

SETTINGS = [
    ("SGD", {}),
    ("SGD", {"weight_decay": 0.1, "maximize": True}),
    ("SGD", {"momentum": 0.9, "dampening": 0.2, "weight_decay": 0.1}),
    ("SGD", {"momentum": 0.8, "nesterov": True}),
    ("RMSprop", {"weight_decay": 0.1}),
    ("RMSprop", {"momentum": 0.5, "alpha": 0.9}),
    ("RMSprop", {"centered": True, "eps": 1e-3}),
    ("Adagrad", {"lr_decay": 0.1, "initial_accumulator_value": 0.5}),
    ("Adam", {"weight_decay": 0.1, "eps": 1e-2}),
    ("Adam", {"amsgrad": True, "betas": (0.5, 0.5), "maximize": True}),
    ("AdamW", {"weight_decay": 0.3}),
]


def trained(lib, name, options, dtype, restart_at=None):
    params = [leaf(*shape, lib=lib, dtype=dtype) for shape in [(170, 151), (), (3,), (2,)]]

    def make(lr):
        return getattr(lib.optim, name)(
            [{"params": params[:2]}, {"params": params[2:], "lr": lr / 2}], lr=lr, **options
        )

    optimizer = make(0.02)
    for step in range(5):
        if step == restart_at:
            saved, optimizer = copy.deepcopy(optimizer.state_dict()), make(9.0)
            optimizer.load_state_dict(saved)
        optimizer.zero_grad(set_to_none=step % 2 == 0)
        sum(((p - step).square() + 9 * p).sum() for p in params[:3]).backward()  # the last one never gets a gradient
        optimizer.step()
    return params, [sorted(state) for state in optimizer.state_dict()["state"].values()][:3]


@pytest.mark.parametrize(("name", "options"), SETTINGS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_classes_match_pytorch(name, options, dtype, torch):
    assert_same(trained(oni, name, options, dtype), trained(torch, name, options, dtype))


@pytest.mark.parametrize(("name", "options"), SETTINGS)
@pytest.mark.parametrize("restart_at", [0, 3])
def test_a_restored_optimizer_continues_exactly(name, options, restart_at):
    unbroken, restarted = (trained(oni, name, options, np.float32, at)[0] for at in (None, restart_at))
    assert all(map(oni.equal, unbroken, restarted))


def test_a_state_that_does_not_fit_changes_nothing():
    small, large = leaf(2), leaf(3)
    small.grad = oni.ones_like(small)
    source, target = optim.Adam([small], 0.5), optim.Adam([large], 0.1)
    source.step()
    for saved, message in (source.state_dict(), "has shape"), (optim.SGD([small]).state_dict(), "not from Adam"):
        with pytest.raises(ValueError, match=message):
            target.load_state_dict(saved)
    assert (target.param_groups[0]["lr"], dict(target.state)) == (0.1, {})


@pytest.mark.parametrize(
    "mistake",
    [
        lambda w: optim.SGD([]),
        lambda w: optim.SGD([w], lr=-1),
        lambda w: optim.SGD([w * 2]),
        lambda w: optim.SGD([w], nesterov=True),
        lambda w: optim.Adam([w], betas=(0.9, 1.0)),
        lambda w: optim.Adam([{"params": [w]}, {"params": [w]}]),
        lambda w: optim.sgd(np.ones(3), np.ones(2)),
        lambda w: optim.adam(np.ones(3), np.ones(3), {"lr": 0.1}),
    ],
)
def test_bad_settings_are_refused(mistake):
    with pytest.raises(ValueError, match=r"\w"):
        mistake(leaf(2))


def test_moving_averages_never_turn_denormal():
    w = oni.ones(1, requires_grad=True)
    optimizer = optim.Adam([w], betas=(0.5, 0.5))
    for step in range(160):
        w.grad = oni.full((1,), float(step == 0))
        optimizer.step()
        assert not 0 < optimizer.state[w]["exp_avg"].item() < oni.finfo(oni.float32).tiny


def by_formula(rule, w, gradients):
    velocity = cache = m = v = 0
    for t, g in enumerate(gradients, 1):
        velocity, cache = 0.9 * velocity - 1e-2 * g, 0.99 * cache + 0.01 * g**2
        m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g**2
        steps = {
            "sgd": (-1e-2 * g, {}),
            "sgd_momentum": (velocity, {"velocity": velocity}),
            "rmsprop": (-1e-2 * g / (np.sqrt(cache) + 1e-8), {"cache": cache}),
            "adam": (-1e-3 * m / (1 - 0.9**t) / (np.sqrt(v / (1 - 0.999**t)) + 1e-8), {"m": m, "v": v, "t": t}),
        }
        w = w + steps[rule][0]
    return w, steps[rule][1]


@pytest.mark.parametrize("rule", ["sgd", "sgd_momentum", "rmsprop", "adam"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_functions_follow_their_formulas(rule, dtype):
    start, gradients = random(5, 4, dtype=dtype).T, random(3, 4, 5, seed=1, dtype=dtype)
    w, config = start, None
    for gradient in gradients:
        w, config = getattr(optim, rule)(w, gradient, config)
    expected, state = by_formula(rule, random(5, 4, dtype=dtype).T, gradients)
    assert_same([w, {name: config[name] for name in state}, start], [expected, state, random(5, 4, dtype=dtype).T])


SCHEDULES = [
    ("StepLR", {"step_size": 3, "gamma": 0.5}),
    ("MultiStepLR", {"milestones": [2, 5, 5]}),
    ("ExponentialLR", {"gamma": 0.9}),
    ("CosineAnnealingLR", {"T_max": 4, "eta_min": 0.01}),
    ("LambdaLR", {"lr_lambda": lambda epoch: 1 / (1 + epoch)}),
    ("OneCycleLR", {"max_lr": [1.0, 2.0], "total_steps": 12}),
    (
        "OneCycleLR",
        {"max_lr": 1.0, "epochs": 3, "steps_per_epoch": 4, "three_phase": True, "anneal_strategy": "linear"},
    ),
    ("ReduceLROnPlateau", {"patience": 1, "cooldown": 1, "min_lr": 0.002}),
    ("ReduceLROnPlateau", {"patience": 0, "mode": "max", "threshold": 0.5, "threshold_mode": "abs"}),
]


@pytest.mark.parametrize(("name", "options"), SCHEDULES)
def test_schedules_match_pytorch_across_a_restart(name, options, torch):
    def history(lib):
        def make():
            optimizer = lib.optim.Adam(
                [{"params": [leaf(1, lib=lib)]}, {"params": [leaf(1, lib=lib)], "lr": 0.5}], lr=0.1
            )
            return optimizer, getattr(lib.optim.lr_scheduler, name)(optimizer, **options)

        (optimizer, schedule), seen = make(), []
        for epoch in range(11):
            if epoch == 6:
                states, (optimizer, schedule) = (optimizer.state_dict(), schedule.state_dict()), make()
                optimizer.load_state_dict(states[0])
                schedule.load_state_dict(states[1])
            optimizer.step()
            schedule.step(*[abs(epoch - 2.0)] if "Plateau" in name else [])
            seen.append([*schedule.get_last_lr(), optimizer.param_groups[0]["betas"][0]])
        return np.array(seen)

    assert_same(history(oni), history(torch))
