"""Muon (Jordan et al., 2024): momentum whose update is orthogonalized."""

import math
from collections.abc import Callable

from tinygrad_oni import Tensor, no_grad
from tinygrad_oni.backend.types import Array
from tinygrad_oni.ops.arguments import expect_choice
from tinygrad_oni.ops.newton import quintic_step
from tinygrad_oni.tensor import wrap

from .built_in import BuiltInOptimizer, State, Update, settings
from .optimizer import Group, Params

# The factor on the rate, for a matrix's rows and columns.
_ADJUSTMENTS: dict[str, Callable[[int, int], float]] = {
    "original": lambda rows, columns: math.sqrt(max(1, rows / columns)),
    "match_rms_adamw": lambda rows, columns: 0.2 * math.sqrt(max(rows, columns)),
    "spectral_unclamped": lambda rows, columns: math.sqrt(rows / columns),
}


class Muon(BuiltInOptimizer):
    """For matrices only. The iteration runs in the parameter's dtype, where PyTorch's takes bfloat16."""

    _buffers = ("momentum_buffer",)

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        weight_decay: float = 0.1,
        momentum: float = 0.95,
        nesterov: bool = True,
        ns_coefficients: tuple[float, float, float] = (3.4445, -4.775, 2.0315),
        eps: float = 1e-7,
        ns_steps: int = 5,
        adjust_lr_fn: str | None = None,
    ) -> None:
        super().__init__(params, settings(locals()))

    def _check_group(self, group: Group) -> None:
        super()._check_group(group)
        expect_choice("adjust_lr_fn", group["adjust_lr_fn"], None, *_ADJUSTMENTS)
        if len(group["ns_coefficients"]) != 3 or not 0 <= group["ns_steps"] < 100:
            raise ValueError("Muon needs three ns_coefficients, and fewer than 100 ns_steps")
        if shapes := [parameter.shape for parameter in group["params"] if parameter.ndim != 2]:
            raise ValueError(f"Muon is for matrices, but got shape {shapes[0]}: give that to another optimizer")

    def _rule(self, group: Group) -> Update:
        lr, momentum, adjustment = (
            float(group["lr"]),
            group["momentum"],
            _ADJUSTMENTS[group["adjust_lr_fn"] or "original"],
        )

        @no_grad()
        def update(parameter: Tensor, gradient: Array, state: State) -> None:
            self._buffer(state, "momentum_buffer", parameter)
            grad, (rows, columns) = wrap(gradient), parameter.shape
            average = state["momentum_buffer"].lerp_(grad, 1 - momentum)
            x = grad.lerp(average, momentum) if group["nesterov"] else average
            x = (x.mT if rows > columns else x) / x.norm().clamp(min=group["eps"])
            for _ in range(group["ns_steps"]):
                x = quintic_step(x, *group["ns_coefficients"])
            step = x.mT if rows > columns else x
            parameter.mul_(1 - lr * group["weight_decay"]).add_(step, alpha=-lr * adjustment(rows, columns))

        return update
