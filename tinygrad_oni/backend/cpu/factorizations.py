"""Inverses, determinants and factorisations, by NumPy's LAPACK."""

from typing import Any

import numpy as np

from ..types import Decomposition, LinAlgError, NDArray
from .quiet import quietly


def decompose(name: Decomposition, a: NDArray, *arguments: Any) -> tuple[NDArray, ...]:
    if name in ("svd", "svdvals") and not np.isfinite(a).all():  # LAPACK may never return
        raise LinAlgError(f"linalg.{name} cannot take a matrix that holds inf or NaN")
    try:
        result = quietly(getattr(np.linalg, name), a, *arguments)
    except np.linalg.LinAlgError as error:
        raise LinAlgError(f"linalg.{name}: {error}") from None
    return tuple(map(np.asarray, result if isinstance(result, tuple) else [result]))
