"""Gradient checks, and Hypothesis strategies for tensors."""

from .closeness import assert_close as assert_close
from .jacobians import GradcheckError as GradcheckError, gradcheck as gradcheck, gradgradcheck as gradgradcheck
lazy from .search import check_gradients as check_gradients
lazy from .strategies import (
    broadcastable_shapes as broadcastable_shapes,
    laid_out as laid_out,
    matmul_shapes as matmul_shapes,
    shapes as shapes,
    tensor_tuples as tensor_tuples,
    tensors as tensors,
)
