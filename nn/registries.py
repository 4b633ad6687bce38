"""How a Module keeps its parameters, buffers and sub-modules, and walks through them."""

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, Protocol, Self

from tinygrad_oni.tensor import Tensor

from .parameter import Buffer, Parameter

if TYPE_CHECKING:
    from .module import Module


class Computed(Protocol):
    """An attribute whose value is worked out from others, as `utils.parametrize` sets them up."""

    def get(self, module: Any) -> Tensor: ...
    def set(self, module: Any, value: Tensor) -> None: ...


def joined(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


class Registries:
    """The dicts are the only record, so that writing to one is the same as assigning the attribute."""

    _parameters: dict[str, Any]
    _buffers: dict[str, Any]
    _modules: dict[str, Any]
    _computed: dict[str, Computed]
    _non_persistent_buffers_set: set[str]

    def __new__(cls, *arguments: Any, **options: Any) -> Self:
        self = super().__new__(cls)
        vars(self).update(_parameters={}, _buffers={}, _modules={}, _computed={}, _non_persistent_buffers_set=set())
        return self

    def __getattr__(self, name: str) -> Any:
        own = self.__dict__
        if (
            name in (found := own["_parameters"])
            or name in (found := own["_modules"])
            or name in (found := own["_buffers"])
        ):
            return found[name]
        if name in own["_computed"]:
            return own["_computed"][name].get(self)
        return super().__getattribute__(name)  # raises again, with the true cause if a property has failed

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self._computed:
            self._computed[name].set(self, value)
        elif isinstance(value, Parameter) or (name in self._parameters):
            if not (value is None or isinstance(value, Parameter)):
                raise TypeError(f"cannot assign {type(value).__name__} to {name!r}, which holds a Parameter")
            self._vacate(name, self._parameters)
            self.register_parameter(name, value)
        elif isinstance(value, Registries) or (name in self._modules):
            if not (value is None or isinstance(value, Registries)):
                raise TypeError(f"cannot assign {type(value).__name__} to {name!r}, which holds a Module")
            self._vacate(name, self._modules)
            self._modules[name] = value
        elif isinstance(value, Buffer):
            self._vacate(name, self._buffers)
            self.register_buffer(name, value, value.persistent)
        elif name in self._buffers:
            self._register(self._buffers, name, value, Tensor)
        else:
            super().__setattr__(name, value)

    def _vacate(self, name: str, new_home: dict[str, Any]) -> None:
        if hasattr(type(self), name) and not isinstance(getattr(type(self), name), property):
            raise KeyError(f"{name!r} is an attribute of {type(self).__name__} itself, which would hide this value")
        for registry in vars(self), self._parameters, self._buffers, self._modules:
            if registry is not new_home:
                registry.pop(name, None)
        self._non_persistent_buffers_set.discard(name)

    def __delattr__(self, name: str) -> None:
        for registry in self._parameters, self._buffers, self._modules:
            if name in registry:
                del registry[name]
                self._non_persistent_buffers_set.discard(name)
                return
        super().__delattr__(name)

    def __dir__(self) -> list[str]:
        names = [*super().__dir__(), *self._parameters, *self._buffers, *self._modules, *self._computed]
        return sorted(name for name in names if name.isidentifier())

    def _register(self, registry: dict[str, Any], name: str, value: Any, kind: type[Any]) -> None:
        if not isinstance(name, str):
            raise TypeError(f"a name must be a string, not {type(name).__name__}")
        if not (value is None or isinstance(value, kind)):
            raise TypeError(f"{name!r} must be a {kind.__name__} or None, not {type(value).__name__}")
        if not name or "." in name or (name not in registry and hasattr(self, name)):
            raise KeyError(f"{name!r} cannot name a {kind.__name__}: it is empty, has a dot, or is taken")
        registry[name] = value

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        if isinstance(param, Parameter) and not param.is_leaf:
            raise ValueError(f"the parameter {name!r} must be a leaf, but was computed")
        self._register(self._parameters, name, param, Parameter)

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Keep a tensor that is not trained, and if `persistent` include it in the state dict."""
        self._register(self._buffers, name, tensor, Tensor)
        (self._non_persistent_buffers_set.discard if persistent else self._non_persistent_buffers_set.add)(name)

    def add_module(self, name: str, module: Module | None) -> None:
        self._register(self._modules, name, module, Registries)

    def register_module(self, name: str, module: Module | None) -> None:
        self.add_module(name, module)

    # Walking through them. Each step goes through the method that a subclass may override.

    def named_modules(
        self, memo: set[Any] | None = None, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Module]]:
        seen = set() if memo is None else memo
        if self not in seen:
            if remove_duplicate:
                seen.add(self)
            yield prefix, self  # type: ignore[misc]
            for name, child in self._modules.items():
                if child is not None:
                    yield from child.named_modules(seen, joined(prefix, name), remove_duplicate)

    def _named_members(
        self,
        get_members_fn: Callable[[Any], Iterable[tuple[str, Any]]],
        prefix: str = "",
        recurse: bool = True,
        remove_duplicate: bool = True,
    ) -> Iterator[tuple[str, Any]]:
        seen = set()
        holders = self.named_modules(prefix=prefix, remove_duplicate=remove_duplicate) if recurse else [(prefix, self)]
        for path, module in holders:
            for name, member in get_members_fn(module):
                if member is not None and not (remove_duplicate and id(member) in seen):
                    seen.add(id(member))
                    yield joined(path, name), member

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        return self._named_members(lambda module: module._parameters.items(), prefix, recurse, remove_duplicate)

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        return self._named_members(lambda module: module._buffers.items(), prefix, recurse, remove_duplicate)

    def named_children(self) -> Iterator[tuple[str, Module]]:
        return self._named_members(lambda module: module._modules.items(), recurse=False)

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        return (parameter for _, parameter in self.named_parameters(recurse=recurse))

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    def children(self) -> Iterator[Module]:
        return (child for _, child in self.named_children())

    def modules(self) -> Iterator[Module]:
        return (module for _, module in self.named_modules())

    # Finding one by its dotted path

    def _find(self, target: str, kind: type[Any]) -> Any:
        path, _, name = target.rpartition(".")
        found = getattr(self.get_submodule(path), name)
        if not isinstance(found, kind):
            raise AttributeError(f"{target!r} is a {type(found).__name__}, not a {kind.__name__}")
        return found

    def get_submodule(self, target: str) -> Module:
        return self._find(target, Registries) if target else self  # type: ignore[return-value]

    def get_parameter(self, target: str) -> Parameter:
        return self._find(target, Parameter)  # type: ignore[no-any-return]

    def get_buffer(self, target: str) -> Tensor:
        path, _, name = target.rpartition(".")
        if name not in self.get_submodule(path)._buffers:
            raise AttributeError(f"{type(self).__name__} has no buffer {target!r}")
        return self._find(target, Tensor)  # type: ignore[no-any-return]

    def set_submodule(self, target: str, module: Module, strict: bool = False) -> None:
        """Replace the module at this path or, unless `strict`, add it to its parent."""
        if not (target and isinstance(module, Registries)):
            raise ValueError(f"set_submodule needs a path and a Module, but got {target!r} and {type(module).__name__}")
        path, _, name = target.rpartition(".")
        parent = self.get_submodule(path)
        if strict or hasattr(parent, name):
            parent.get_submodule(name)
        setattr(parent, name, module)
