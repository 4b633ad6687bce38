"""Layers, losses and the Module class that they are built on."""

# ruff: noqa: F403

from . import functional as functional, init as init
from .containers import (
    ModuleDict as ModuleDict,
    ModuleList as ModuleList,
    ParameterDict as ParameterDict,
    ParameterList as ParameterList,
    Sequential as Sequential,
)
from .linear import Identity as Identity, Linear as Linear
from .module import Module as Module
from .oni import ONILinear as ONILinear
from .parameter import Parameter as Parameter
from .stateless import *
