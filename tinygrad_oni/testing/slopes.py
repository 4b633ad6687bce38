"""Deciding whether a gradient is wrong at a point, without being fooled by kinks or rounding."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..autograd.functional import pull_back
from ..backend.types import NDArray
from ..tensor import Tensor
from .jacobians import displaced, flat_values, float_outputs, one_hot, split_like

STEPS = 1e-5, 1e-3  # a mismatch must show at both: rounding spoils the first, curvature the second
NEARBY = 1e-2
CONFIRMATIONS = 2
MOST_ELEMENTS_TRIED = 256


@dataclass
class Mismatch:
    position: int | None  # in the variables, laid end to end; None if no single element shows it
    expected: float
    actual: float


class Slopes:
    """The slopes of sum(upstream * evaluate()) as the variables move, by backward and by finite differences."""

    def __init__(
        self, evaluate: Callable[[], Any], variables: Sequence[Tensor], upstream: NDArray, rtol: float, atol: float
    ) -> None:
        self.evaluate, self.variables, self.upstream, self.rtol, self.atol = evaluate, variables, upstream, rtol, atol
        self.conclusive = False  # whether any comparison was sharp enough to have failed

    def gradient(self) -> NDArray:
        outputs = float_outputs(self.evaluate())
        return flat_values(pull_back(outputs, self.variables, split_like(self.upstream, outputs)))

    def _values_at(self, offset: NDArray) -> NDArray:
        with displaced(self.variables, offset):
            values = flat_values(self.evaluate())
        return values if values.shape == self.upstream.shape else np.full(self.upstream.shape, np.nan)

    def _estimate(self, direction: NDArray, step: float) -> tuple[float, float]:
        """The slope, and a bound on its error that grows large near a kink or a jump."""
        far_left, left, middle, right, far_right = (self._values_at(k * step / 2 * direction) for k in range(-2, 3))
        coarse, fine = (far_right - far_left) / (2 * step), (right - left) / step
        # On a smooth function the difference between the two one-sided slopes halves with the step.
        bend = 4 * (right - 2 * middle + left) / step - (far_right - 2 * middle + far_left) / step
        rounding = 8 * np.finfo(float).eps * np.abs(middle) / step
        return self.upstream @ (4 * fine - coarse) / 3, np.abs(self.upstream) @ (
            4 * (np.abs(fine - coarse) + np.abs(bend)) + rounding
        )

    def _compare(self, direction: NDArray, actual: float) -> tuple[float, float] | None:
        """The true slope and the backward pass's, if they differ."""
        estimates = []
        for step in STEPS:
            expected, doubt = self._estimate(direction, step)
            sharp = doubt <= 1e-3 * (1 + abs(expected))
            self.conclusive |= bool(sharp)
            if not (
                abs(actual - expected) > self.atol + self.rtol * abs(expected) + doubt if np.isfinite(actual) else sharp
            ):
                return None
            estimates.append(expected)
        return estimates[0], actual

    def _along(self, direction: NDArray, gradient: NDArray) -> tuple[float, float] | None:
        moving = direction != 0
        return self._compare(direction, gradient[moving] @ direction[moving])

    def _persists_nearby(self, direction: NDArray, rng: np.random.Generator) -> bool:
        """Where kinks cancel, as in relu(x) - relu(-x) at 0, any engine is wrong at that one point alone."""
        confirmed = 0
        for _ in range(4 * CONFIRMATIONS):
            with displaced(self.variables, rng.uniform(-NEARBY, NEARBY, direction.size)):
                confirmed += self._along(direction, self.gradient()) is not None
            if confirmed == CONFIRMATIONS:
                return True
        return False

    def find_mismatch(self, rng: np.random.Generator) -> Mismatch | None:
        """Tries one random direction, which is cheap, and looks for the element only if that fails."""
        with np.errstate(all="ignore"):
            gradient = self.gradient()
            direction = rng.choice([-1, 1], gradient.size) * rng.uniform(0.5, 1, gradient.size)
            overall = self._along(direction, gradient)
            if overall is None or (np.isfinite(overall[1]) and not self._persists_nearby(direction, rng)):
                return None
            for position in np.argsort(np.isfinite(gradient), stable=True)[:MOST_ELEMENTS_TRIED]:
                if found := self._along(one_hot(gradient.size, position), gradient):
                    return Mismatch(int(position), *found)
            return Mismatch(None, *overall)
