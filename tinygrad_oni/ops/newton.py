"""Newton's iteration on matrices with no more rows than columns, arranged to need few products.

`nn/functional/oni.py` has the definition that these forms equal. With S = X X^T, any number of steps gives B X,
where B is a polynomial in S. They are all composed of differentiable ops.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any

from .. import backend, dtypes
from ..autograd.mode import scope
from ..tensor import Tensor
from .newton_schedule import rounded, schedule_for
from .reductions import euclidean_length
from .symmetric import gram, squared, symmetric_times

WIDE = 1.75  # columns per row, from which steps are cheaper to take on S than on X
MOST_STEPS_ON_S = 6  # its rounding errors grow with each step, until it is computed from X again
SAFE_SIZE = 1e8  # of S: the powers of it that values and gradients hold stay far inside float32's range
GROWTH = 2.55  # of a small singular value in one scaled step
LEAST_ASSUMED = 0.02  # of the largest singular value. Steps for a wider range would lift small ones no faster

type Factors = tuple[Tensor | None, Tensor]  # B and X, which stand for B @ X


def multiplied(b: Tensor | None, x: Tensor) -> Tensor:
    return x if b is None else symmetric_times(b, x)


def fixed_steps(x: Tensor, count: int) -> Factors:
    """The paper's method: X is scaled by a bound on its singular values, and takes that many plain steps."""
    matrix = x.ndim - 2, x.ndim - 1
    size = euclidean_length(s := gram(x), matrix, keepdim=True)
    if not all(1 / SAFE_SIZE < value < SAFE_SIZE for value in size.detach().flatten().tolist()):
        s = gram(x := _in_safe_range(x))
        size = euclidean_length(s, matrix, keepdim=True).clamp(min=0.5)  # it is at least 1, unless X is 0
    shrink = size.rsqrt()  # no singular value of shrink * X exceeds 1
    s = s * shrink.square()
    with scope("Newton's iteration", repeats=count):
        if count < 2:
            return None, _one_step(x * shrink, s, 1.0) if count else x * shrink
        at_once = _steps_at_once(x)
        b = _polynomial(s, [1.0] * min(at_once, count)) * shrink
        return _continued((b, x), [1.0] * (count - at_once), at_once)


def steps_to_tolerance(x: Tensor, tolerance: float) -> Factors:
    """As many scaled steps as bring every singular value that near to 1, but for those lost in rounding."""
    eps = dtypes.finfo(x.dtype).eps
    if tolerance < 8 * eps:
        raise ValueError(f"{x.dtype} cannot reach a tolerance of {tolerance}: its limit is {8 * eps:.1e}")
    at_once = min(_steps_at_once(x), max(1, int(math.log(tolerance / eps / 4, GROWTH**2))))
    aim = 0.98 * tolerance - eps * GROWTH ** (2 * at_once)  # the rest is for rounding
    # A singular value of 0 never moves, so the search ends once one at the level of rounding would have shown.
    tries = int(math.log(LEAST_ASSUMED / eps, GROWTH) / 2)
    with scope("Newton's iteration", repeats=0) as group:
        while True:
            x, s, low, likely, high = _measured(x, eps)
            scales, lift = schedule_for(max(likely * bool(tries), LEAST_ASSUMED * high), high, aim)
            if low and len((sure := schedule_for(low, high, aim)).scales) <= max(3, len(scales)):
                (scales, lift), tries = sure, 0
            elif tries:  # two steps narrow the range, and the bounds with it
                scales = scales[:2]
            group.repeats = (group.repeats or 0) + len(scales)
            b, x = _continued(_steps(x, s, scales[:at_once]), scales[at_once:], at_once)
            if not tries:
                return (b, x) if lift == 1 else (None, x * lift) if b is None else (b * lift, x)
            x, tries = multiplied(b, x), tries - 1


def quintic_step(x: Tensor, a: float, b: float, c: float) -> Tensor:
    """(a + b S + c S^2) X, which Muon takes in place of Newton's cubic."""
    s = gram(x)
    return symmetric_times(squared(s, alpha=c, addend=s, beta=b, shift=a), x)


def _steps_at_once(x: Tensor) -> int:
    return MOST_STEPS_ON_S if x.shape[-1] >= WIDE * x.shape[-2] else 2


def _in_safe_range(x: Tensor) -> Tensor:
    """The result does not depend on X's scale, so divide each matrix by a power of 2 below its largest entry."""
    largest = x.detach().abs().amax((-2, -1), keepdim=True)
    return x / 2 ** (largest.masked_fill(largest == 0, 1).clamp(min=dtypes.finfo(x.dtype).tiny).log2() - 0.3).floor()


def _eigenvalue_ranges(s: Tensor) -> Any:
    return backend.read(backend.reshape(backend.eigenvalue_range(s._array), (-1, 3))).tolist()


def _measured(x: Tensor, eps: float) -> tuple[Tensor, Tensor, float, float, float]:
    """X, rescaled if need be, and its S. Then its singular values' bound below or 0, likely least, and bound above."""
    ranges = _eigenvalue_ranges(s := gram(x))
    if not all(1 / SAFE_SIZE < high < SAFE_SIZE for _, _, high in ranges):
        ranges = _eigenvalue_ranges(s := gram(x := _in_safe_range(x)))
    slack = 4 * eps * math.sqrt(s.shape[-1])  # for the rounding in S

    def singular_values(low: float, likely: float, high: float) -> tuple[float, float, float]:
        if not 0 < high < math.inf:  # no steps would change it
            return rounded(1, -1), rounded(1, -1), rounded(1, 1)
        below = [rounded(math.sqrt(rest), -1) if (rest := value - slack * high) > 0 else 0.0 for value in (low, likely)]
        return below[0], below[1], rounded(math.sqrt(high * (1 + slack)), 1)

    lows, guesses, highs = zip(*[singular_values(*found) for found in ranges])
    if len(set(highs)) == 1:
        return x, s, min(lows), min(guesses), highs[0]
    shrink = x.new_tensor([1 / high for high in highs]).view(*x.shape[:-2], 1, 1)
    low, likely = (min(value / high for value, high in zip(values, highs)) for values in (lows, guesses))
    return x * shrink, s * shrink.square(), low, likely, 1.0


def _continued(factors: Factors, scales: Sequence[float], at_once: int) -> Factors:
    for done in range(0, len(scales), at_once):
        x = multiplied(*factors)
        factors = _steps(x, gram(x), scales[done : done + at_once])
    return factors


def _steps(x: Tensor, s: Tensor, scales: Sequence[float]) -> Factors:
    return (None, _one_step(x, s, scales[0])) if len(scales) == 1 else (_polynomial(s, scales), x)


def _one_step(x: Tensor, s: Tensor, scale: float, commuting: bool = False) -> Tensor:
    return symmetric_times(s, x, alpha=-(scale**3) / 2, addend=x, beta=3 * scale / 2, commuting=commuting)


def _polynomial(s: Tensor, scales: Sequence[float]) -> Tensor:
    """The B for two or more steps."""
    p2, p1, p0, r1, r0 = _as_squares(scales[0], scales[1])
    b = squared(squared(s, alpha=p2, addend=s, beta=p1, shift=p0), alpha=scales[0], addend=s, beta=r1, shift=r0)
    if len(scales) == 2:
        return b
    s = symmetric_times(squared(b), s, commuting=True)  # (B X) (B X)^T
    if len(scales) == 3:
        return _one_step(b, s, scales[2], commuting=True)
    return symmetric_times(_polynomial(s, scales[2:]), b, commuting=True)


@functools.lru_cache(maxsize=4096)
def _as_squares(first: float, second: float) -> tuple[float, float, float, float, float]:
    """For two steps B is a quartic, `first (p2 S^2 + p1 S + p0)^2 + r1 S + r0`. Squares cost half a product each."""
    # With T = first^2 S and M = (3 - T) / 2, B = first (3/2 second M - 1/2 second^3 T M^3).
    cube, unit = second**3 / 16, first * first
    c0, c1, c2, c3, c4 = 9 * second / 4, -3 * second / 4 - 27 * cube, 27 * cube, -9 * cube, cube
    p2 = math.sqrt(c4)
    p1 = c3 / (2 * p2)
    p0 = (c2 - p1 * p1) / (2 * p2)
    return p2 * unit * unit, p1 * unit, p0, first * (c1 - 2 * p1 * p0) * unit, first * (c0 - p0 * p0)
