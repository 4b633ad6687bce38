"""Parameter: a tensor that a Module lists among its weights."""

from tinygrad_oni.ops.arguments import expect_tensors
from tinygrad_oni.tensor import Tensor


class Parameter(Tensor):
    """Shares the memory of `data`, and requires grad unless told otherwise."""

    __slots__ = ()

    def __init__(self, data: Tensor | None = None, requires_grad: bool = True) -> None:
        data = Tensor() if data is None else data
        expect_tensors("Parameter", data)
        self._array, self._storage = data._shared_array(), data._storage
        self._node = self._base = self._grad = None
        self.requires_grad = requires_grad

    def __repr__(self) -> str:
        return f"Parameter containing:\n{super().__repr__()}"
