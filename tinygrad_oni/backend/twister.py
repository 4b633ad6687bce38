"""A stream of random bits: a Mersenne Twister, seeded as PyTorch's CPU generator is."""

import math

import numpy as np

from .types import NDArray

_STATE_WORDS = 624


class Twister:
    def __init__(self, seed: int) -> None:
        self.seed, self._bits = seed, np.random.MT19937()
        self._bits.state = np.random.RandomState(seed % 2**32).get_state(legacy=False)  # type: ignore[assignment]
        self.spare_normal = math.nan  # the second of a pair

    def words(self, count: int, wide: bool = False) -> NDArray:
        """Random 32-bit or, if wide, 64-bit numbers, as uint64."""
        raw = self._bits.random_raw(2 * count if wide else count)
        return raw[::2] << 32 | raw[1::2] if wide else raw

    def saved(self) -> NDArray:
        """Its state as bytes."""
        twister = self._bits.state["state"]
        tail = np.array([twister["pos"], self.seed, np.float64(self.spare_normal).view(np.uint64)], np.uint64)
        return np.concatenate([twister["key"], tail]).view(np.uint8)

    def restore(self, saved: bytes) -> None:
        words = np.frombuffer(saved, np.uint64) if len(saved) == 8 * (_STATE_WORDS + 3) else None
        if words is None or words[_STATE_WORDS] > _STATE_WORDS:
            raise RuntimeError("this is not a state that get_state() returned")
        key, (position, self.seed, spare) = words[:-3].astype(np.uint32).tolist(), words[-3:].tolist()
        self._bits.state = {"bit_generator": "MT19937", "state": {"key": key, "pos": position}}
        self.spare_normal = float(np.uint64(spare).view(np.float64))
