"""The protocol that all optimizers share. What the groups and the state hold is up to the subclass and the user."""

import copy
import functools
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any, Self

from tinygrad_oni import Tensor
from tinygrad_oni.autograd.api import clear_gradients
from tinygrad_oni.autograd.handles import RemovableHandle, add_hook
from tinygrad_oni.overrides import rebuilt

type Group = dict[str, Any]
type Params = Iterable[Tensor | tuple[str, Tensor] | Group]
type Hook = Callable[..., Any]


def _with_hooks(step: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(step)
    def hooked(self: Optimizer, *arguments: Any, **options: Any) -> Any:
        if not self._hooks or type(self).step is not hooked:  # the hooks run once, around a subclass's step
            return step(self, *arguments, **options)
        arguments = self, *arguments
        for hook in self._hooks_for("step_pre"):
            arguments, options = hook(self, arguments, options) or (arguments, options)
        result = step(*arguments, **options)
        for hook in self._hooks_for("step_post"):
            hook(self, arguments, options)
        return result

    return hooked


class Optimizer:
    """Subclass it with a `step` that reads `param_groups`, and keeps what it likes in `state`."""

    _hooks: dict[str, dict[int, Hook]]

    def __new__(cls, *arguments: Any, **options: Any) -> Self:
        self = super().__new__(cls)
        self._hooks = {}  # here, since optimizers that wrap another often skip __init__
        return self

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if not any(cls.step is vars(base).get("step") for base in cls.__mro__[1:] if issubclass(base, Optimizer)):
            cls.step = _with_hooks(cls.step)  # type: ignore[method-assign]

    def __init__(self, params: Params, defaults: Group) -> None:
        if isinstance(params, Tensor | set):
            raise TypeError(f"an optimizer takes a sequence of tensors or of dicts, not a {type(params).__name__}")
        self.defaults = defaults
        self.state: defaultdict[Any, Any] = defaultdict(dict)
        self.param_groups: list[Group] = []
        groups: list[Any] = list(params)
        if not groups:
            raise ValueError("the optimizer got an empty parameter list")
        for group in groups if isinstance(groups[0], dict) else [{"params": groups}]:
            self.add_param_group(group)

    def add_param_group(self, param_group: Group) -> None:
        """The dict itself becomes the group, with the defaults filled in."""
        if not isinstance(param_group, dict):
            raise TypeError(f"a parameter group must be a dict, not {type(param_group).__name__}")
        given = param_group["params"]
        if isinstance(given, set):
            raise TypeError("parameters must come in a fixed order, which a set does not have")
        names: dict[Tensor, str | None] = {}  # a tied weight is stepped once
        for item in [given] if isinstance(given, Tensor) else given:
            name, parameter = item if isinstance(item, tuple) else (None, item)
            if not isinstance(parameter, Tensor):
                raise TypeError(f"an optimizer can only optimize tensors, but got {type(parameter).__name__}")
            if not parameter.is_leaf:
                raise ValueError("cannot optimize a tensor that is not a leaf")
            names.setdefault(parameter, name)
        if not names.keys().isdisjoint(_parameters(self.param_groups)):
            raise ValueError("some parameters appear in more than one parameter group")
        group = param_group | {name: value for name, value in self.defaults.items() if name not in param_group}
        self._check_group(group := group | {"params": list(names)})
        param_group.update(group)
        if any(names.values()):
            param_group["param_names"] = list(names.values())
        self.param_groups.append(param_group)

    def _check_group(self, group: Group) -> None:
        """Raise if its settings are invalid."""

    def zero_grad(self, set_to_none: bool = True) -> None:
        for group in self.param_groups:
            clear_gradients(group["params"], set_to_none)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define step")

    # Saving and loading

    def state_dict(self) -> dict[str, Any]:
        """The state and the groups, with parameters replaced by their numbers."""
        for hook in self._hooks_for("state_dict_pre"):
            hook(self)
        numbers = {parameter: number for number, parameter in enumerate(_parameters(self.param_groups))}
        state = {
            numbers.get(key, key): dict(value) if type(value) is dict else value
            for key, value in self.state.items()
            if not isinstance(key, Tensor) or (key in numbers and (type(value) is not dict or value))
        }
        groups = [group | {"params": [numbers[p] for p in group["params"]]} for group in self.param_groups]
        saved = {"state": state, "param_groups": groups}
        for hook in self._hooks_for("state_dict_post"):
            saved = hook(self, saved) or saved
        return saved

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Copy a saved state in. If it does not fit, nothing is changed."""
        saved = dict(state_dict)
        for hook in self._hooks_for("load_state_dict_pre"):
            saved = hook(self, saved) or saved
        groups = copy.deepcopy(saved["param_groups"])
        sizes = [[len(group["params"]) for group in side] for side in (groups, self.param_groups)]
        if sizes[0] != sizes[1]:
            raise ValueError(
                f"the state dict has parameter groups of sizes {sizes[0]}, but this optimizer has {sizes[1]}"
            )
        owners = dict(zip(_parameters(groups), _parameters(self.param_groups)))
        state = {owners.get(key, key): _copied(value, owners.get(key)) for key, value in saved["state"].items()}
        for new, old in zip(groups, self.param_groups):
            new["params"] = old["params"]
            if "param_names" in old:
                new.setdefault("param_names", old["param_names"])
        self.__setstate__({"state": defaultdict(dict, state), "param_groups": groups})
        for hook in self._hooks_for("load_state_dict_post"):
            hook(self)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("_hooks", "step")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Loading and unpickling both end here, so a subclass can fill in what an older state lacks."""
        vars(self).update(state)

    # Hooks

    def _hooks_for(self, event: str) -> list[Hook]:
        return list(self._hooks.get(event, {}).values())

    def _add_hook(self, event: str, hook: Hook, prepend: bool = False) -> RemovableHandle:
        return add_hook(self._hooks.setdefault(event, {}), hook, prepend)

    def register_step_pre_hook(self, hook: Hook) -> RemovableHandle:
        """`hook(optimizer, args, kwargs)` may return other `(args, kwargs)`."""
        return self._add_hook("step_pre", hook)

    def register_step_post_hook(self, hook: Hook) -> RemovableHandle:
        """`hook(optimizer, args, kwargs)`."""
        return self._add_hook("step_post", hook)

    def register_state_dict_pre_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """`hook(optimizer)`."""
        return self._add_hook("state_dict_pre", hook, prepend)

    def register_state_dict_post_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """`hook(optimizer, state_dict)` may return another."""
        return self._add_hook("state_dict_post", hook, prepend)

    def register_load_state_dict_pre_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """`hook(optimizer, state_dict)` may return another."""
        return self._add_hook("load_state_dict_pre", hook, prepend)

    def register_load_state_dict_post_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """`hook(optimizer)`."""
        return self._add_hook("load_state_dict_post", hook, prepend)

    def __repr__(self) -> str:
        lines = [f"{type(self).__name__} ("]
        for number, group in enumerate(self.param_groups):
            lines += [
                f"Parameter Group {number}",
                *[f"    {name}: {group[name]}" for name in sorted(group) if name != "params"],
            ]
        return "\n".join([*lines, ")"])


def _parameters(groups: list[Group]) -> list[Any]:
    return [parameter for group in groups for parameter in group["params"]]


def _copied(value: Any, owner: Tensor | None) -> Any:
    """A copy of some state, in which floats but for a step count have the dtype of the parameter that it is for."""
    if isinstance(value, Tensor):
        follows = owner is not None and owner.is_floating_point() and value.is_floating_point()
        return value.detach().to(owner.dtype if owner is not None and follows else value.dtype, copy=True)
    if type(value) is dict:
        return {key: _copied(item, None if key == "step" else owner) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return rebuilt(value, [_copied(item, owner) for item in value])
    return copy.deepcopy(value)
