"""NumPy without floating-point warnings: for tensors, inf and NaN are ordinary values."""

import contextvars
from collections.abc import Callable
from typing import Any

import numpy as np

# NumPy keeps its error state in a context variable. Entering a prepared context costs
# a tenth of `np.errstate`, and a copy can be entered by any thread.
QUIET = contextvars.Context()
QUIET.run(np.seterr, all="ignore")


def quietly[Result](function: Callable[..., Result], *arguments: Any, **options: Any) -> Result:
    return QUIET.copy().run(function, *arguments, **options)
