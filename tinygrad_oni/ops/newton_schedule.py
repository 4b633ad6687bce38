"""How to scale Newton's steps, so that singular values reach 1 in half as many (Chen and Chow, 2014).

A step with the scale a takes s to f(a s), where f(s) = 3/2 s - 1/2 s^3. The best a for values in [low, high] sends
both ends to the same point, and none beyond 1. As the range narrows, the step becomes a plain one.
"""

import functools
import math
from typing import NamedTuple

GRID = 2 ** (1 / 64)
DAMPING = 0.995  # of the first steps, which would otherwise send the largest values too near to 0 for float32


def rounded(value: float, towards: int) -> float:
    """The next point of a grid, up for 1 and down for -1. It has 1 in the middle of a cell.

    Bounds pass through this, so a small change in a matrix changes no scale, and the gradient is exact without them.
    """
    return float(GRID ** (round(math.log(value, GRID)) + towards / 2))


class Schedule(NamedTuple):
    scales: tuple[float, ...]  # one for each step
    lift: float  # a last factor, since the steps leave every value below 1 while the tolerance has room above it


@functools.lru_cache(maxsize=4096)
def schedule_for(low: float, high: float, tolerance: float) -> Schedule:
    """It has at least one step, since the last step's flat top is what confines the gradient to rotations."""
    scales: list[float] = []
    while not scales or (1 - tolerance) / low > 1 + tolerance:
        scale = math.sqrt(3 / (low * low + low * high + high * high)) * (DAMPING if low < high / 4 else 1)
        low, high = min(1.5 * s - 0.5 * s**3 for s in (scale * low, scale * high)), 1.0
        scales.append(scale)
    return Schedule(tuple(scales), max(1.0, (1 - tolerance) / low))
