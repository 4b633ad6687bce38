"""The source of random numbers.

It draws from a Mersenne Twister in the way that PyTorch's CPU generator does, so a
seeded program gets the same initial weights and the same shuffles from both libraries.
"""

import math
import operator
import secrets

import numpy as np

from .backend.types import Array
from .devices import DeviceLike, check_device
from .tensor import Tensor, wrap

_NORMAL_BLOCK = 16
_PIECE = 1 << 15
_STATE_WORDS = 624


class Generator:
    """A stream of random numbers, which the random functions take as `generator=`."""

    def __init__(self, device: DeviceLike = None) -> None:
        check_device(device)
        self.manual_seed(67280421310721)  # PyTorch's default

    def manual_seed(self, seed: int) -> Generator:
        self._seed = operator.index(seed) % 2**64
        self._bits = np.random.MT19937()
        self._bits.state = np.random.RandomState(self._seed % 2**32).get_state(legacy=False)  # type: ignore[assignment]
        self._spare_normal = math.nan
        return self

    def seed(self) -> int:
        """Reseed unpredictably, and return the seed."""
        return self.manual_seed(secrets.randbits(53)).initial_seed()

    def initial_seed(self) -> int:
        return self._seed

    def get_state(self) -> Tensor:
        twister = self._bits.state["state"]
        tail = np.array([twister["pos"], self._seed, np.float64(self._spare_normal).view(np.uint64)], np.uint64)
        return wrap(np.concatenate([twister["key"], tail]).view(np.uint8))

    def set_state(self, new_state: Tensor) -> Generator:
        words = np.frombuffer(new_state._array.tobytes(), np.uint8)
        if words.size != 8 * (_STATE_WORDS + 3) or words.view(np.uint64)[_STATE_WORDS] > _STATE_WORDS:
            raise RuntimeError("this is not a state that get_state() returned")
        key, (position, self._seed, spare) = words.view(np.uint64)[:-3], words.view(np.uint64)[-3:].tolist()
        self._bits.state = {
            "bit_generator": "MT19937",
            "state": {"key": key.astype(np.uint32).tolist(), "pos": position},
        }
        self._spare_normal = float(np.uint64(spare).view(np.float64))
        return self

    def words(self, count: int, wide: bool = False) -> Array:
        """Random 32-bit or, if wide, 64-bit numbers, as uint64."""
        raw = self._bits.random_raw(2 * count if wide else count)
        return raw[::2] << 32 | raw[1::2] if wide else raw

    def fill_uniform(self, values: Array) -> Array:
        """Fill a vector from [0, 1)."""
        digits = 24 if values.itemsize == 4 else 53
        for piece in _pieces(values):
            words = self.words(len(piece), wide=digits > 32)
            words &= 2**digits - 1
            piece[:] = words.view(np.int64)
            piece *= 2.0**-digits
        return values

    def fill_normal(self, values: Array) -> Array:
        """Fill a vector from the standard normal distribution, by the Box-Muller transform."""
        count = len(values)
        if count < _NORMAL_BLOCK:
            values[:] = [self._one_normal() for _ in range(count)]
            return values
        for piece in _pieces(values):
            _box_muller(self.fill_uniform(piece)[: len(piece) - len(piece) % _NORMAL_BLOCK])
        if count % _NORMAL_BLOCK:
            _box_muller(self.fill_uniform(values[-_NORMAL_BLOCK:]))
        return values

    def _one_normal(self) -> float:
        value, self._spare_normal = self._spare_normal, math.nan
        if math.isnan(value):
            turn, chance = self.fill_uniform(np.empty(2))
            radius, angle = math.sqrt(-2 * math.log1p(-chance)), 2 * math.pi * turn
            value, self._spare_normal = radius * math.cos(angle), radius * math.sin(angle)
        return value


def _pieces(values: Array) -> list[Array]:
    """Short enough for their temporaries to stay in the cache."""
    return [values[start : start + _PIECE] for start in range(0, len(values), _PIECE)]


def _box_muller(values: Array) -> None:
    halves = values.reshape(-1, 2, _NORMAL_BLOCK // 2)
    radius, angle = np.sqrt(-2 * np.log(1 - halves[:, 0])), 2 * np.pi * halves[:, 1]
    halves[:, 0], halves[:, 1] = radius * np.cos(angle), radius * np.sin(angle)


default_generator = Generator()
default_generator.seed()
manual_seed, seed, initial_seed = default_generator.manual_seed, default_generator.seed, default_generator.initial_seed
get_rng_state, set_rng_state = default_generator.get_state, default_generator.set_state
