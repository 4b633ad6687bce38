"""A reverse-mode autograd engine with PyTorch's API, and layers kept orthogonal by Newton's iteration."""

# ruff: noqa: F401, F403, I001

from math import e, inf, nan, pi

from .tensor import Size as Size, Tensor as Tensor
from . import autograd as autograd
from .autograd import api as _api  # attaches Tensor.backward
from .autograd.mode import (
    enable_grad as enable_grad,
    inference_mode as inference_mode,
    is_grad_enabled as is_grad_enabled,
    no_grad as no_grad,
    set_grad_enabled as set_grad_enabled,
)
from .backend import get_num_threads as get_num_threads, set_num_threads as set_num_threads
from .devices import device as device
from .dtypes import (
    bool as bool,
    dtype as dtype,
    finfo as finfo,
    float32 as float32,
    float64 as float64,
    get_default_dtype as get_default_dtype,
    iinfo as iinfo,
    int8 as int8,
    int16 as int16,
    int32 as int32,
    int64 as int64,
    set_default_dtype as set_default_dtype,
    uint8 as uint8,
)
from .generator import (
    Generator as Generator,
    default_generator as default_generator,
    get_rng_state as get_rng_state,
    initial_seed as initial_seed,
    manual_seed as manual_seed,
    seed as seed,
    set_rng_state as set_rng_state,
)
from .ops.activations import *
from .ops.arithmetic import *
from .ops.comparison import *
from .ops.creation import *
from .ops.einsum import *
from .ops.extremes import *
from .ops.gather import *
from .ops.inspection import *
from .ops.layout import *
from .ops.matmul import *
from .ops.norms import *
from .ops.pieces import *
from .ops.promotion import *
from .ops.random import *
from .ops.rearranging import *
from .ops.reductions import *
from .ops.scans import *
from .ops.selection import *
from .ops.softmax import *
from .ops.triangles import *
from .ops.unary import *
from .ops.views import *
from .ops import duplicating as _duplicating, printing as _printing  # they only attach methods
from .overrides import publish as _publish

lazy from . import (
    cuda as cuda,
    distributed as distributed,
    experiments as experiments,
    linalg as linalg,
    nn as nn,
    optim as optim,
    testing as testing,
    utils as utils,
    viz as viz,
)
lazy from .utils.serialization import load as load, save as save

__version__ = "0.1.0"
float, double, long, int, short = float32, float64, int64, int32, int16

_publish(globals(), f"{__name__}.ops")
