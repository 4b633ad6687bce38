"""Layers, losses and the Module class that they are built on."""

# ruff: noqa: F403

from . import functional as functional, init as init, parallel as parallel, utils as utils
from .containers import (
    ModuleDict as ModuleDict,
    ModuleList as ModuleList,
    ParameterDict as ParameterDict,
    ParameterList as ParameterList,
    Sequential as Sequential,
)
from .convolution import (
    Conv1d as Conv1d,
    Conv2d as Conv2d,
    ConvTranspose1d as ConvTranspose1d,
    ConvTranspose2d as ConvTranspose2d,
)
from .linear import Identity as Identity, Linear as Linear
from .lookup import Embedding as Embedding, PReLU as PReLU
from .module import Module as Module
from .normalization import (
    BatchNorm1d as BatchNorm1d,
    BatchNorm2d as BatchNorm2d,
    GroupNorm as GroupNorm,
    InstanceNorm1d as InstanceNorm1d,
    InstanceNorm2d as InstanceNorm2d,
    LayerNorm as LayerNorm,
    RMSNorm as RMSNorm,
)
from .oni import (
    ONIConv1d as ONIConv1d,
    ONIConv2d as ONIConv2d,
    ONIConvTranspose2d as ONIConvTranspose2d,
    ONILinear as ONILinear,
)
from .oni_conversion import to_oni as to_oni
from .oni_removal import to_plain as to_plain
from .parameter import Buffer as Buffer, Parameter as Parameter
from .recurrent import (
    GRU as GRU,
    LSTM as LSTM,
    RNN as RNN,
    GRUCell as GRUCell,
    LSTMCell as LSTMCell,
    RNNCell as RNNCell,
)
from .stateless import *
from .transformer import (
    MultiheadAttention as MultiheadAttention,
    TransformerEncoder as TransformerEncoder,
    TransformerEncoderLayer as TransformerEncoderLayer,
)
