"""Random numbers, drawn from the bits in the way that PyTorch does, so that a seeded program gets the same ones."""

import math

import numpy as np

from ..twister import Twister
from ..types import Distribution, NDArray

_NORMAL_BLOCK = 16
_PIECE = 1 << 15


def draw(target: NDArray, stream: Twister, distribution: Distribution, low: int = 0, span: int = 0) -> None:
    values = target.reshape(-1, copy=False)
    if distribution == "integers":
        for piece in _pieces(values):
            piece[:] = (stream.words(len(piece), wide=span >= 2**28) % np.uint64(span)).view(np.int64) + low
    else:
        {"uniform": _uniform, "normal": _normal, "permutation": _permutation}[distribution](values, stream)


def _uniform(values: NDArray, stream: Twister) -> NDArray:
    digits = 24 if values.itemsize == 4 else 53
    for piece in _pieces(values):
        words = stream.words(len(piece), wide=digits > 32)
        words &= 2**digits - 1
        piece[:] = words.view(np.int64)
        piece *= 2.0**-digits
    return values


def _normal(values: NDArray, stream: Twister) -> NDArray:
    count = len(values)
    if count < _NORMAL_BLOCK:
        values[:] = [_one_normal(stream) for _ in range(count)]
        return values
    for piece in _pieces(values):
        _box_muller(_uniform(piece, stream)[: len(piece) - len(piece) % _NORMAL_BLOCK])
    if count % _NORMAL_BLOCK:
        _box_muller(_uniform(values[-_NORMAL_BLOCK:], stream))
    return values


def _one_normal(stream: Twister) -> float:
    value, stream.spare_normal = stream.spare_normal, math.nan
    if math.isnan(value):
        turn, chance = _uniform(np.empty(2), stream)
        radius, angle = math.sqrt(-2 * math.log1p(-chance)), 2 * math.pi * turn
        value, stream.spare_normal = radius * math.cos(angle), radius * math.sin(angle)
    return value


def _permutation(values: NDArray, stream: Twister) -> NDArray:
    order, choices = list(range(len(values))), np.arange(len(values), 1, -1, dtype=np.uint64)
    for i, jump in enumerate((stream.words(len(choices)) % choices).tolist()):
        order[i], order[i + jump] = order[i + jump], order[i]
    values[:] = order
    return values


def _pieces(values: NDArray) -> list[NDArray]:
    """Short enough for their temporaries to stay in the cache."""
    return [values[start : start + _PIECE] for start in range(0, len(values), _PIECE)]


def _box_muller(values: NDArray) -> None:
    halves = values.reshape(-1, 2, _NORMAL_BLOCK // 2)
    radius, angle = np.sqrt(-2 * np.log(1 - halves[:, 0])), 2 * np.pi * halves[:, 1]
    halves[:, 0], halves[:, 1] = radius * np.cos(angle), radius * np.sin(angle)
