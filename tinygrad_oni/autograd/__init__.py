"""Reverse-mode differentiation: `backward`, `grad` and the modes that control recording."""

from typing import TYPE_CHECKING

from .._lazy import lazy_attributes

if TYPE_CHECKING:
    from . import functional as functional
    from .api import backward as backward, grad as grad
    from .function import Function as Function

# Lazy because `tensor.py` needs this package's nodes, while these names need `Tensor`.
__getattr__, __dir__ = lazy_attributes(
    __name__,
    {
        "backward": ".api",
        "grad": ".api",
        "Function": ".function",
        "gradcheck": "..testing",
        "gradgradcheck": "..testing",
    },
    ["function", "functional"],
)
