"""Learning-rate schedules. Call `step()` after the optimizer's, once per epoch unless a class says otherwise."""

import inspect
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from tinygrad_oni import Tensor
from tinygrad_oni.ops.arguments import expect_choice

from .optimizer import Group, Optimizer


def _per_group(name: str, value: Any, optimizer: Optimizer) -> list[Any]:
    count = len(optimizer.param_groups)
    if not isinstance(value, list | tuple):
        return [value] * count
    if len(value) != count:
        raise ValueError(f"got {len(value)} values of {name} for {count} parameter groups")
    return list(value)


def _set_rate(group: Group, rate: Any) -> None:
    if isinstance(group["lr"], Tensor):  # whoever holds it sees the change
        group["lr"].detach().fill_(float(rate))
    else:
        group["lr"] = rate


def _rates(optimizer: Optimizer, key: str = "lr") -> list[Any]:
    values = [group[key] for group in optimizer.param_groups]
    return [value.detach().clone() if isinstance(value, Tensor) else value for value in values]


class LRScheduler:
    """Subclasses write `get_lr`, which returns each group's rate for the epoch `last_epoch`."""

    _step_count = 0
    _is_initial = False  # in the constructor's own step. A resumed optimizer's rate already includes its change
    _get_lr_called_within_step = False

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        self._attach(optimizer, last_epoch)
        for group, rate in zip(optimizer.param_groups, _rates(optimizer)):
            if last_epoch != -1 and "initial_lr" not in group:
                raise KeyError("resuming a schedule needs the optimizer's state, which holds initial_lr")
            group.setdefault("initial_lr", rate)
        self.base_lrs = _rates(optimizer, "initial_lr")
        self._initial_step()

    def _attach(self, optimizer: Optimizer, last_epoch: int) -> None:
        if not isinstance(optimizer, Optimizer):
            raise TypeError(f"a scheduler needs an Optimizer, not {type(optimizer).__name__}")
        self.optimizer, self.last_epoch = optimizer, last_epoch

    def _initial_step(self) -> None:
        self._step_count, self._is_initial = 0, True
        self.step()
        self._is_initial = False

    def get_lr(self) -> list[float]:
        raise NotImplementedError(f"{type(self).__name__} must define get_lr")

    def get_last_lr(self) -> list[float]:
        """The rates that this scheduler set last."""
        return vars(self).get("_last_lr") or _rates(self.optimizer)

    def step(self, epoch: Any = None) -> None:
        """Go to the next epoch, or to this one."""
        self._step_count += 1
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        self._get_lr_called_within_step = True
        rates = self.get_lr() if epoch is None else getattr(self, "_get_closed_form_lr", self.get_lr)()
        self._get_lr_called_within_step = False
        for group, rate in zip(self.optimizer.param_groups, _per_group("the rate", list(rates), self.optimizer)):
            _set_rate(group, rate)
        self._last_lr = _rates(self.optimizer)

    def state_dict(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "optimizer"}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        vars(self).pop("_last_lr", None)
        vars(self).update({"_step_count": state_dict.get("last_epoch", 0) + 1} | state_dict)

    def _times(self, factor: float) -> list[float]:
        return [rate * factor for rate in _rates(self.optimizer)]

    def _initial_times(self, factor: float) -> list[float]:
        return [rate * factor for rate in self.base_lrs]


_LRScheduler = LRScheduler


class StepLR(LRScheduler):
    """Multiplies the rate by `gamma` every `step_size` epochs."""

    def __init__(self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1) -> None:
        self.step_size, self.gamma = step_size, gamma
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return self._times(self.gamma if self.last_epoch and self.last_epoch % self.step_size == 0 else 1)

    def _get_closed_form_lr(self) -> list[float]:
        return self._initial_times(self.gamma ** (self.last_epoch // self.step_size))


class MultiStepLR(LRScheduler):
    """Multiplies the rate by `gamma` at each milestone."""

    def __init__(
        self, optimizer: Optimizer, milestones: Iterable[int], gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        self.milestones, self.gamma = list(milestones), gamma
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return self._times(self.gamma ** self.milestones.count(self.last_epoch))

    def _get_closed_form_lr(self) -> list[float]:
        return self._initial_times(self.gamma ** sum(epoch <= self.last_epoch for epoch in self.milestones))


class ExponentialLR(LRScheduler):
    """Multiplies the rate by `gamma` every epoch."""

    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return self._times(1 if self._is_initial else self.gamma)

    def _get_closed_form_lr(self) -> list[float]:
        return self._initial_times(self.gamma**self.last_epoch)


def _cosine(start: float, end: float, progress: float) -> float:
    return end + (start - end) * (1 + math.cos(math.pi * progress)) / 2


class CosineAnnealingLR(LRScheduler):
    """Follows half a cosine from the initial rate to `eta_min` over `T_max` epochs."""

    def __init__(self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1) -> None:
        self.T_max, self.eta_min = T_max, eta_min
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        rates = _rates(self.optimizer)
        if self._is_initial:
            return rates
        # Relative to the present rate, so that other schedulers can act on it too.
        before, now = (_cosine(1, 0, epoch / self.T_max) for epoch in (self.last_epoch - 1, self.last_epoch))
        if (self.last_epoch - 1 - self.T_max) % (2 * self.T_max) == 0:
            return [rate + (base - self.eta_min) * now for rate, base in zip(rates, self.base_lrs)]
        return [self.eta_min + (rate - self.eta_min) * now / before for rate in rates]

    def _get_closed_form_lr(self) -> list[float]:
        return [_cosine(base, self.eta_min, self.last_epoch / self.T_max) for base in self.base_lrs]


class LambdaLR(LRScheduler):
    """The initial rate times `lr_lambda(epoch)`, for one function or one per group."""

    def __init__(
        self,
        optimizer: Optimizer,
        lr_lambda: Callable[[int], float] | Sequence[Callable[[int], float]],
        last_epoch: int = -1,
    ) -> None:
        self.lr_lambdas = _per_group("lr_lambda", lr_lambda, optimizer)
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return [base * factor(self.last_epoch) for base, factor in zip(self.base_lrs, self.lr_lambdas)]

    def state_dict(self) -> dict[str, Any]:
        """It has the attributes of callable objects, and nothing of functions."""
        attributes = [None if inspect.isroutine(f) else dict(getattr(f, "__dict__", {})) for f in self.lr_lambdas]
        return super().state_dict() | {"lr_lambdas": attributes}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        for function, attributes in zip(self.lr_lambdas, state_dict.get("lr_lambdas", ())):
            if attributes:
                vars(function).update(attributes)
        super().load_state_dict(state_dict | {"lr_lambdas": self.lr_lambdas})


class OneCycleLR(LRScheduler):
    """Raises the rate to `max_lr` and lowers it again, while momentum does the opposite. Step it after every batch."""

    def __init__(
        self,
        optimizer: Optimizer,
        max_lr: float | Sequence[float],
        total_steps: int | None = None,
        epochs: int | None = None,
        steps_per_epoch: int | None = None,
        pct_start: float = 0.3,
        anneal_strategy: str = "cos",
        cycle_momentum: bool = True,
        base_momentum: float | Sequence[float] = 0.85,
        max_momentum: float | Sequence[float] = 0.95,
        div_factor: float = 25.0,
        final_div_factor: float = 1e4,
        three_phase: bool = False,
        last_epoch: int = -1,
    ) -> None:
        expect_choice("anneal_strategy", anneal_strategy, "cos", "linear")
        self.total_steps = total_steps or (epochs or 0) * (steps_per_epoch or 0)
        if self.total_steps <= 0 or not 0 <= pct_start <= 1:
            raise ValueError("OneCycleLR needs total_steps, or epochs and steps_per_epoch, and a pct_start from 0 to 1")
        if cycle_momentum and not {"momentum", "betas"} & optimizer.defaults.keys():
            raise ValueError("cycle_momentum needs an optimizer with momentum or betas")
        self.anneal_strategy, self.cycle_momentum = anneal_strategy, cycle_momentum
        rise = pct_start * self.total_steps - 1
        # The corners of the schedule: a step, and the group's settings that give its rate and momentum.
        self.corners = [
            (0.0, "initial_lr", "max_momentum"),
            (rise, "max_lr", "base_momentum"),
            *([(2 * rise, "initial_lr", "max_momentum")] if three_phase else []),
            (self.total_steps - 1, "min_lr", "max_momentum"),
        ]
        settings = {"max_lr": max_lr, "base_momentum": base_momentum, "max_momentum": max_momentum}
        for name, values in settings.items() if last_epoch == -1 else ():
            for group, value in zip(optimizer.param_groups, _per_group(name, values, optimizer)):
                group[name] = value
                group.update(
                    initial_lr=group["max_lr"] / div_factor, min_lr=group["max_lr"] / div_factor / final_div_factor
                )
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        if self.last_epoch > self.total_steps:
            raise ValueError(f"OneCycleLR was stepped {self.last_epoch} times, but planned for {self.total_steps}")
        phase = next(
            (i for i, corner in enumerate(self.corners) if i and self.last_epoch <= corner[0]), len(self.corners) - 1
        )
        start, end = self.corners[phase - 1], self.corners[phase]
        progress = (self.last_epoch - start[0]) / (end[0] - start[0]) if end[0] != start[0] else 1.0

        def between(first: float, last: float) -> float:
            return (
                _cosine(first, last, progress) if self.anneal_strategy == "cos" else first + (last - first) * progress
            )

        for group in self.optimizer.param_groups if self.cycle_momentum else ():
            momentum = between(group[start[2]], group[end[2]])
            group.update({"betas": (momentum, group["betas"][1])} if "betas" in group else {"momentum": momentum})
        return [between(group[start[1]], group[end[1]]) for group in self.optimizer.param_groups]


class ReduceLROnPlateau(LRScheduler):
    """Multiplies the rate by `factor` when the metric given to `step` stalls for over `patience` epochs."""

    def __init__(
        self,
        optimizer: Optimizer,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: float | Sequence[float] = 0,
        eps: float = 1e-8,
    ) -> None:
        self._attach(optimizer, 0)
        expect_choice("mode", mode, "min", "max")
        expect_choice("threshold_mode", threshold_mode, "rel", "abs")
        if factor >= 1:
            raise ValueError(f"factor must be below 1, but got {factor}")
        self.mode, self.factor, self.patience, self.cooldown, self.eps = mode, factor, patience, cooldown, eps
        self.threshold, self.threshold_mode = threshold, threshold_mode
        self.min_lrs = _per_group("min_lr", min_lr, optimizer)
        self.default_min_lr = None if isinstance(min_lr, list | tuple) else min_lr  # for groups that are added later
        self._reset()

    def _reset(self) -> None:
        self.best, self.num_bad_epochs, self.cooldown_counter = math.inf if self.mode == "min" else -math.inf, 0, 0

    @property
    def in_cooldown(self) -> bool:
        return self.cooldown_counter > 0

    def _is_better(self, value: float, best: float) -> bool:
        sign = -1 if self.mode == "min" else 1
        to_beat = best * (1 + sign * self.threshold) if self.threshold_mode == "rel" else best + sign * self.threshold
        return sign * value > sign * to_beat

    def step(self, metrics: Any, epoch: int | None = None) -> None:  # type: ignore[override]
        value, self.last_epoch = float(metrics), self.last_epoch + 1 if epoch is None else epoch
        if self._is_better(value, self.best):
            self.best, self.num_bad_epochs = value, 0
        else:
            self.num_bad_epochs += 1
        if self.in_cooldown:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown_counter - 1, 0
        if self.num_bad_epochs > self.patience:
            self._reduce_lr(self.last_epoch)
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
        self._last_lr = _rates(self.optimizer)

    def _reduce_lr(self, epoch: int) -> None:
        if self.default_min_lr is not None:
            self.min_lrs = [
                *self.min_lrs,
                *[self.default_min_lr] * (len(self.optimizer.param_groups) - len(self.min_lrs)),
            ]
        for group, floor in zip(self.optimizer.param_groups, _per_group("min_lr", self.min_lrs, self.optimizer)):
            if group["lr"] - (rate := max(float(group["lr"]) * self.factor, floor)) > self.eps:
                _set_rate(group, rate)
