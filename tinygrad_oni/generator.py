"""The source of random numbers. A seed gives the same ones as in PyTorch."""

import operator
import secrets

from . import backend
from .backend.twister import Twister
from .devices import DeviceLike, check_device
from .tensor import Tensor, wrap


class Generator:
    """A stream of random numbers, which the random functions take as `generator=`."""

    def __init__(self, device: DeviceLike = None) -> None:
        check_device(device)
        self.manual_seed(67280421310721)  # PyTorch's default

    def manual_seed(self, seed: int) -> Generator:
        self._stream = Twister(operator.index(seed) % 2**64)
        return self

    def seed(self) -> int:
        """Reseed unpredictably, and return the seed."""
        return self.manual_seed(secrets.randbits(53)).initial_seed()

    def initial_seed(self) -> int:
        return self._stream.seed

    def get_state(self) -> Tensor:
        return wrap(backend.from_numpy(self._stream.saved()))

    def set_state(self, new_state: Tensor) -> Generator:
        self._stream.restore(backend.read(new_state._array).tobytes())
        return self


default_generator = Generator()
default_generator.seed()
manual_seed, seed, initial_seed = default_generator.manual_seed, default_generator.seed, default_generator.initial_seed
get_rng_state, set_rng_state = default_generator.get_state, default_generator.set_state
