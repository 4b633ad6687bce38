"""Loads kernels on first use, so that importing the package does not import Numba."""

import importlib
from collections.abc import Callable
from typing import Any

from ..types import FLOATS, DType
from .building import building
from .threads import current_team

KERNEL_DTYPES = FLOATS


class Kernels(dict[DType, Callable[..., Any]]):
    """`Kernels("module", "name")[dtype]` is that kernel's compiled entry point.

    With further arguments, the name is that of a function which makes the kernel from them.
    """

    def __init__(self, module: str, name: str, *arguments: Any) -> None:
        self.module, self.name, self.arguments = module, name, arguments

    def __missing__(self, dtype: DType) -> Callable[..., Any]:
        current_team()  # every kernel links against the team's code
        with building():
            if dtype not in self:  # another thread may have come first
                found = getattr(importlib.import_module(f"{__package__}.kernels.{self.module}"), self.name)
                self.kernel = found(*self.arguments) if self.arguments else found  # it owns the machine code
                self[dtype] = self.kernel.build(dtype)
        return self[dtype]
