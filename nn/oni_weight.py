"""What ONI layers and the `oni` parametrization share: the settings, their place in a state dict, and the weight."""

import math
from typing import Any, TypedDict

import tinygrad_oni as oni
from tinygrad_oni import Tensor
from tinygrad_oni.autograd.reuse import Reused

from .functional.oni import check_settings, orthogonalize
from .module import Module
from .parameter import Parameter

RECORD = "oni_settings"  # the key of six float64 numbers: SETTINGS, with -1 for no iterations, then `_within_groups`
SETTINGS = "iterations", "tolerance", "scale", "center", "oni_groups"
RELU_SCALE = math.sqrt(2)


class Settings(TypedDict, total=False):
    """The keywords of every ONI layer. `ONIWeight._configure` has their defaults."""

    iterations: int | None
    tolerance: float
    scale: float
    learnable_gain: bool
    center: bool
    oni_groups: int


class ONIWeight(Module):
    """Computes scale * gain * orthogonalize(z) from a free tensor z."""

    gain: Parameter | None
    groups = 1  # of a convolution. Their rows never meet, so each is treated alone
    _within_groups = True

    def _configure(
        self,
        z: Tensor,
        *,
        iterations: int | None = None,
        tolerance: float = 0.01,
        scale: float = RELU_SCALE,
        learnable_gain: bool = True,
        center: bool = False,
        oni_groups: int = 1,
    ) -> None:
        rows = self._as_rows(z.detach())
        check_settings(rows, iterations, tolerance, oni_groups)
        self.iterations, self.tolerance, self.scale = iterations, tolerance, scale
        self.center, self.oni_groups, self._reused = bool(center), oni_groups, Reused()
        self._parameters.pop("gain", None)  # it comes last
        gain = Parameter(oni.ones(len(rows), dtype=z.dtype), z.requires_grad) if learnable_gain else None
        self.register_parameter("gain", gain)

    def _as_rows(self, weight: Tensor) -> Tensor:
        """The weight with its outputs along dimension 0. Applied twice, it gives the weight back."""
        raise NotImplementedError

    def _blocks(self) -> int:
        return math.lcm(self.oni_groups, self.groups if self._within_groups else 1)

    def _orthogonal_rows(self, z: Tensor) -> Tensor:
        rows, blocks = self._as_rows(z), self._blocks()
        return orthogonalize(rows, self.iterations, tolerance=self.tolerance, center=self.center, groups=blocks)

    def _scaled(self, rows: Tensor) -> Tensor:
        gain = self.gain
        if gain is None:
            return rows if self.scale == 1 else rows * self.scale
        return rows * (self.scale * gain).view(-1, *[1] * (rows.ndim - 1))

    def _effective(self, z: Tensor) -> Tensor:
        return self._as_rows(self._scaled(self._orthogonal_rows(z)))

    def _once(self, z: Tensor, compute: Any) -> Any:
        """`compute(z)`, which gives a tuple, or what it gave before if nothing has changed since."""
        sources = [z] if (gain := self.gain) is None else [z, gain]
        return self._reused.get((compute.__name__, *self._settings()), sources, lambda: compute(z))

    def _whole(self, z: Tensor) -> tuple[Tensor]:
        return (self._effective(z),)

    # The state dict

    def _settings(self) -> list[Any]:
        return [getattr(self, name) for name in (*SETTINGS, "_within_groups")]

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        numbers = [-1 if value is None else float(value) for value in self._settings()]
        destination[prefix + RECORD] = oni.tensor(numbers, dtype=oni.float64)

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict[str, Any],
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        record, missing_before = state_dict.get(prefix + RECORD), len(missing_keys)
        entries = {key: value for key, value in state_dict.items() if key != prefix + RECORD}
        super()._load_from_state_dict(
            entries, prefix, local_metadata, strict, missing_keys, unexpected_keys, error_msgs
        )
        if record is not None:
            if not self._restore_settings(record):
                error_msgs.append(f"{prefix}{RECORD} holds no valid settings: {record!r}")
        elif len(missing_keys) > missing_before or "version" in local_metadata or not self._assume_first_release():
            missing_keys.append(prefix + RECORD)

    def _restore_settings(self, record: Any) -> bool:
        if not (isinstance(record, Tensor) and record.shape == (6,) and record.isfinite().all()):
            return False
        iterations, tolerance, scale, center, blocks, within_groups = record.tolist()
        if not (0 < tolerance < 1 and blocks >= 0.5):
            return False
        # Rounded, since users average state dicts.
        self.iterations = None if iterations < -0.5 else round(iterations)
        self.tolerance, self.scale, self.oni_groups = tolerance, scale, round(blocks)
        self.center, self._within_groups = center > 0.5, within_groups > 0.5
        return True

    def _assume_first_release(self) -> bool:
        """For a state with neither settings nor versions, as 0.1.0 wrote them. Says if it could be one."""
        return False
