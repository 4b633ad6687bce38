"""Update rules, as PyTorch's classes and as CS231n's functions."""

from . import lr_scheduler
from .muon import Muon
from .optimizer import Optimizer
from .optimizers import SGD, Adagrad, Adam, AdamW, RMSprop
from .rules import adam, rmsprop, sgd, sgd_momentum

__all__ = [
    "SGD",
    "Adagrad",
    "Adam",
    "AdamW",
    "Muon",
    "Optimizer",
    "RMSprop",
    "adam",
    "lr_scheduler",
    "rmsprop",
    "sgd",
    "sgd_momentum",
]
