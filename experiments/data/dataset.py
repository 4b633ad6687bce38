"""Labelled examples in memory."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tinygrad_oni import Tensor, from_numpy
from tinygrad_oni.backend.types import NDArray

from ..errors import RunError

MAX_BYTES = 2**32  # of one data set in memory
HELD_OUT_EVERY = 5


@dataclass(frozen=True)
class Split:
    inputs: NDArray  # (count, channels, height, width) for images, which stay bytes until they are used
    labels: NDArray

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: slice | NDArray) -> Split:
        return Split(self.inputs[rows], self.labels[rows])


def hold_out(name: str, everything: Split) -> tuple[Split, Split]:
    """Training and test examples, for data that comes undivided. Each class gives its share, the same on every run."""
    if len(everything.inputs) != len(everything):
        raise RunError(f"{name} has {len(everything.inputs):,} examples and {len(everything):,} labels for them")
    shuffled = np.random.RandomState(0).permutation(len(everything))
    by_class, held = shuffled[everything.labels[shuffled].argsort(stable=True)], np.zeros(len(everything), bool)
    held[by_class[HELD_OUT_EVERY - 1 :: HELD_OUT_EVERY]] = True
    return everything[~held], everything[held]


@dataclass(frozen=True)
class Dataset:
    name: str
    train: Split
    test: Split
    classes: tuple[str, ...]

    def __post_init__(self) -> None:
        for part, split in ("training", self.train), ("test", self.test):
            if len(split.inputs) != len(split) or not len(split):
                raise RunError(
                    f"{self.name} has {len(split.inputs):,} {part} examples and {len(split):,} labels for them"
                )
            if split.labels.min() < 0 or split.labels.max() >= len(self.classes):
                raise RunError(f"{self.name} has {part} labels outside 0 to {len(self.classes) - 1}")
        if len(self.classes) < 2:
            raise RunError(f"{self.name} has only the class {self.classes[0]!r}, so there is nothing to tell apart")
        if self.shape != self.test.inputs.shape[1:] or not self.train.inputs.size:
            raise RunError(
                f"{self.name} has training examples of shape {self.shape} and test ones of {self.test.inputs.shape[1:]}"
            )

    @property
    def shape(self) -> tuple[int, ...]:
        return self.train.inputs.shape[1:]

    @cached_property
    def moments(self) -> tuple[NDArray, NDArray]:
        """The training set's mean and deviation for each channel, or for each feature of a table."""
        inputs = self.train.inputs
        axes = (0, *range(2, inputs.ndim))
        chunks = np.array_split(inputs, 1 + inputs.size // 2**20)  # so that the floats never exist all at once
        count = inputs.size / inputs.shape[1]
        mean = sum(chunk.sum(axes, float, keepdims=True) for chunk in chunks) / count
        variance = sum(np.square(chunk - mean).sum(axes, keepdims=True) for chunk in chunks) / count
        return np.float32(mean), np.float32(np.where(variance > 0, np.sqrt(variance), 1))  # type: ignore[return-value]

    def standardised(self, inputs: NDArray) -> Tensor:
        mean, deviation = self.moments
        return (from_numpy(inputs).float() - from_numpy(mean)) / from_numpy(deviation)

    @cached_property
    def fingerprint(self) -> str:
        """Tells a resumed run whether it has the same data."""
        digest = hashlib.sha256()
        for array in self.train.inputs, self.train.labels, self.test.inputs, self.test.labels:
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()[:16]
