"""Tensors that a Module registers when they are assigned to it."""

from typing import Self

from tinygrad_oni.ops.arguments import expect_tensors
from tinygrad_oni.tensor import Tensor


class Parameter(Tensor):
    """A weight. It shares the memory of `data`, and requires grad unless told otherwise."""

    __slots__ = ()
    __torch_function__ = None  # ops on it give plain tensors
    _is_copied_alone = True

    def __new__(cls, data: Tensor | None = None, requires_grad: bool = True) -> Self:
        data = Tensor() if data is None else data
        expect_tensors("Parameter", data)
        if cls is Parameter and type(data).__torch_function__ is not None and type(data) is not Tensor:
            raise TypeError(f"a Parameter would drop the class of this {type(data).__name__}: subclass Parameter too")
        return Tensor._make_subclass(cls, data, requires_grad)

    def __repr__(self) -> str:
        return f"Parameter containing:\n{super().__repr__()}"


class Buffer(Tensor):
    """State that is not trained. It shares the memory of `data`, and is in the state dict if `persistent`."""

    __slots__ = ()
    __torch_function__ = None
    persistent: bool

    def __new__(cls, data: Tensor | None = None, *, persistent: bool = True) -> Self:
        data = Tensor() if data is None else data
        expect_tensors("Buffer", data)
        self = Tensor._make_subclass(cls, data, data.requires_grad)
        self.persistent = persistent
        return self
