"""Modules that hold other modules, or parameters."""

import operator
from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from typing import Any, ClassVar, Self

from tinygrad_oni.tensor import Tensor

from .module import Module
from .parameter import Parameter


class _Container(Module):
    _kind: ClassVar[type[Any]] = Module

    def _members(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if isinstance(value, self._kind)}

    def _converted(self, value: Any) -> Any:
        if self._kind is Parameter and type(value) is Tensor:
            return Parameter(value)
        if not isinstance(value, self._kind):
            raise TypeError(f"{type(self).__name__} holds {self._kind.__name__}s, but got {type(value).__name__}")
        return value

    def __len__(self) -> int:
        return len(self._members())


class _List(_Container):
    def __init__(self, members: Iterable[Any] | None = None) -> None:
        self.extend(members or ())

    def __iter__(self) -> Iterator[Any]:
        return iter(self._members().values())

    def _name_at(self, index: int) -> str:
        names = list(self._members())
        if not -len(names) <= operator.index(index) < len(names):
            raise IndexError(f"index {index} is out of range for a {type(self).__name__} of length {len(names)}")
        return names[index]

    def __getitem__(self, index: int | slice) -> Any:
        return type(self)(list(self)[index]) if isinstance(index, slice) else getattr(self, self._name_at(index))

    def __setitem__(self, index: int, member: Any) -> None:
        setattr(self, self._name_at(index), self._converted(member))

    def _renumber(self, members: list[Any]) -> None:
        for name in self._members():
            delattr(self, name)
        self.extend(members)

    def __delitem__(self, index: int | slice) -> None:
        members = list(self)
        del members[index]
        self._renumber(members)

    def insert(self, index: int, member: Any) -> None:
        members = list(self)
        members.insert(index, self._converted(member))
        self._renumber(members)

    def pop(self, index: int = -1) -> Any:
        member = self[index]
        del self[index]
        return member

    def append(self, member: Any) -> Self:
        return self.extend([member])

    def extend(self, members: Iterable[Any]) -> Self:
        number = len(self)
        for member in [self._converted(member) for member in members]:
            while str(number) in vars(self):  # a slice of a Sequential keeps its old numbers
                number += 1
            setattr(self, str(number), member)
        return self

    __iadd__ = extend


class _Dict(_Container):
    def __init__(self, members: Mapping[str, Any] | Iterable[tuple[str, Any]] | None = None) -> None:
        self.update(members or {})

    def __iter__(self) -> Iterator[str]:
        return iter(self._members())

    def __contains__(self, key: str) -> bool:
        return key in self._members()

    def __getitem__(self, key: str) -> Any:
        return self._members()[key]

    def __setitem__(self, key: str, member: Any) -> None:
        self._register(key, self._converted(member), self._kind)

    def __delitem__(self, key: str) -> None:
        self.pop(key)

    def pop(self, key: str) -> Any:
        member = self[key]
        delattr(self, key)
        return member

    def update(self, members: Mapping[str, Any] | Iterable[tuple[str, Any]]) -> None:
        for key, member in dict(members).items():
            self[key] = member

    def keys(self) -> KeysView[str]:
        return self._members().keys()

    def values(self) -> ValuesView[Any]:
        return self._members().values()

    def items(self) -> ItemsView[str, Any]:
        return self._members().items()


class Sequential(_List):
    """Calls its modules in turn. Takes the modules, or one dict that names them."""

    def __init__(self, *modules: Any) -> None:
        if len(modules) == 1 and isinstance(modules[0], Mapping):
            for name, module in modules[0].items():
                self.add_module(name, module)
        else:
            super().__init__(modules)

    def __getitem__(self, index: int | slice) -> Any:
        return (
            Sequential(dict(list(self._members().items())[index]))
            if isinstance(index, slice)
            else super().__getitem__(index)
        )

    def forward(self, input: Any) -> Any:
        for module in vars(self).values():
            if isinstance(module, Module):
                input = module(input)
        return input


class ModuleList(_List):
    """A list whose modules count as sub-modules."""


class ModuleDict(_Dict):
    """A dict whose modules count as sub-modules."""


class ParameterList(_List):
    """A list whose tensors count as parameters."""

    _kind = Parameter


class ParameterDict(_Dict):
    """A dict whose tensors count as parameters."""

    _kind = Parameter
