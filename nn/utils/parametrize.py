"""Weights that are computed from other parameters whenever they are read."""

import contextlib
import threading
from collections.abc import Iterator, Sequence
from typing import Any

from tinygrad_oni import Tensor, no_grad

from ..containers import ModuleDict, ModuleList, ParameterDict, ParameterList
from ..module import Module
from ..parameter import Parameter


class _Cache(threading.local):
    values: dict[Module, Tensor] | None = None


_cache = _Cache()


@contextlib.contextmanager
def cached() -> Iterator[None]:
    """Within this block, each parametrized tensor is computed only once."""
    outer = _cache.values
    _cache.values = {} if outer is None else outer
    try:
        yield
    finally:
        _cache.values = outer


def register_like(module: Module, name: str, tensor: Tensor) -> None:
    """As a parameter if it is one, and otherwise as a buffer."""
    if isinstance(tensor, Parameter):
        module.register_parameter(name, tensor)
    else:
        module.register_buffer(name, tensor)


def like(model: Tensor, value: Tensor) -> Tensor:
    """A parameter that is as frozen as the model, if that is one."""
    return Parameter(value, model.requires_grad) if isinstance(model, Parameter) else value.detach()


def overwrite(targets: Sequence[Tensor], values: Tensor | Sequence[Tensor]) -> None:
    """Keeps the tensors' identity, since an optimizer may hold them."""
    values = [values] if isinstance(values, Tensor) else values
    if [x.dtype for x in values] != [x.dtype for x in targets]:
        raise ValueError(f"right_inverse must give {[x.dtype for x in targets]}, but gave {[x.dtype for x in values]}")
    for target, value in zip(targets, values):
        if value is not target:
            target.data = value.detach().clone()


def _check_form(culprit: Any, result: Any, shape: Any, dtype: Any) -> None:
    if not isinstance(result, Tensor) or (result.shape, result.dtype) != (shape, dtype):
        found = f"{result.dtype} of shape {result.shape}" if isinstance(result, Tensor) else type(result).__name__
        raise ValueError(
            f"{type(culprit).__name__} must give {dtype} of shape {shape}, but gave {found}: "
            "pass unsafe=True if that is meant"
        )


class ParametrizationList(ModuleList):
    """A chain of modules, and the tensors that the first takes: `original`, or `original0`, `original1` and so on."""

    def __init__(self, modules: Sequence[Module], original: Tensor, unsafe: bool = False) -> None:
        super().__init__(modules)
        start: Any = original
        for module in reversed(self):
            with no_grad(), contextlib.suppress(NotImplementedError):
                start = module.right_inverse(start) if hasattr(module, "right_inverse") else start
        self.unsafe, self.is_tensor = unsafe, isinstance(start, Tensor)
        self.ntensors = 1 if self.is_tensor else len(start)
        for name, value in zip(self._names(), [start] if self.is_tensor else start):
            register_like(self, name, like(original, value))
        if not unsafe:
            _check_form(self[-1], self(), original.shape, original.dtype)
        if self.is_tensor:  # only now that nothing can fail
            overwrite([original], start)
            register_like(self, "original", original)

    def _names(self) -> list[str]:
        return ["original"] if self.is_tensor else [f"original{number}" for number in range(self.ntensors)]

    def originals(self) -> list[Tensor]:
        return [getattr(self, name) for name in self._names()]

    def forward(self) -> Tensor:
        first, *rest = self
        value: Tensor = first(*self.originals())
        for module in rest:
            value = module(value)
        return value

    @no_grad()
    def right_inverse(self, value: Any) -> None:
        """Set the originals so that the chain gives this value."""
        for module in reversed(self):
            if not hasattr(module, "right_inverse"):
                raise RuntimeError(f"{type(module).__name__} has no right_inverse, so its result cannot be assigned")
            value = module.right_inverse(value)
        overwrite(self.originals(), value)


class _Parametrized:
    """The `registries.Computed` for one name."""

    def __init__(self, name: str) -> None:
        self.name = name

    def get(self, module: Module) -> Tensor:
        chain, known = module.parametrizations[self.name], {} if _cache.values is None else _cache.values
        if chain not in known:
            known[chain] = chain()
        return known[chain]

    def set(self, module: Module, value: Tensor) -> None:
        chain = module.parametrizations[self.name]
        chain.right_inverse(value)
        (_cache.values or {}).pop(chain, None)


def is_parametrized(module: Module, tensor_name: str | None = None) -> bool:
    chains = getattr(module, "parametrizations", None)
    return isinstance(chains, ModuleDict) and (len(chains) > 0 if tensor_name is None else tensor_name in chains)


def register_parametrization[Layer: Module](
    module: Layer, tensor_name: str, parametrization: Module, *, unsafe: bool = False
) -> Layer:
    """Make a parameter or buffer the result of `parametrization(original)`, after any others that it has.

    A `right_inverse` method gives the first original, or a sequence of them, and lets the tensor be assigned.
    """
    parametrization.train(module.training)
    if is_parametrized(module, tensor_name):
        if not unsafe:
            present = getattr(module, tensor_name)
            _check_form(parametrization, parametrization(present), present.shape, present.dtype)
        module.parametrizations[tensor_name].append(parametrization).unsafe |= unsafe
        return module
    original = (module._parameters | module._buffers).get(tensor_name)
    if original is None or isinstance(module, ParameterList | ParameterDict):
        raise ValueError(f"{type(module).__name__} has no parameter or buffer {tensor_name!r} to parametrize")
    chain = ParametrizationList([parametrization], original, unsafe)
    if tensor_name in module._non_persistent_buffers_set:
        chain._non_persistent_buffers_set.update(chain._buffers)
    delattr(module, tensor_name)
    if not is_parametrized(module):
        module.parametrizations = ModuleDict()
    module.parametrizations[tensor_name], module._computed[tensor_name] = chain, _Parametrized(tensor_name)
    return module


def remove_parametrizations[Layer: Module](module: Layer, tensor_name: str, leave_parametrized: bool = True) -> Layer:
    """Make the tensor a plain one again, with its present value or else with the original's."""
    if not is_parametrized(module, tensor_name):
        raise ValueError(f"{tensor_name!r} of {type(module).__name__} is not parametrized")
    chain = module.parametrizations[tensor_name]
    if not (leave_parametrized or chain.is_tensor):
        raise ValueError(f"{tensor_name!r} is computed from several tensors, so it has no original to go back to")
    plain = chain.originals()[0]
    if leave_parametrized:
        value = no_grad()(chain)()
        if chain.is_tensor:
            overwrite([plain], value)
        else:
            plain = like(plain, value)
    del module.parametrizations[tensor_name], module._computed[tensor_name]
    if not is_parametrized(module):
        del module.parametrizations
    register_like(module, tensor_name, plain)
    return module


def type_before_parametrizations(module: Module) -> type[Module]:
    """Parametrizing leaves the class as it is."""
    return type(module)


def transfer_parametrizations_and_params(
    from_module: Module, to_module: Module, tensor_name: str | None = None
) -> Module:
    """Give `to_module` the same parametrizations, on the same originals."""
    names = [tensor_name] if tensor_name else list(from_module.parametrizations) if is_parametrized(from_module) else []
    for name in names:
        chain = from_module.parametrizations[name]
        if not hasattr(to_module, name):
            setattr(to_module, name, Parameter(getattr(from_module, name)))
        for step in chain:
            register_parametrization(to_module, name, step, unsafe=chain.unsafe)
        for original in chain._names():
            setattr(to_module.parametrizations[name], original, getattr(chain, original))
    return to_module
