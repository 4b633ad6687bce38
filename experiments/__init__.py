"""Data sets, model recipes, the training loop and the `oni` command."""

lazy from .fully_connected import FullyConnectedNet as FullyConnectedNet
lazy from .solver import Solver as Solver
lazy from .trained import load_model as load_model
