"""Element types, and PyTorch's rules for mixing them."""

import builtins
from dataclasses import dataclass
from typing import Any

import numpy as np

from .backend.types import DType, Scalar


class dtype:
    """A tensor's element type. NumPy accepts it wherever it accepts its own."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.dtype: DType = np.dtype(name)
        self.itemsize = self.dtype.itemsize
        self.is_floating_point = self.dtype.kind == "f"

    def __repr__(self) -> str:
        return f"tinygrad_oni.{self.name}"

    def __reduce__(self) -> str:
        return self.name


float32, float64 = dtype("float32"), dtype("float64")
int64, int32, int16, int8, uint8 = map(dtype, ["int64", "int32", "int16", "int8", "uint8"])
bool = dtype("bool")

OURS = {kind.dtype: kind for kind in (float32, float64, int64, int32, int16, int8, uint8, bool)}
type DTypeLike = dtype | DType | type[Any]
_CATEGORY = {"b": 0, "u": 1, "i": 1, "f": 2}
_default = float32


def to_numpy(kind: DTypeLike) -> DType:
    if type(kind) is dtype:
        return kind.dtype
    native = np.dtype(kind).newbyteorder("=")
    if native not in OURS:
        supported = ", ".join(ours.name for ours in OURS.values())
        raise TypeError(f"tensors cannot hold {native}: convert it to one of {supported}")
    return OURS[native].dtype


def get_default_dtype() -> dtype:
    """The dtype that Python floats and new float tensors get."""
    return _default


def set_default_dtype(kind: DTypeLike) -> None:
    global _default
    if to_numpy(kind).kind != "f":
        raise TypeError(f"the default dtype must be float32 or float64, not {kind}")
    _default = OURS[to_numpy(kind)]


def or_default(kind: DTypeLike | None) -> DType:
    return _default.dtype if kind is None else to_numpy(kind)


def of_scalar(value: Scalar) -> DType:
    return bool.dtype if isinstance(value, builtins.bool) else int64.dtype if isinstance(value, int) else _default.dtype


def category(kind: DType) -> int:
    """bool < integer < float."""
    return _CATEGORY[kind.kind]


def promote(a: DType, b: DType) -> DType:
    return np.promote_types(a, b) if category(a) == category(b) else max(a, b, key=category)


@dataclass(init=False)
class finfo:
    """The limits of a float dtype."""

    bits: int
    eps: float
    max: float
    min: float
    tiny: float

    def __init__(self, kind: DTypeLike | None = None) -> None:
        limits = np.finfo(or_default(kind))
        self.bits = limits.bits
        self.eps, self.max, self.min, self.tiny = map(float, (limits.eps, limits.max, limits.min, limits.tiny))


def iinfo(kind: DTypeLike) -> np.iinfo[Any]:
    """The limits of an integer dtype."""
    return np.iinfo(to_numpy(kind))
