"""Modules that only call a function with settings that were fixed when they were made."""

import inspect
from collections.abc import Callable
from typing import Any, ClassVar

from tinygrad_oni import Tensor, flatten, relu, unflatten

from . import functional as F
from .module import Module


class Stateless(Module):
    """`class Name(Stateless, function=f)` takes f's arguments after its inputs, and keeps them as attributes.

    `order` names the positional settings where they differ from the function's, and `defaults` adds to its own.
    """

    _function: ClassVar[Callable[..., Any]]
    _settings: ClassVar[inspect.Signature]

    def __init_subclass__(cls, function: Callable[..., Any] | None = None, inputs: int = 1, **defaults: Any) -> None:
        if function is not None:
            settings = list(inspect.signature(function).parameters.values())[inputs:]
            cls._function = staticmethod(function)
            cls._settings = inspect.Signature([s.replace(default=defaults.get(s.name, s.default)) for s in settings])
            cls._printed = tuple(cls._settings.parameters)
            cls.__doc__ = cls.__doc__ or f"`functional.{function.__name__}` as a module."

    def __init__(self, *arguments: Any, **options: Any) -> None:
        try:
            bound = self._settings.bind(*arguments, **options)
        except TypeError as error:
            raise TypeError(f"{type(self).__name__}: {error}") from None
        bound.apply_defaults()
        for name, value in bound.arguments.items():
            if name == "weight" or isinstance(value, Tensor):
                self.register_buffer(name, value)
            else:
                setattr(self, name, value)

    def forward(self, *inputs: Tensor) -> Any:
        return self._function(*inputs, **{name: getattr(self, name) for name in self._printed})


class ReLU(Stateless, function=F.relu):
    def forward(self, input: Tensor) -> Tensor:  # type: ignore[override]
        return input.relu_() if self.inplace else relu(input)  # the commonest layer skips the general path

    inplace: bool


class Sigmoid(Stateless, function=F.sigmoid): ...


class Tanh(Stateless, function=F.tanh): ...


class Softmax(Stateless, function=F.softmax): ...


class LogSoftmax(Stateless, function=F.log_softmax): ...


class Flatten(Stateless, function=flatten, start_dim=1): ...


class Unflatten(Stateless, function=unflatten): ...


class CrossEntropyLoss(Stateless, function=F.cross_entropy, inputs=2): ...


class NLLLoss(Stateless, function=F.nll_loss, inputs=2): ...
