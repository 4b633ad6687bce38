"""What training needs to know when `mpiexec` runs it. In a lone process each of these does the obvious."""

import io
from typing import Any

import numpy as np

import tinygrad_oni as oni
from tinygrad_oni import distributed


def count() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


def is_first() -> bool:
    """The first rank alone prints, reads checkpoints and writes files, so hosts need no common disk."""
    return count() == 1 or distributed.get_rank() == 0


def my_share() -> slice:
    return slice(distributed.get_rank() if count() > 1 else 0, None, count())


def summed(*numbers: float) -> list[float]:
    if count() == 1:
        return list(numbers)
    totals = oni.tensor(numbers, dtype=oni.float64)
    distributed.all_reduce(totals)
    return list(totals.tolist())


def from_first(value: Any) -> Any:
    """The first rank's value, which must be something that `save` can write."""
    if count() == 1:
        return value
    file = io.BytesIO()
    oni.save(value, file)
    size = int(summed(file.tell() * is_first())[0])
    data = oni.tensor(np.resize(np.frombuffer(file.getvalue(), np.uint8), size))
    distributed.broadcast(data, 0)
    return oni.load(io.BytesIO(data.numpy().tobytes()))
