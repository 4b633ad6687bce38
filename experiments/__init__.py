"""Data sets, model recipes, the training loop and the `oni` command."""

from typing import TYPE_CHECKING

from tinygrad_oni._lazy import lazy_attributes

if TYPE_CHECKING:
    from .fully_connected import FullyConnectedNet as FullyConnectedNet
    from .solver import Solver as Solver
    from .trained import load_model as load_model

__getattr__, __dir__ = lazy_attributes(
    __name__, {"FullyConnectedNet": ".fully_connected", "Solver": ".solver", "load_model": ".trained"}
)
