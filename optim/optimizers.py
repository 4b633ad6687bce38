"""The update rules as PyTorch's classes."""

from tinygrad_oni import Tensor, full_like
from tinygrad_oni.backend.types import Array

from . import kernels
from .built_in import BuiltInOptimizer, State, Update, settings
from .optimizer import Group, Params


class SGD(BuiltInOptimizer):
    """Stochastic gradient descent, optionally with momentum or Nesterov's momentum."""

    _buffers = ("momentum_buffer",)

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
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        super().__init__(params, settings(locals()))

    def _check_group(self, group: Group) -> None:
        super()._check_group(group)
        if group["nesterov"] and (not group["momentum"] or group["dampening"]):
            raise ValueError("Nesterov momentum needs a momentum and no dampening")

    def _rule(self, group: Group) -> Update:
        lr, momentum, decay, maximize = float(group["lr"]), group["momentum"], group["weight_decay"], group["maximize"]
        if not momentum:
            return lambda parameter, grad, _: kernels.sgd(parameter._array, grad, lr, decay, maximize)
        by_velocity, by_grad = (-lr * momentum, -lr) if group["nesterov"] else (-lr, 0.0)

        def update(parameter: Tensor, grad: Array, state: State) -> None:
            push = 1.0 if state.get("momentum_buffer") is None else 1 - group["dampening"]
            velocity = self._buffer(state, "momentum_buffer", parameter)
            kernels.momentum(parameter._array, velocity, grad, momentum, push, by_velocity, by_grad, decay, maximize)

        return update


class RMSprop(BuiltInOptimizer):
    """Divides each gradient by the root of a moving average of its square."""

    _buffers = "square_avg", "grad_avg", "momentum_buffer"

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
        capturable: bool = False,
        maximize: bool = False,
        foreach: bool | None = None,
        differentiable: bool = False,
    ) -> None:
        super().__init__(params, settings(locals()))

    def _rule(self, group: Group) -> Update:
        numbers = (
            group["lr"],
            group["alpha"],
            1 - group["alpha"],
            group["eps"],
            group["weight_decay"],
            group["maximize"],
        )

        def update(parameter: Tensor, grad: Array, state: State) -> None:
            self._count_step(state)
            square = self._buffer(state, "square_avg", parameter)
            mean = self._buffer(state, "grad_avg", parameter) if group["centered"] else None
            velocity = self._buffer(state, "momentum_buffer", parameter) if group["momentum"] else None
            kernels.rmsprop(parameter._array, square, grad, *numbers, mean, velocity, group["momentum"])

        return update


class Adagrad(BuiltInOptimizer):
    """Divides each gradient by the root of the sum of its squares so far."""

    _buffers = ("sum",)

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
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        super().__init__(params, settings(locals()))

    def _rule(self, group: Group) -> Update:
        numbers = group["eps"], group["weight_decay"], group["maximize"]
        rate, slowing = float(group["lr"]), group["lr_decay"]

        def update(parameter: Tensor, grad: Array, state: State) -> None:
            if "sum" not in state:
                state["sum"] = full_like(parameter, group["initial_accumulator_value"])
            lr = rate / (1 + (self._count_step(state) - 1) * slowing)
            kernels.rmsprop(parameter._array, state["sum"]._array, grad, lr, 1.0, 1.0, *numbers)

        return update


class Adam(BuiltInOptimizer):
    """Steps by a moving average of the gradient, divided by the root of one of its square."""

    _buffers = "exp_avg", "exp_avg_sq", "max_exp_avg_sq"

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        capturable: bool = False,
        maximize: bool = False,
        foreach: bool | None = None,
        differentiable: bool = False,
        fused: bool | None = None,
        decoupled_weight_decay: bool = False,
    ) -> None:
        super().__init__(params, settings(locals()))

    def _rule(self, group: Group) -> Update:
        (beta1, beta2), decay = group["betas"], (group["weight_decay"], group["decoupled_weight_decay"])
        adam = kernels.adam(float(group["lr"]), float(beta1), float(beta2), group["eps"], *decay, group["maximize"])
        names = Adam._buffers[: 3 if group["amsgrad"] else 2]

        def update(parameter: Tensor, grad: Array, state: State) -> None:
            step, arrays = self._count_step(state), [parameter._array]
            for name in names:
                arrays.append(state[name]._array if name in state else self._buffer(state, name, parameter))
            adam(tuple(arrays), grad, step)

        return update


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
        capturable: bool = False,
        maximize: bool = False,
        foreach: bool | None = None,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        super().__init__(
            params,
            lr,
            betas,
            eps,
            weight_decay,
            amsgrad,
            maximize=maximize,
            differentiable=differentiable,
            decoupled_weight_decay=True,
        )
