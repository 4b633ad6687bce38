"""What all optimizers share: parameter groups, state, and saving both."""

import copy
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from tinygrad_oni import Tensor, enable_grad, zeros_like
from tinygrad_oni.autograd.api import clear_gradients
from tinygrad_oni.autograd.node import tick
from tinygrad_oni.backend.types import Array

type Group = dict[str, Any]
type State = dict[str, Any]
type Update = Callable[[Tensor, Array, State], None]  # changes a parameter and its state, given its gradient
type Params = Iterable[Tensor] | Iterable[Group]

_FRACTIONS = "betas", "alpha"
_NOT_NEGATIVE = "lr", "eps", "momentum", "weight_decay", "lr_decay", "initial_accumulator_value", *_FRACTIONS


class Optimizer:
    """Subclasses either override `step`, as in PyTorch, or write `_rule`, which reads a group's settings."""

    def __init__(self, params: Params, defaults: Group) -> None:
        if isinstance(params, Tensor):
            raise TypeError("an optimizer takes an iterable of tensors or of dicts, not one tensor")
        self.defaults = defaults
        self.state: defaultdict[Tensor, dict[str, Any]] = defaultdict(dict)
        self.param_groups: list[Group] = []
        groups: list[Any] = list(params)
        if not groups:
            raise ValueError("the optimizer got an empty parameter list")
        for group in groups if isinstance(groups[0], dict) else [{"params": groups}]:
            self.add_param_group(group)

    def add_param_group(self, param_group: Group) -> None:
        given = param_group["params"]
        if isinstance(given, set):
            raise TypeError("parameters must come in a fixed order, which a set does not have")
        params = [given] if isinstance(given, Tensor) else list(given)
        for parameter in params:
            if not isinstance(parameter, Tensor):
                raise TypeError(f"an optimizer can only optimize tensors, but got {type(parameter).__name__}")
            if not parameter.is_leaf:
                raise ValueError("cannot optimize a tensor that is not a leaf")
        params = list(dict.fromkeys(params))  # a tied weight is stepped once
        if not set(params).isdisjoint(self._parameters()):
            raise ValueError("some parameters appear in more than one parameter group")
        group = self.defaults | param_group | {"params": params}
        self._check_settings(group)
        self.param_groups.append(group)

    def _check_settings(self, group: Group) -> None:
        for name in _NOT_NEGATIVE:
            setting = group.get(name, ())
            for value in setting if isinstance(setting, tuple | list) else [setting]:
                if not value >= 0 or (name == "betas" and value >= 1):
                    raise ValueError(f"invalid {name}: {setting}")

    def _parameters(self) -> list[Tensor]:
        return [parameter for group in self.param_groups for parameter in group["params"]]

    def zero_grad(self, set_to_none: bool = True) -> None:
        for group in self.param_groups:
            clear_gradients(group["params"], set_to_none)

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
        raise NotImplementedError(f"{type(self).__name__} must define step")

    @staticmethod
    def _buffer(state: dict[str, Any], name: str, parameter: Tensor) -> Array:
        """A state array, which starts as zeros."""
        if state.get(name) is None:
            state[name] = zeros_like(parameter)
        array: Array = state[name]._array
        return array

    def state_dict(self) -> dict[str, Any]:
        """The state and the groups, with parameters replaced by their numbers."""
        numbers = {parameter: number for number, parameter in enumerate(self._parameters())}
        return {
            "state": {numbers[key]: dict(state) for key, state in self.state.items() if state and key in numbers},
            "param_groups": [group | {"params": [numbers[p] for p in group["params"]]} for group in self.param_groups],
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Copy a saved state in. If it does not fit, nothing is changed."""
        saved = copy.deepcopy(state_dict)
        sizes = [[len(group["params"]) for group in groups] for groups in (saved["param_groups"], self.param_groups)]
        if sizes[0] != sizes[1]:
            raise ValueError(
                f"the state dict has parameter groups of sizes {sizes[0]}, but this optimizer has {sizes[1]}"
            )
        if missing := {name for group in saved["param_groups"] for name in self.defaults.keys() - group.keys()}:
            raise ValueError(f"the state dict is not from {type(self).__name__}: it lacks {', '.join(sorted(missing))}")
        parameters = dict(
            zip([number for group in saved["param_groups"] for number in group["params"]], self._parameters())
        )
        state = {parameters[number]: _fitted(values, parameters[number]) for number, values in saved["state"].items()}
        self.state = defaultdict(dict, state)
        self.param_groups = [
            new | {"params": old["params"]} for new, old in zip(saved["param_groups"], self.param_groups)
        ]

    def __repr__(self) -> str:
        lines = [f"{type(self).__name__} ("]
        for number, group in enumerate(self.param_groups):
            lines += [
                f"Parameter Group {number}",
                *[f"    {name}: {group[name]}" for name in sorted(group) if name != "params"],
            ]
        return "\n".join([*lines, ")"])


def _fitted(state: dict[str, Any], parameter: Tensor) -> dict[str, Any]:
    for name, value in state.items():
        if name == "step":
            state[name] = int(value)  # PyTorch saves it as a tensor
        elif isinstance(value, Tensor) and value.dtype.is_floating_point:
            if value.ndim and value.shape != parameter.shape:
                raise ValueError(
                    f"the saved {name} has shape {value.shape}, but its parameter has shape {parameter.shape}"
                )
            state[name] = value.to(parameter.dtype)
    return state
