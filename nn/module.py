"""Module: a function together with its parameters, buffers and sub-modules."""

import textwrap
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, Self

from tinygrad_oni import dtypes
from tinygrad_oni.autograd.api import RemovableHandle, clear_gradients
from tinygrad_oni.autograd.mode import no_grad, state
from tinygrad_oni.ops.casting import parse_to
from tinygrad_oni.tensor import Tensor

from .hooks import Hooks
from .parameter import Parameter


class IncompatibleKeys(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]


def _join(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


class Module:
    """Subclass it, assign Parameters and Modules as attributes, and write `forward`.

    The attributes themselves are the registry, so reading one costs nothing extra.
    """

    training = True
    _hooks: Hooks | None = None
    _buffer_persistence: Mapping[str, bool] = {}
    _printed: tuple[str, ...] = ()  # the attributes that `repr` shows

    def _missing_forward(self, *arguments: Any, **options: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} has no forward method")

    forward: Callable[..., Any] = _missing_forward

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        outer = state.scope
        state.scope = outer, id(self)
        try:
            if self._hooks is None:
                return self.forward(*arguments, **options)
            return self._hooks.call(self, arguments, options)
        finally:
            state.scope = outer

    def __setattr__(self, name: str, value: Any) -> None:
        old = vars(self).get(name)
        for kind in (Parameter, Module):
            if isinstance(old, kind) and not (value is None or isinstance(value, kind)):
                raise TypeError(f"cannot assign {type(value).__name__} to {name!r}, which holds a {kind.__name__}")
        super().__setattr__(name, value)

    # Registration

    def _register(self, name: str, value: Any, kind: type[Any]) -> None:
        if not name or "." in name or hasattr(type(self), name):
            raise KeyError(f"{name!r} cannot name a {kind.__name__}: it is empty, has a dot, or is a method's name")
        if not (value is None or isinstance(value, kind)):
            raise TypeError(f"{name!r} must be a {kind.__name__} or None, not {type(value).__name__}")
        setattr(self, name, value)

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        self._register(name, param, Parameter)

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Keep a tensor that is not trained, and if `persistent` include it in the state dict."""
        self._register(name, tensor, Tensor)
        self._buffer_persistence = {**self._buffer_persistence, name: persistent}

    def add_module(self, name: str, module: Module | None) -> None:
        self._register(name, module, Module)

    register_module = add_module

    @property
    def _parameters(self) -> dict[str, Parameter]:
        return {name: value for name, value in vars(self).items() if isinstance(value, Parameter)}

    @property
    def _buffers(self) -> dict[str, Tensor]:
        found = {name: vars(self).get(name) for name in self._buffer_persistence}
        return {name: value for name, value in found.items() if value is not None and not isinstance(value, Parameter)}

    @property
    def _modules(self) -> dict[str, Module]:
        return {name: value for name, value in vars(self).items() if isinstance(value, Module)}

    # Traversal

    def named_modules(self, prefix: str = "", remove_duplicate: bool = True) -> Iterator[tuple[str, Module]]:
        seen, stack = set(), [(prefix, self)]
        while stack:
            path, module = stack.pop()
            if not (remove_duplicate and id(module) in seen):
                seen.add(id(module))
                yield path, module
                stack += [(_join(path, name), child) for name, child in reversed(module._modules.items())]

    def _named(self, registry: str, prefix: str, recurse: bool, remove_duplicate: bool) -> Iterator[tuple[str, Any]]:
        seen = set()
        for path, module in self.named_modules(prefix, remove_duplicate) if recurse else [(prefix, self)]:
            for name, member in getattr(module, registry).items():
                if not (remove_duplicate and id(member) in seen):
                    seen.add(id(member))
                    yield _join(path, name), member

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        return self._named("_parameters", prefix, recurse, remove_duplicate)

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        return self._named("_buffers", prefix, recurse, remove_duplicate)

    def named_children(self) -> Iterator[tuple[str, Module]]:
        return self._named("_modules", "", False, True)

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        return (parameter for _, parameter in self.named_parameters(recurse=recurse))

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    def children(self) -> Iterator[Module]:
        return (child for _, child in self.named_children())

    def modules(self) -> Iterator[Module]:
        return (module for _, module in self.named_modules())

    def get_submodule(self, target: str) -> Module:
        module = self
        for name in target.split(".") if target else []:
            if name not in module._modules:
                raise AttributeError(f"{type(module).__name__} has no sub-module {name!r}")
            module = module._modules[name]
        return module

    def get_parameter(self, target: str) -> Parameter:
        path, _, name = target.rpartition(".")
        parameters = self.get_submodule(path)._parameters
        if name not in parameters:
            raise AttributeError(f"{type(self).__name__} has no parameter {target!r}")
        return parameters[name]

    def apply(self, fn: Callable[[Module], object]) -> Self:
        """Call `fn` on every sub-module, children first, and then on this one."""
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    # Modes and conversion

    def train(self, mode: bool = True) -> Self:
        if not isinstance(mode, bool):
            raise ValueError(f"the training mode must be True or False, not {mode!r}")
        self.training = mode
        for child in self.children():
            child.train(mode)
        return self

    def eval(self) -> Self:
        return self.train(False)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        for parameter in self.parameters():
            parameter.requires_grad = requires_grad
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        clear_gradients(self.parameters(), set_to_none)

    def to(self, *targets: Any, non_blocking: bool = False, **named: Any) -> Self:
        """Convert the float parameters and buffers in place, so that optimizers keep hold of them."""
        dtype = parse_to(*targets, **named)
        if dtype is not None:
            if dtypes.to_numpy(dtype).kind != "f":
                raise TypeError(f"a module can only be converted to a float dtype, not {dtype}")
            for tensor in (*self.parameters(), *self.buffers()):
                if tensor.dtype.is_floating_point:
                    grad = tensor.grad
                    tensor.data = tensor.detach().to(dtype)
                    tensor.grad = None if grad is None else grad.to(dtype)
        return self

    def cpu(self) -> Self:
        return self

    def float(self) -> Self:
        return self.to(dtypes.float32)

    def double(self) -> Self:
        return self.to(dtypes.float64)

    # State

    def state_dict(self, *, prefix: str = "", keep_vars: bool = False) -> dict[str, Tensor]:
        """The parameters and persistent buffers by path. They share memory with the module."""
        tensors = {}
        for path, module in self.named_modules(remove_duplicate=False):
            kept = {name: buffer for name, buffer in module._buffers.items() if module._buffer_persistence[name]}
            for name, tensor in (module._parameters | kept).items():
                tensors[prefix + _join(path, name)] = tensor if keep_vars else tensor.detach()
        return tensors

    def load_state_dict(self, state_dict: Mapping[str, Tensor], strict: bool = True) -> IncompatibleKeys:
        """Copy the values in. If anything does not fit, nothing is changed."""
        own = self.state_dict(keep_vars=True)
        keys = IncompatibleKeys(
            [key for key in own if key not in state_dict], [key for key in state_dict if key not in own]
        )
        faults = [
            f"{kind.replace('_', ' ')}: {', '.join(found)}"
            for kind, found in keys._asdict().items()
            if strict and found
        ]
        shared = [key for key in own if key in state_dict]
        for key in shared:
            value = state_dict[key]
            if not isinstance(value, Tensor):
                faults.append(f"{key} is {type(value).__name__}, not a Tensor")
            elif value.shape != own[key].shape:
                faults.append(f"size mismatch for {key}: got {value.shape}, but the module has {own[key].shape}")
        if faults:
            raise RuntimeError("\n  ".join([f"cannot load this state dict into {type(self).__name__}:", *faults]))
        with no_grad():
            for key in shared:
                own[key].copy_(state_dict[key])
        return keys

    # Hooks

    def _add_hook(self, kind: str, hook: Callable[..., Any]) -> RemovableHandle:
        self._hooks = self._hooks or Hooks()
        return RemovableHandle(getattr(self._hooks, kind), hook)

    def register_forward_pre_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """`hook(module, args)` runs before `forward`, and may return other arguments."""
        return self._add_hook("before", hook)

    def register_forward_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """`hook(module, args, output)` runs after `forward`, and may return another output."""
        return self._add_hook("after", hook)

    def register_full_backward_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """`hook(module, grad_input, grad_output)` runs in backward, and may return another grad_input."""
        return self._add_hook("backward", hook)

    # Printing

    def extra_repr(self) -> str:
        values = {name: getattr(self, name) for name in self._printed}
        return ", ".join(f"{name}={_shown(name, value)}" for name, value in values.items())

    def __repr__(self) -> str:
        lines = self.extra_repr().splitlines()
        children = [f"({name}): {child!r}" for name, child in self._modules.items()]
        if not children and len(lines) <= 1:
            return f"{type(self).__name__}({''.join(lines)})"
        return "\n".join([f"{type(self).__name__}(", *[textwrap.indent(line, "  ") for line in lines + children], ")"])


def _shown(name: str, value: Any) -> str:
    """An optional parameter is shown as the flag that asked for it."""
    return repr(value is not None if name == "bias" and not isinstance(value, bool) else value)
