"""What the built-in optimizers share: checked settings and state, and a step that applies a rule to each parameter."""

from collections.abc import Callable
from typing import Any, ClassVar

from tinygrad_oni import Tensor, enable_grad, zeros_like
from tinygrad_oni.autograd.node import tick
from tinygrad_oni.backend.types import Array

from .optimizer import Group, Optimizer

type State = dict[str, Any]
type Update = Callable[[Tensor, Array, State], None]  # changes a parameter and its state, given its gradient

_NOT_NEGATIVE = "lr", "eps", "momentum", "weight_decay", "lr_decay", "initial_accumulator_value", "betas", "alpha"
_NO_SETTINGS = "self", "params", "__class__", "foreach", "fused", "capturable", "differentiable"


def settings(arguments: dict[str, Any]) -> Group:
    """From a constructor's `locals()`. Every step is fused and runs on the CPU, whatever the switches say."""
    _refuse_differentiable(arguments)
    return {name: value for name, value in arguments.items() if name not in _NO_SETTINGS}


def _refuse_differentiable(group: Group) -> None:
    if group.get("differentiable"):
        raise ValueError("a step cannot be differentiable: write the update with tensor ops instead")


class BuiltInOptimizer(Optimizer):
    """A subclass writes `_rule`, which reads a group's settings."""

    _buffers: ClassVar[tuple[str, ...]]  # the keys of its state that hold one value for each of the parameter's

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update each parameter that has a gradient. A closure that computes the gradients is called first."""
        loss = None if closure is None else enable_grad()(closure)()
        for group in self.param_groups:
            update, now = self._rule(group), tick()
            for parameter in group["params"]:
                if parameter._grad is not None:
                    (parameter._storage or parameter._own_storage()).written = now
                    update(parameter, parameter._grad._array, self.state[parameter])
        return loss

    def _rule(self, group: Group) -> Update:
        raise NotImplementedError

    @staticmethod
    def _buffer(state: State, name: str, parameter: Tensor) -> Array:
        """A state array, which starts as zeros."""
        if state.get(name) is None:
            state[name] = zeros_like(parameter)
        array: Array = state[name]._array
        return array

    @staticmethod
    def _count_step(state: State) -> int:
        state["step"] = state.get("step", 0)
        state["step"] += 1  # in place, if the user has put a tensor there
        return int(state["step"])

    def _check_group(self, group: Group) -> None:
        _refuse_differentiable(group)
        for name in _NOT_NEGATIVE:
            setting = group.get(name, ()) if name in self.defaults else ()
            for value in setting if isinstance(setting, tuple | list) else [setting]:
                if not value >= 0 or (name == "betas" and value >= 1):
                    raise ValueError(f"invalid {name}: {setting}")

    def __setstate__(self, state: dict[str, Any]) -> None:
        for group in state["param_groups"]:
            try:
                self._rule(group)
            except KeyError as missing:
                raise ValueError(f"the state dict is not from {type(self).__name__}: it lacks {missing}") from None
            for parameter in group["params"]:
                self._check_state(state["state"].get(parameter, {}), parameter)
        super().__setstate__(state)

    def _check_state(self, state: State, parameter: Tensor) -> None:
        for name in self._buffers:
            if state.get(name) is not None and state[name].shape != parameter.shape:
                raise ValueError(
                    f"the saved {name} has shape {state[name].shape}, but its parameter has shape {parameter.shape}"
                )
        if "step" in state:
            state["step"] = int(state["step"])  # PyTorch saves it as a tensor
