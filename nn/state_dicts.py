"""A Module's state as a flat dict. Every step of saving and loading can be overridden or hooked."""

import contextlib
import copy
import functools
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, Self

from tinygrad_oni.autograd.handles import RemovableHandle, add_hook
from tinygrad_oni.autograd.mode import no_grad
from tinygrad_oni.autograd.node import tick
from tinygrad_oni.tensor import Tensor

from .parameter import Parameter
from .registries import Registries

type Hooks = dict[int, Callable[..., Any]]

EXTRA_STATE = "_extra_state"
_CHECK_ONLY, _ASSIGN = "check_only", "assign_to_params_buffers"  # keys of a module's `local_metadata`


class IncompatibleKeys(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]

    def __repr__(self) -> str:
        if not any(self):
            return "<All keys matched successfully>"
        return f"IncompatibleKeys(missing_keys={self.missing_keys}, unexpected_keys={self.unexpected_keys})"


def _without_module(hook: Callable[..., Any], module: Any, *arguments: Any) -> Any:
    return hook(*arguments)


class Stateful(Registries):
    _version = 1  # a subclass that changes its keys raises this, and finds the saved one in `local_metadata`
    _state_dict_pre_hooks: Hooks
    _state_dict_hooks: Hooks
    _load_state_dict_pre_hooks: Hooks
    _load_state_dict_post_hooks: Hooks

    def __new__(cls, *arguments: Any, **options: Any) -> Self:
        self = super().__new__(cls)
        for kind in "state_dict_pre", "state_dict", "load_state_dict_pre", "load_state_dict_post":
            vars(self)[f"_{kind}_hooks"] = OrderedDict()
        return self

    def _overrides(self, name: str) -> bool:
        return getattr(getattr(self, name), "__func__", None) is not getattr(Stateful, name)

    def _stored_tensors(self) -> dict[str, Tensor]:
        buffers = {name: x for name, x in self._buffers.items() if name not in self._non_persistent_buffers_set}
        return {name: x for name, x in (self._parameters | buffers).items() if x is not None}

    def get_extra_state(self) -> Any:
        """Override this and `set_extra_state` to keep any other value in the state dict."""
        raise NotImplementedError(f"{type(self).__name__} has no extra state")

    def set_extra_state(self, state: Any) -> None:
        raise NotImplementedError(f"{type(self).__name__} has no extra state")

    # Saving

    def state_dict(self, destination: Any = None, prefix: str = "", keep_vars: bool = False) -> dict[str, Any]:
        """The parameters and persistent buffers by path. They share memory with the module."""
        if destination is None:
            destination = OrderedDict()
            destination._metadata = OrderedDict()
        metadata = {"version": self._version}
        getattr(destination, "_metadata", {})[prefix.removesuffix(".")] = metadata
        for hook in list(self._state_dict_pre_hooks.values()):
            hook(self, prefix, keep_vars)
        self._save_to_state_dict(destination, prefix, keep_vars)
        for name, child in self._modules.items():
            if child is not None:
                child.state_dict(destination=destination, prefix=f"{prefix}{name}.", keep_vars=keep_vars)
        for hook in list(self._state_dict_hooks.values()):
            replacement = hook(self, destination, prefix, metadata)
            if replacement is not None and replacement is not destination:
                if prefix:
                    raise RuntimeError("a sub-module's state dict hook must change the dict in place")
                destination = replacement
        return destination  # type: ignore[no-any-return]

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        """This module's own entries, without those of its children."""
        for name, tensor in self._stored_tensors().items():
            destination[prefix + name] = tensor if keep_vars else tensor.detach()
        if self._overrides("get_extra_state"):
            destination[prefix + EXTRA_STATE] = self.get_extra_state()

    # Loading

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> IncompatibleKeys:
        """Copy the values in or, with `assign`, take the tensors. If anything does not fit, nothing changes."""
        if not isinstance(state_dict, Mapping):
            raise TypeError(f"load_state_dict needs a dict, but got {type(state_dict).__name__}")
        if any(map(_loads_in_its_own_way, self.modules())):
            with _undone_on_error(self):
                return _load(self, state_dict, strict, {_ASSIGN: assign})
        _load(self, state_dict, strict, {_CHECK_ONLY: True})
        return _load(self, state_dict, strict, {_ASSIGN: assign})

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict[str, Any],
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        """Take this module's own entries, and add to the three lists what does not fit."""
        for hook in list(self._load_state_dict_pre_hooks.values()):
            hook(self, state_dict, prefix, local_metadata, strict, missing_keys, unexpected_keys, error_msgs)
        tensors = self._stored_tensors()
        names = [*tensors, *[EXTRA_STATE] * self._overrides("set_extra_state")]
        given = {key.removeprefix(prefix): value for key, value in state_dict.items() if key.startswith(prefix)}
        if strict:
            missing_keys += [prefix + name for name in names if name not in given]
            unexpected_keys += [
                prefix + name
                for name in given
                if name not in names and not ("." in name and self._modules.get(name.partition(".")[0]) is not None)
            ]
        for name in [name for name in names if name in given]:
            value = given[name]
            if name not in tensors:
                self.set_extra_state(value)
            elif not isinstance(value, Tensor):
                error_msgs.append(f"{prefix}{name} is {type(value).__name__}, not a Tensor")
            elif value.shape != (shape := tensors[name].shape):
                error_msgs.append(f"size mismatch for {prefix}{name}: got {value.shape}, but the module has {shape}")
            elif local_metadata.get(_ASSIGN):
                setattr(self, name, _in_place_of(tensors[name], value))
            elif not local_metadata.get(_CHECK_ONLY):
                no_grad()(tensors[name].copy_)(value)

    # Hooks

    def register_state_dict_pre_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """`hook(module, prefix, keep_vars)` runs before the module's entries are made."""
        return add_hook(self._state_dict_pre_hooks, hook)

    def register_state_dict_post_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """`hook(module, state_dict, prefix, local_metadata)` may change them in place."""
        return add_hook(self._state_dict_hooks, hook)

    _register_state_dict_hook = register_state_dict_post_hook

    def register_load_state_dict_pre_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """`hook(module, *arguments)` runs first in `_load_from_state_dict`, and gets its arguments."""
        return add_hook(self._load_state_dict_pre_hooks, hook)

    def _register_load_state_dict_pre_hook(self, hook: Any, with_module: bool = False) -> RemovableHandle:
        return self.register_load_state_dict_pre_hook(hook if with_module else functools.partial(_without_module, hook))

    def register_load_state_dict_post_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """`hook(module, incompatible_keys)` runs once its children are loaded too, and may edit those lists."""
        return add_hook(self._load_state_dict_post_hooks, hook)


def _in_place_of(old: Tensor, new: Tensor) -> Tensor:
    if not isinstance(old, Parameter):
        return new
    return new.requires_grad_(old.requires_grad) if isinstance(new, Parameter) else Parameter(new, old.requires_grad)


def _load(root: Stateful, state_dict: Mapping[str, Any], strict: bool, flags: dict[str, bool]) -> IncompatibleKeys:
    keys, faults, saved_metadata = IncompatibleKeys([], []), list[str](), getattr(state_dict, "_metadata", None) or {}

    def visit(module: Stateful, entries: dict[str, Any], prefix: str) -> None:
        metadata = {**saved_metadata.get(prefix.removesuffix("."), {}), **flags}
        module._load_from_state_dict(entries, prefix, metadata, True, *keys, faults)
        by_child = defaultdict[str, dict[str, Any]](dict)
        for key, value in entries.items():
            if key.startswith(prefix):
                by_child[key.removeprefix(prefix).partition(".")[0]][key] = value
        for name, child in list(module._modules.items()):
            if child is not None:
                visit(child, by_child[name.partition(".")[0]], f"{prefix}{name}.")
        for hook in list(module._load_state_dict_post_hooks.values()):
            if hook(module, keys) is not None:
                raise RuntimeError("a load_state_dict post hook must return None, and edit the lists in place")

    visit(root, dict(state_dict), "")
    mismatches = [f"{kind.replace('_', ' ')}: {', '.join(found)}" for kind, found in keys._asdict().items() if found]
    if faults := mismatches * strict + faults:
        raise RuntimeError("\n  ".join([f"cannot load this state dict into {type(root).__name__}:", *faults]))
    return keys


def _loads_in_its_own_way(module: Stateful) -> bool:
    """Then what will fit cannot be known beforehand."""
    hooked = bool(module._load_state_dict_pre_hooks or module._load_state_dict_post_hooks)
    return hooked or module._overrides("_load_from_state_dict") or module._overrides("set_extra_state")


@contextlib.contextmanager
def _undone_on_error(root: Stateful) -> Iterator[None]:
    holders = [x for m in root.modules() for x in (vars(m), m._parameters, m._buffers, m._modules, m._computed)]
    contents, began = [dict(holder) for holder in holders], tick()
    values = [(tensor, tensor.detach().clone()) for tensor in (*root.parameters(), *root.buffers())]
    extras = [
        (module, copy.deepcopy(module.get_extra_state()))
        for module in root.modules()
        if module._overrides("get_extra_state") and module._overrides("set_extra_state")
    ]
    try:
        yield
    except BaseException:
        for holder, content in zip(holders, contents):
            holder.clear()
            holder.update(content)
        for tensor, value in values:
            if tensor.shape != value.shape:
                tensor.data = value
            elif tensor._own_storage().written > began:
                tensor.detach().copy_(value)
        for module, extra in extras:
            module.set_extra_state(extra)
        raise
