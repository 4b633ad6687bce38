"""Comparing tensors in tests."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..conversion import to_ndarray

_TOLERANCES = {"float32": (1.3e-6, 1e-5), "float64": (1e-7, 1e-7)}


def assert_close(
    actual: Any,
    expected: Any,
    *,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = False,
    check_dtype: bool = True,
    msg: str | None = None,
) -> None:
    """Raise AssertionError unless tensors, or lists or dicts of them, agree. The default tolerances are PyTorch's."""
    if (rtol is None) != (atol is None):
        raise ValueError("give both rtol and atol, or neither")
    if isinstance(expected, Mapping | list | tuple):
        keys = [sorted(x) if isinstance(x, Mapping) else list(range(len(x))) for x in (actual, expected)]
        if keys[0] != keys[1]:
            raise AssertionError(msg or f"the keys {keys[0]} are not {keys[1]}")
        for key in keys[0]:
            assert_close(
                actual[key], expected[key], rtol=rtol, atol=atol, equal_nan=equal_nan, check_dtype=check_dtype, msg=msg
            )
        return
    a, b = (to_ndarray(np.float64(x) if type(x) is float else x) for x in (actual, expected))
    if a.shape != b.shape or (check_dtype and a.dtype != b.dtype):
        raise AssertionError(msg or f"got {a.dtype} of shape {a.shape}, but expected {b.dtype} of shape {b.shape}")
    if rtol is None or atol is None:
        rtol, atol = max(_TOLERANCES.get(x.dtype.name, (0.0, 0.0)) for x in (a, b))
    np.testing.assert_allclose(a, b, rtol, atol, equal_nan, msg or "")
