"""Names for the values that cross the backend's boundary."""

from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[tuple[Any, ...], np.dtype[Any]]
DType: TypeAlias = np.dtype[Any]
Scalar: TypeAlias = bool | int | float
Shape: TypeAlias = tuple[int, ...]
