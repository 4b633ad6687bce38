"""The ways in which users extend optimizers and schedulers, against PyTorch."""

import copy
import math

import pytest
from helpers import assert_same, leaf, same_as_torch

import tinygrad_oni as oni
from tinygrad_oni import optim

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")  # PyTorch's own


@same_as_torch
def test_a_users_state_and_settings_survive_whatever_they_hold(lib):
    class Own(lib.optim.Optimizer):
        def __setstate__(self, state):
            super().__setstate__(state)
            for group in self.param_groups:
                group.setdefault("newer", 5)

    w = leaf(2, 3, lib=lib)
    old = Own([("w", w)], {"lr": "auto", "momentum": -1, "betas": (2, None)})
    old.state[w] = {"step": 0.5, "factors": [lib.ones(2), {"right": lib.ones(3, 3)}], "seen": 3}
    old.state["shared"] = {"scale": lib.ones(4)}
    new = Own([w], {"lr": 1, "newer": 1})
    new.load_state_dict(copy.deepcopy(old.state_dict()))
    (group,) = copy.deepcopy(new).param_groups
    return new.state[w], new.state["shared"], {key: group[key] for key in sorted(group)}


@same_as_torch
def test_a_wrapper_shares_its_groups_with_the_optimizer_inside(lib):
    class Wrapper(lib.optim.Optimizer):
        def __init__(self, params):
            super().__init__(params, {"radius": 0.1})
            self.inner = lib.optim.SGD(self.param_groups, lr=1.0, momentum=0.5)

        def step(self):
            self.inner.step()

    w = leaf(3, lib=lib)
    optimizer = Wrapper([w])
    schedule = lib.optim.lr_scheduler.ExponentialLR(optimizer, 0.1)
    for _ in range(3):
        w.grad = lib.ones_like(w)
        optimizer.step()
        schedule.step()
    return w


@same_as_torch
def test_optimizer_hooks(lib):
    class Own(lib.optim.Optimizer):
        def step(self, by=1):
            return by

    optimizer, seen = Own([leaf(1, lib=lib)], {"lr": 1}), []
    optimizer.register_step_pre_hook(lambda _, args, kwargs: (args, {"by": 3}))
    handle = optimizer.register_step_post_hook(lambda _, args, kwargs: seen.append(kwargs))
    optimizer.register_state_dict_pre_hook(lambda _: seen.append("saving"))
    optimizer.register_state_dict_post_hook(lambda _, state: state | {"extra": 1})
    optimizer.register_load_state_dict_pre_hook(lambda _, state: seen.append(state["extra"]))
    optimizer.register_load_state_dict_pre_hook(lambda _, state: state | {"extra": 2}, prepend=True)
    optimizer.register_load_state_dict_post_hook(lambda _: seen.append("loaded"))
    results = [optimizer.step(), handle.remove(), optimizer.step()]
    optimizer.load_state_dict(optimizer.state_dict())
    return results, seen


def test_step_hooks_run_once_around_a_subclass():
    class Clipped(optim.Adam):
        def step(self):
            seen.append("step")
            super().step()

    optimizer, seen = Clipped([leaf(1)]), []
    optimizer.register_step_post_hook(lambda *_: seen.append("after"))
    optimizer.step()
    assert seen == ["step", "after"]


@pytest.mark.parametrize("name", ["SGD", "RMSprop", "Adagrad", "Adam", "AdamW"])
@pytest.mark.parametrize("size", [3, 200])
def test_tensor_rates_and_infinite_parameters(name, size, torch):
    def program(lib):
        w, rate = leaf(size, lib=lib), lib.tensor(0.1, dtype=lib.float64)
        w.data[:2] = lib.tensor([math.inf, -math.inf])
        extra = {"momentum": 0.5} if name in ("SGD", "RMSprop") else {}
        optimizer = getattr(lib.optim, name)([w], rate, weight_decay=0, **extra)
        schedule = lib.optim.lr_scheduler.CosineAnnealingLR(optimizer, 5)
        for _ in range(3):
            w.grad = lib.ones_like(w)
            optimizer.step()
            schedule.step()
        return w, rate, schedule.get_last_lr(), optimizer.param_groups[0]["initial_lr"]

    assert_same(program(oni), program(torch))


@same_as_torch
def test_gradients_in_one_flat_buffer_stay_there(lib):
    weights, flat = [leaf(2, lib=lib), leaf(3, lib=lib)], lib.ones(5, dtype=lib.float64)
    weights[0].grad, weights[1].grad = flat.split([2, 3])
    lib.optim.SGD(weights).zero_grad(set_to_none=False)
    lib.cat(weights).square().sum().backward()
    return flat


@same_as_torch
def test_a_users_scheduler_finds_what_it_expects(lib):
    class Warm(lib.optim.lr_scheduler._LRScheduler):
        def get_lr(self):
            assert self._get_lr_called_within_step
            return [rate * self._step_count / 10 for rate in self.base_lrs]

    class Impatient(lib.optim.lr_scheduler.ReduceLROnPlateau):
        def _is_better(self, value, best):
            return False

    optimizer = lib.optim.SGD([leaf(1, lib=lib)], lr=1.0)
    warm, plateau = Warm(optimizer), Impatient(optimizer, patience=0)
    warm.step()
    plateau.step(-5.0)
    return warm.get_last_lr(), plateau.get_last_lr(), isinstance(plateau, lib.optim.lr_scheduler.LRScheduler)


@same_as_torch
def test_a_schedule_can_jump_to_an_epoch(lib):
    kinds, rates = lib.optim.lr_scheduler, []
    for kind, setting in ("StepLR", 3), ("MultiStepLR", [2, 7, 9]), ("ExponentialLR", 0.5), ("CosineAnnealingLR", 9):
        schedule = getattr(kinds, kind)(lib.optim.SGD([leaf(1, lib=lib)], lr=1.0), setting)
        schedule.step(7)
        rates += schedule.get_last_lr()
    return rates


def test_a_group_that_a_schedule_cannot_cover_is_refused():
    optimizer = optim.SGD([leaf(1)], lr=1.0)
    schedule = optim.lr_scheduler.LambdaLR(optimizer, lambda epoch: 0.5**epoch)
    optimizer.add_param_group({"params": [leaf(1)]})
    with pytest.raises(ValueError, match="2 parameter groups"):
        schedule.step()
    with pytest.raises(ValueError, match="differentiable"):
        optim.AdamW([leaf(1)], differentiable=True)
