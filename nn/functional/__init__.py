"""The layers and losses as plain functions."""

# ruff: noqa: F403

from .activations import *
from .classification import *
from .convolution import *
from .linear import *
from .oni import *
