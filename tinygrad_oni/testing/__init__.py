"""Gradient checks, and Hypothesis strategies for tensors. The search and the strategies need the `test` extra."""

from typing import TYPE_CHECKING

from .._lazy import lazy_attributes
from .closeness import assert_close as assert_close
from .jacobians import GradcheckError as GradcheckError, gradcheck as gradcheck, gradgradcheck as gradgradcheck

if TYPE_CHECKING:
    from .search import check_gradients as check_gradients
    from .strategies import (
        broadcastable_shapes as broadcastable_shapes,
        laid_out as laid_out,
        matmul_shapes as matmul_shapes,
        shapes as shapes,
        tensor_tuples as tensor_tuples,
        tensors as tensors,
    )

_STRATEGIES = "broadcastable_shapes", "laid_out", "matmul_shapes", "shapes", "tensor_tuples", "tensors"
__getattr__, __dir__ = lazy_attributes(
    __name__, {"check_gradients": ".search"} | dict.fromkeys(_STRATEGIES, ".strategies")
)
