"""Modules that hold other modules, or parameters."""

import operator
from collections import OrderedDict
from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from typing import Any, Self

from tinygrad_oni.tensor import Tensor

from .module import Module
from .parameter import Parameter


class _OfModules(Module):
    """The members are the registry itself."""

    @property
    def _members(self) -> dict[str, Any]:
        return self._modules

    def _store(self, name: str, member: Any) -> None:
        self.add_module(name, member)

    def __len__(self) -> int:
        return len(self._members)


class _OfParameters(_OfModules):
    @property
    def _members(self) -> dict[str, Any]:
        return self._parameters

    def _store(self, name: str, member: Any) -> None:
        is_plain = isinstance(member, Tensor) and not isinstance(member, Parameter)
        self.register_parameter(name, Parameter(member) if is_plain else member)

    def extra_repr(self) -> str:
        shapes = {name: None if x is None else tuple(x.shape) for name, x in self._members.items()}
        return "\n".join(f"({name}): Parameter of shape {shape}" for name, shape in shapes.items())


class _List(_OfModules):
    def __iter__(self) -> Iterator[Any]:
        return iter(self._members.values())

    def _name_at(self, index: int) -> str:
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f"index {index} is out of range for a {type(self).__name__} of length {len(self)}")
        return list(self._members)[index]

    def _like(self, members: dict[str, Any]) -> Any:
        return type(self)(members.values())

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return self._like(dict(list(self._members.items())[index]))
        return self._members[self._name_at(index)]

    def __setitem__(self, index: int, member: Any) -> None:
        self._store(self._name_at(index), member)

    def _renumber(self, members: list[Any]) -> None:
        self._members.clear()
        self._members.update({str(number): member for number, member in enumerate(members)})

    def __delitem__(self, index: int | slice) -> None:
        members = list(self._members.values())
        del members[index]
        self._renumber(members)

    def insert(self, index: int, member: Any) -> Self:
        index = operator.index(index)
        *members, new = _List.append(self, member)._members.values()
        members.insert(index, new)
        self._renumber(members)
        return self

    def pop(self, index: int | slice = -1) -> Any:
        member = self[index]
        del self[index]
        return member

    def append(self, member: Any) -> Self:
        number = len(self._members)
        while str(number) in self._members:  # a slice of a Sequential keeps its old numbers
            number += 1
        self._store(str(number), member)
        return self

    def extend(self, members: Iterable[Any]) -> Self:
        if isinstance(members, Tensor):
            raise TypeError(f"{type(self).__name__} takes an iterable of members, not one tensor")
        for member in list(members):
            _List.append(self, member)
        return self

    def __iadd__(self, members: Iterable[Any]) -> Self:
        return self.extend(members)


class _Dict(_OfModules):
    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def __contains__(self, key: str) -> bool:
        return key in self._members

    def __getitem__(self, key: str) -> Any:
        return self._members[key]

    def __setitem__(self, key: str, member: Any) -> None:
        self._store(key, member)

    def __delitem__(self, key: str) -> None:
        del self._members[key]

    def pop(self, key: str) -> Any:
        member = self[key]
        del self[key]
        return member

    def clear(self) -> None:
        self._members.clear()

    def update(self, members: Any) -> None:
        for key, member in dict(members).items():
            self[key] = member

    def keys(self) -> KeysView[str]:
        return self._members.keys()

    def values(self) -> ValuesView[Any]:
        return self._members.values()

    def items(self) -> ItemsView[str, Any]:
        return self._members.items()


class Sequential(_List):
    """Calls its modules in turn. Takes the modules, or one dict that names them."""

    def __init__(self, *modules: Any) -> None:
        super().__init__()
        is_named = len(modules) == 1 and isinstance(modules[0], Mapping)
        for name, module in modules[0].items() if is_named else enumerate(modules):
            self.add_module(str(name), module)

    def _like(self, members: dict[str, Any]) -> Any:
        return type(self)(OrderedDict(members))

    def __add__(self, other: Sequential) -> Sequential:
        return Sequential(*self, *other) if isinstance(other, Sequential) else NotImplemented

    def __mul__(self, count: int) -> Sequential:
        return Sequential(*list(self) * count)

    __rmul__ = __mul__

    def forward(self, input: Any) -> Any:
        for module in self:
            input = module(input)
        return input


class ModuleList(_List):
    """A list whose modules count as sub-modules."""

    def __init__(self, modules: Iterable[Module | None] | None = None) -> None:
        super().__init__()
        self.extend(() if modules is None else modules)

    def __add__(self, other: Iterable[Module]) -> ModuleList:
        return ModuleList([*self, *other])


class ModuleDict(_Dict):
    """A dict whose modules count as sub-modules."""

    def __init__(self, modules: Any = None) -> None:
        super().__init__()
        self.update(modules or {})


class ParameterList(_OfParameters, _List):
    """A list whose tensors count as parameters."""

    def __init__(self, values: Iterable[Tensor | None] | None = None) -> None:
        super().__init__()
        self.extend(() if values is None else values)


class ParameterDict(_OfParameters, _Dict):
    """A dict whose tensors count as parameters."""

    def __init__(self, parameters: Any = None) -> None:
        super().__init__()
        self.update(parameters or {})

    def get(self, key: str, default: Any = None) -> Any:
        return self._members.get(key, default)
