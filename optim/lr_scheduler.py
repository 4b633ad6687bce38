"""Learning-rate schedules. Call `step()` after the optimizer's, once per epoch unless a class says otherwise."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from tinygrad_oni.ops.arguments import expect_choice

from .optimizer import Optimizer


def _per_group(name: str, value: Any, optimizer: Optimizer) -> list[Any]:
    count = len(optimizer.param_groups)
    if not isinstance(value, list | tuple):
        return [value] * count
    if len(value) != count:
        raise ValueError(f"got {len(value)} values of {name} for {count} parameter groups")
    return list(value)


class _Schedule:
    _UNSAVED: tuple[str, ...] = ("optimizer",)

    def __init__(self, optimizer: Optimizer, last_epoch: int) -> None:
        if not isinstance(optimizer, Optimizer):
            raise TypeError(f"a scheduler needs an Optimizer, not {type(optimizer).__name__}")
        self.optimizer, self.last_epoch = optimizer, last_epoch

    def get_last_lr(self) -> list[float]:
        return [group["lr"] for group in self.optimizer.param_groups]

    def state_dict(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in self._UNSAVED}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        vars(self).update(state_dict)


class LRScheduler(_Schedule):
    """Subclasses write `get_lr`, which returns each group's rate for the epoch `last_epoch`."""

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        super().__init__(optimizer, last_epoch)
        for group in optimizer.param_groups:
            if last_epoch != -1 and "initial_lr" not in group:
                raise KeyError("resuming a schedule needs the optimizer's state, which holds initial_lr")
            group.setdefault("initial_lr", group["lr"])
        self.base_lrs = [group["initial_lr"] for group in optimizer.param_groups]
        self._starting = True  # a resumed optimizer's rate already includes this epoch's change
        self.step()
        del self._starting

    _starting = False

    def get_lr(self) -> list[float]:
        raise NotImplementedError(f"{type(self).__name__} must define get_lr")

    def step(self) -> None:
        self.last_epoch += 1
        for group, rate in zip(self.optimizer.param_groups, self.get_lr()):
            group["lr"] = rate

    def _times(self, factor: float) -> list[float]:
        return [rate * factor for rate in self.get_last_lr()]


class StepLR(LRScheduler):
    """Multiplies the rate by `gamma` every `step_size` epochs."""

    def __init__(self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1) -> None:
        self.step_size, self.gamma = step_size, gamma
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return self._times(self.gamma if self.last_epoch and self.last_epoch % self.step_size == 0 else 1)


class MultiStepLR(LRScheduler):
    """Multiplies the rate by `gamma` at each milestone."""

    def __init__(
        self, optimizer: Optimizer, milestones: Iterable[int], gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        self.milestones, self.gamma = list(milestones), gamma
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return self._times(self.gamma ** self.milestones.count(self.last_epoch))


class ExponentialLR(LRScheduler):
    """Multiplies the rate by `gamma` every epoch."""

    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return self._times(1 if self._starting else self.gamma)


def _cosine(start: float, end: float, progress: float) -> float:
    return end + (start - end) * (1 + math.cos(math.pi * progress)) / 2


class CosineAnnealingLR(LRScheduler):
    """Follows half a cosine from the initial rate to `eta_min` over `T_max` epochs."""

    def __init__(self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1) -> None:
        self.T_max, self.eta_min = T_max, eta_min
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        if self._starting:
            return self.get_last_lr()
        # Relative to the present rate, so that other schedulers can act on it too.
        before, now = (_cosine(1, 0, epoch / self.T_max) for epoch in (self.last_epoch - 1, self.last_epoch))
        if (self.last_epoch - 1 - self.T_max) % (2 * self.T_max) == 0:
            return [rate + (base - self.eta_min) * now for rate, base in zip(self.get_last_lr(), self.base_lrs)]
        return [self.eta_min + (rate - self.eta_min) * now / before for rate in self.get_last_lr()]


class LambdaLR(LRScheduler):
    """The initial rate times `lr_lambda(epoch)`, for one function or one per group."""

    _UNSAVED = "optimizer", "lr_lambdas"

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


class ReduceLROnPlateau(_Schedule):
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
        super().__init__(optimizer, 0)
        expect_choice("mode", mode, "min", "max")
        expect_choice("threshold_mode", threshold_mode, "rel", "abs")
        if factor >= 1:
            raise ValueError(f"factor must be below 1, but got {factor}")
        self.mode, self.factor, self.patience, self.cooldown, self.eps = mode, factor, patience, cooldown, eps
        self.threshold, self.threshold_mode, self.min_lrs = (
            threshold,
            threshold_mode,
            _per_group("min_lr", min_lr, optimizer),
        )
        self.best, self.num_bad_epochs, self.cooldown_counter = math.inf if mode == "min" else -math.inf, 0, 0

    def step(self, metrics: Any) -> None:
        self.last_epoch += 1
        value, sign = float(metrics), -1 if self.mode == "min" else 1
        margin = sign * self.threshold
        to_beat = self.best * (1 + margin) if self.threshold_mode == "rel" else self.best + margin
        self.best, self.num_bad_epochs = (
            (value, 0) if sign * value > sign * to_beat else (self.best, self.num_bad_epochs + 1)
        )
        if self.cooldown_counter:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown_counter - 1, 0
        if self.num_bad_epochs > self.patience:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
            for group, floor in zip(self.optimizer.param_groups, self.min_lrs):
                if group["lr"] - (rate := max(group["lr"] * self.factor, floor)) > self.eps:
                    group["lr"] = rate
