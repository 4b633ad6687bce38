"""The update rules as PyTorch's classes."""

from typing import Any

from tinygrad_oni import Tensor, full_like
from tinygrad_oni.backend.types import Array

from . import kernels
from .optimizer import Group, Optimizer, Params

State = dict[str, Any]


def _settings(arguments: dict[str, Any]) -> Group:
    """A constructor's `locals()`, less what is no setting. Every step is fused, whatever the switches say."""
    return {
        name: value
        for name, value in arguments.items()
        if name not in ("self", "params", "foreach", "fused", "__class__")
    }


class SGD(Optimizer):
    """Stochastic gradient descent, optionally with momentum or Nesterov's momentum."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        fused: bool | None = None,
    ) -> None:
        super().__init__(params, _settings(locals()))

    def _check_settings(self, group: Group) -> None:
        super()._check_settings(group)
        if group["nesterov"] and (not group["momentum"] or group["dampening"]):
            raise ValueError("Nesterov momentum needs a momentum and no dampening")

    def _update(self, parameter: Tensor, grad: Array, state: State, group: Group) -> None:
        w, lr, momentum = parameter._array, group["lr"], group["momentum"]
        if not momentum:
            kernels.sgd(w, grad, lr, group["weight_decay"], group["maximize"])
            return
        push = 1.0 if state.get("momentum_buffer") is None else 1 - group["dampening"]
        by_velocity, by_grad = (-lr * momentum, -lr) if group["nesterov"] else (-lr, 0.0)
        velocity = self._buffer(state, "momentum_buffer", parameter)
        kernels.momentum(
            w, velocity, grad, momentum, push, by_velocity, by_grad, group["weight_decay"], group["maximize"]
        )


class RMSprop(Optimizer):
    """Divides each gradient by the root of a moving average of its square."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
    ) -> None:
        super().__init__(params, _settings(locals()))

    def _update(self, parameter: Tensor, grad: Array, state: State, group: Group) -> None:
        state["step"] = state.get("step", 0) + 1
        kernels.rmsprop(
            parameter._array,
            self._buffer(state, "square_avg", parameter),
            grad,
            group["lr"],
            group["alpha"],
            1 - group["alpha"],
            group["eps"],
            group["weight_decay"],
            group["maximize"],
            self._buffer(state, "grad_avg", parameter) if group["centered"] else None,
            self._buffer(state, "momentum_buffer", parameter) if group["momentum"] else None,
            group["momentum"],
        )


class Adagrad(Optimizer):
    """Divides each gradient by the root of the sum of its squares so far."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-2,
        lr_decay: float = 0,
        weight_decay: float = 0,
        initial_accumulator_value: float = 0,
        eps: float = 1e-10,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        fused: bool | None = None,
    ) -> None:
        super().__init__(params, _settings(locals()))

    def _update(self, parameter: Tensor, grad: Array, state: State, group: Group) -> None:
        if not state:
            state.update(step=0, sum=full_like(parameter, group["initial_accumulator_value"]))
        lr = group["lr"] / (1 + state["step"] * group["lr_decay"])
        state["step"] += 1
        kernels.rmsprop(
            parameter._array,
            state["sum"]._array,
            grad,
            lr,
            1.0,
            1.0,
            group["eps"],
            group["weight_decay"],
            group["maximize"],
        )


class Adam(Optimizer):
    """Steps by a moving average of the gradient, divided by the root of one of its square."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        fused: bool | None = None,
        decoupled_weight_decay: bool = False,
    ) -> None:
        super().__init__(params, _settings(locals()))

    def _update(self, parameter: Tensor, grad: Array, state: State, group: Group) -> None:
        step = state["step"] = state.get("step", 0) + 1
        beta1, beta2 = group["betas"]
        kernels.adam(
            parameter._array,
            self._buffer(state, "exp_avg", parameter),
            self._buffer(state, "exp_avg_sq", parameter),
            grad,
            step,
            float(group["lr"]),
            beta1,
            beta2,
            group["eps"],
            group["weight_decay"],
            group["decoupled_weight_decay"],
            group["maximize"],
            self._buffer(state, "max_exp_avg_sq", parameter) if group["amsgrad"] else None,
        )


class AdamW(Adam):
    """Adam whose weight decay shrinks the weights directly, instead of adding to the gradient."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        fused: bool | None = None,
    ) -> None:
        super().__init__(params, lr, betas, eps, weight_decay, amsgrad, maximize=maximize, decoupled_weight_decay=True)
