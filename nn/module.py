"""Module: a function together with its parameters, buffers and sub-modules."""

import textwrap
from collections import OrderedDict
from collections.abc import Callable
from typing import Any, Self

from tinygrad_oni import dtypes, zeros_like
from tinygrad_oni.autograd.api import clear_gradients
from tinygrad_oni.autograd.handles import RemovableHandle, add_hook
from tinygrad_oni.autograd.mode import no_grad, state
from tinygrad_oni.backend.types import FLOATS
from tinygrad_oni.devices import DeviceLike
from tinygrad_oni.ops.casting import parse_to
from tinygrad_oni.tensor import Tensor

from .hooks import HookOptions, call_with_hooks
from .state_dicts import Hooks, Stateful


class Module(Stateful):
    """Subclass it, assign Parameters and Modules as attributes, and write `forward`."""

    training = True
    call_super_init = False  # whether `__init__` goes on to the classes that follow Module
    _printed: tuple[str, ...] = ()  # the attributes that `repr` shows
    _forward_pre_hooks: Hooks
    _forward_hooks: Hooks
    _backward_pre_hooks: Hooks
    _backward_hooks: Hooks
    _hook_options: dict[int, HookOptions]

    def __new__(cls, *arguments: Any, **options: Any) -> Self:
        self = super().__new__(cls)
        for kind in "forward_pre", "forward", "backward_pre", "backward":
            vars(self)[f"_{kind}_hooks"] = OrderedDict()
        vars(self)["_hook_options"] = {}
        return self

    def __init__(self, *arguments: Any, **options: Any) -> None:
        if self.call_super_init:
            super().__init__(*arguments, **options)
        elif arguments or options:
            raise TypeError(f"{type(self).__name__} passed arguments to Module.__init__, which takes none")

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        vars(self).update(attributes)

    # Calling

    def _missing_forward(self, *arguments: Any, **options: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} has no forward method")

    forward: Callable[..., Any] = _missing_forward

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        own, outer = self.__dict__, state.scope  # a class with __getattr__ reads its attributes slowly
        state.scope = outer, id(self)
        try:
            if (
                own["_forward_pre_hooks"]
                or own["_forward_hooks"]
                or own["_backward_pre_hooks"]
                or own["_backward_hooks"]
            ):
                return call_with_hooks(self, arguments, options)
            return self.forward(*arguments, **options)
        finally:
            state.scope = outer

    _call_impl = __call__

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls._call_impl is not Module._call_impl and cls.__call__ is Module.__call__:
            cls.__call__ = lambda self, *arguments, **options: self._call_impl(*arguments, **options)  # type: ignore[method-assign]

    def register_forward_pre_hook(
        self, hook: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False
    ) -> RemovableHandle:
        """`hook(module, args)` may return other arguments. `with_kwargs`, it takes and returns those as well."""
        handle = add_hook(self._forward_pre_hooks, hook, prepend, self._hook_options)
        self._hook_options[handle.id] = HookOptions(with_kwargs)
        return handle

    def register_forward_hook(
        self, hook: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False, always_call: bool = False
    ) -> RemovableHandle:
        """`hook(module, args, [kwargs,] output)` may return another output. With `always_call`, even after an error."""
        handle = add_hook(self._forward_hooks, hook, prepend, self._hook_options)
        self._hook_options[handle.id] = HookOptions(with_kwargs, always_call)
        return handle

    def register_full_backward_pre_hook(self, hook: Callable[..., Any], prepend: bool = False) -> RemovableHandle:
        """`hook(module, grad_output)` runs when backward reaches the module, and may return another grad_output."""
        return add_hook(self._backward_pre_hooks, hook, prepend)

    def register_full_backward_hook(self, hook: Callable[..., Any], prepend: bool = False) -> RemovableHandle:
        """`hook(module, grad_input, grad_output)` runs when backward leaves it, and may return another grad_input."""
        return add_hook(self._backward_hooks, hook, prepend)

    # Modes

    def apply(self, fn: Callable[[Module], object]) -> Self:
        """Call `fn` on every sub-module, children first, and then on this one."""
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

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
            parameter.requires_grad_(requires_grad)
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        clear_gradients(self.parameters(), set_to_none)

    # Conversion

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Every conversion comes here. Parameters keep their identity, so that optimizers keep hold of them."""
        for child in self.children() if recurse else ():
            child._apply(fn)
        for parameter in self._parameters.values():
            if parameter is not None:
                grad = parameter.grad
                for tensor in (parameter,) if grad is None else (parameter, grad):
                    if (converted := no_grad()(fn)(tensor)) is not tensor:
                        tensor.data = converted
                parameter.grad = grad
        for name, buffer in self._buffers.items():
            self._buffers[name] = None if buffer is None else fn(buffer)
        return self

    def to(self, *targets: Any, non_blocking: bool = False, **named: Any) -> Self:
        """Convert the float parameters and buffers."""
        dtype = parse_to(*targets, **named)
        if dtype is not None and dtypes.to_numpy(dtype) not in FLOATS:
            raise TypeError(f"a module can only be converted to a float dtype, not {dtype}")
        return self._apply(lambda tensor: tensor.to(dtype) if tensor.is_floating_point() else tensor)

    def to_empty(self, *, device: DeviceLike, recurse: bool = True) -> Self:
        return self._apply(lambda tensor: zeros_like(tensor, device=device), recurse=recurse)

    def type(self, dst_type: dtypes.DTypeLike) -> Self:
        """Convert all parameters and buffers, integers too."""
        return self._apply(lambda tensor: tensor.type(dst_type))

    def cpu(self) -> Self:
        return self._apply(Tensor.cpu)

    def float(self) -> Self:
        return self._apply(lambda tensor: tensor.float() if tensor.is_floating_point() else tensor)

    def double(self) -> Self:
        return self._apply(lambda tensor: tensor.double() if tensor.is_floating_point() else tensor)

    # Printing

    def _get_name(self) -> str:
        return self.__class__.__name__

    def extra_repr(self) -> str:
        values = {name: getattr(self, name) for name in self._printed}
        return ", ".join(f"{name}={_shown(name, value)}" for name, value in values.items())

    def __repr__(self) -> str:
        lines = self.extra_repr().splitlines()
        children = [f"({name}): {child!r}" for name, child in self._modules.items()]
        if not children and len(lines) <= 1:
            return f"{self._get_name()}({''.join(lines)})"
        return "\n".join([f"{self._get_name()}(", *[textwrap.indent(line, "  ") for line in lines + children], ")"])


def _shown(name: str, value: Any) -> str:
    """An optional parameter is shown as the flag that asked for it."""
    return repr(value is not None if name == "bias" and not isinstance(value, bool) else value)
