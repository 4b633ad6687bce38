"""Layers, losses and the Module class that they are built on."""

# ruff: noqa: F403

from . import functional as functional
from . import init as init
from .containers import ModuleDict as ModuleDict
from .containers import ModuleList as ModuleList
from .containers import ParameterDict as ParameterDict
from .containers import ParameterList as ParameterList
from .containers import Sequential as Sequential
from .linear import Identity as Identity
from .linear import Linear as Linear
from .module import Module as Module
from .oni import ONILinear as ONILinear
from .parameter import Parameter as Parameter
from .stateless import *
