"""Convolution of channels-last images by implicit GEMM, which suits any geometry and any values."""

import math

from ..shapes import Windows
from ..types import NDArray
from .buffers import empty
from .images import WIDEST_VECTOR, as_numbers, padded
from .loader import Kernels
from .reductions import sum_of_parts
from .threads import current_team

PIXELS_PER_BLOCK = 96
PATCH_SPAN = 384

_correlate, _weight_gradient = Kernels("implicit_gemm", "correlate"), Kernels("implicit_gemm", "weight_gradient")


def correlate(x: NDArray, weights: NDArray, bias: NDArray | None, out: NDArray, windows: Windows) -> None:
    """Fill `out`. The weights are (groups, height, width, channels, outputs)."""
    (groups, height, width, channels, outputs), team = weights.shape, current_team()
    packed = empty((groups, height * width * channels * padded(outputs)), x.dtype)
    memory = empty((team.size, PIXELS_PER_BLOCK * (PATCH_SPAN + WIDEST_VECTOR + padded(outputs))), x.dtype)
    _correlate[x.dtype](team.board, memory, x, weights, packed, bias, out, as_numbers(windows))


def weight_gradient(x: NDArray, grad: NDArray, windows: Windows, groups: int) -> NDArray:
    """As (groups, taps, channels, outputs)."""
    taps, channels, outputs = windows[0].taps * windows[1].taps, x.shape[3] // groups, grad.shape[3] // groups
    team = current_team()
    # Threads take whole stretches of the patch if there are plenty, and otherwise a share of the pixels each.
    plenty = groups * taps * channels >= 4 * team.size * PATCH_SPAN
    splits = 1 if plenty else min(team.size, math.prod(grad.shape[:3]))
    sums = empty((splits, groups, taps * channels, outputs), x.dtype)
    memory = empty((team.size, 2 * PIXELS_PER_BLOCK * (PATCH_SPAN + WIDEST_VECTOR)), x.dtype)
    _weight_gradient[x.dtype](team.board, team.scratch.memory, memory, x, grad, sums, as_numbers(windows))
    return sum_of_parts(sums).reshape(groups, taps, channels, outputs)
