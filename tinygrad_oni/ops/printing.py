"""Tensors as text, which NumPy lays out."""

from typing import Any

import numpy as np

from .. import backend, dtypes
from ..registry import method
from ..tensor import Tensor


@method("__format__")
def _format(self: Tensor, specification: str) -> str:
    return format(self.item() if self.ndim == 0 else repr(self), specification)


@method("__repr__")
def _represent(self: Tensor) -> str:
    array, notes = backend.read(self._array), []
    style: Any = {}
    if self.dtype.is_floating_point:
        sizes = np.abs(array[np.isfinite(array) & (array != 0)], dtype=float)
        whole = bool((sizes % 1 == 0).all())
        readable = not sizes.size or (sizes.min() >= 1e-4 and sizes.max() <= min(1e8, 1e3 * sizes.min()))
        style = {"precision": 4, "floatmode": "maxprec" if whole and readable else "fixed", "suppress_small": readable}
    text = np.array2string(array, max_line_width=80, separator=", ", prefix="tensor(", **style)
    if not array.size and array.shape != (0,):
        notes.append(f"size={array.shape}")
    if self.dtype is not dtypes.get_default_dtype() and not (array.size and self.dtype in (dtypes.int64, dtypes.bool)):
        notes.append(f"dtype={self.dtype}")
    if self.requires_grad:
        notes.append("requires_grad=True" if self.is_leaf else f"grad_fn={self.grad_fn}")
    return f"tensor({', '.join([text, *notes])})"
