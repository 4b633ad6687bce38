"""Whether a tile's pixels are even enough for Winograd's method.

Its transforms spread the rounding error of a tile's largest pixel over all the tile's outputs. That is
harmless only if each output's own window is of comparable size. A pixel's size is the sum of its magnitudes.
"""

from .compiler import jit
from .llvm.memory import Pointer, Words, address, pointer_at
from .llvm.simd import filled, lanes, lanewise, load
from .product import null_matrix
from .reduce import lane_max, lane_sum, larger

MOST_CONTRAST = 4  # of the largest pixel to the sum over the weakest window. In a flat tile it is 1/9

_add_magnitude = lanewise(lambda xp, total, x, weight: total + xp.abs(x) * weight)


@jit
def _measure_four(pixels: Words, channels: int, importance: Pointer, sizes: Pointer) -> None:
    """Four sums at once keep the adders busy. Without an importance, all channels count alike."""
    p, q = pointer_at(pixels[0], sizes), pointer_at(pixels[1], sizes)
    r, s = pointer_at(pixels[2], sizes), pointer_at(pixels[3], sizes)
    a = b = c = d = filled(sizes, 0.0)
    for k in range(0, channels, lanes(sizes)):
        left = channels - k
        weight = load(importance + k, left) if address(importance) else filled(sizes, 1.0)
        a, b = _add_magnitude(a, load(p + k, left), weight), _add_magnitude(b, load(q + k, left), weight)
        c, d = _add_magnitude(c, load(r + k, left), weight), _add_magnitude(d, load(s + k, left), weight)
    sizes[0], sizes[1], sizes[2], sizes[3] = lane_sum(a), lane_sum(b), lane_sum(c), lane_sum(d)


@jit
def _largest(sizes: Pointer, count: int) -> float:
    peaks = filled(sizes, 0.0)
    for k in range(0, count, lanes(sizes)):
        peaks = larger(peaks, load(sizes + k, count - k))
    return lane_max(peaks)


@jit
def measure_inputs(pixels: Words, channels: int, importance: Pointer, sizes: Pointer, follows: bool) -> float:
    """Write the sizes of a tile's 6x6 inputs, and return the largest.

    If it `follows` the tile that was last measured, on the same line, two of its columns are known.
    """
    for start in range(0, 36, 6):
        if follows:
            sizes[start], sizes[start + 1] = sizes[start + 4], sizes[start + 5]
        else:
            _measure_four(pixels + start, channels, importance, sizes + start)
        _measure_four(pixels + (start + 2), channels, importance, sizes + (start + 2))
    return _largest(sizes, 36)


@jit
def measure_upstream(pixels: Words, outputs: int, sizes: Pointer) -> float:
    """The same for the 4x4 gradients of a tile's outputs."""
    for start in range(0, 16, 4):
        _measure_four(pixels + start, outputs, null_matrix(sizes).data, sizes + start)
    return _largest(sizes, 16)


@jit
def windows_are_even(sizes: Pointer, largest: float, height: int, width: int) -> bool:
    """For the 6x6 inputs of a tile, of whose outputs `height` x `width` lie inside the image."""
    even = True
    for i in range(height):
        at = sizes + 6 * i
        left, middle = at[0] + at[6] + at[12], at[1] + at[7] + at[13]
        for j in range(width):
            right = at[j + 2] + at[j + 8] + at[j + 14]
            even &= largest <= MOST_CONTRAST * (left + middle + right)
            left, middle = middle, right
    return even


@jit
def quarters_are_even(sizes: Pointer, largest: float, height: int, width: int) -> bool:
    """For the gradients of its outputs."""
    even = True
    for i in range(0, height, 2):
        for j in range(0, width, 2):
            at = sizes + 4 * i + j
            even &= largest <= MOST_CONTRAST * (at[0] + at[1] + at[4] + at[5])
    return even


@jit
def add_overlaps(inputs: Pointer, upstream: Pointer, totals: Pointer) -> None:
    """Add to each of the nine taps the size of what a tile gives its gradient."""
    for tap in range(9):
        seen, total = inputs + tap // 3 * 6 + tap % 3, 0.0
        for i in range(4):
            x, g = seen + 6 * i, upstream + 4 * i
            total += (x[0] * g[0] + x[1] * g[1]) + (x[2] * g[2] + x[3] * g[3])
        totals[tap] += total
