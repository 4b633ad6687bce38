"""The layers and losses as plain functions."""

# ruff: noqa: F403

from tinygrad_oni.overrides import publish as _publish

from .activations import *
from .attention import *
from .classification import *
from .convolution import *
from .dropout import *
from .embedding import *
from .linear import *
from .losses import *
from .normalization import *
from .oni import *
from .pooling import *
from .spatial import *

_publish(globals(), __name__)
