"""Whole models from ONI back to plain weights."""

import copy
from collections.abc import Iterable
from typing import Any

from tinygrad_oni import Tensor, no_grad

from .linear import Affine
from .module import Module
from .oni_weight import SETTINGS, ONIWeight
from .parameter import Parameter
from .utils.parametrizations import ONI
from .utils.parametrize import is_parametrized


def to_plain(model: Module) -> Module:
    """A copy in which every ONI weight is a plain one with its present value, so the outputs are the same."""
    converted = copy.deepcopy(model)
    for module in list(converted.modules()):
        is_layer = isinstance(module, ONIWeight) and isinstance(module, Affine)
        for name in list(module.parametrizations) if is_parametrized(module) else ():
            if is_layer or any(isinstance(step, ONI) for step in module.parametrizations[name]):
                _replace_weight(module, name, getattr(module, name))
        if is_layer:
            _become_plain(module)
    return converted


def _replace_weight(module: Module, name: str, value: Tensor) -> None:
    """With a parameter of its own, since the free one may be tied to another layer's."""
    plain = Parameter(value.detach().clone(), any(p.requires_grad for p in _sources(module, name)))
    if is_parametrized(module, name):
        del module.parametrizations[name], module._computed[name]
        if not is_parametrized(module):
            del module.parametrizations
    setattr(module, name, plain)


def _sources(module: Module, name: str) -> Iterable[Tensor]:
    return module.parametrizations[name].parameters() if is_parametrized(module, name) else [getattr(module, name)]


def _become_plain(layer: Any) -> None:
    if "_plain" not in vars(type(layer)):
        raise TypeError(f"{type(layer).__name__} extends an ONI layer, so it has no plain counterpart")
    _replace_weight(layer, "weight", no_grad()(layer.effective_weight)().contiguous())
    del layer.gain
    for name in *SETTINGS, "_reused", "_within_groups", "_center_was_given", "_scale_was_fitted":
        vars(layer).pop(name, None)
    layer.__class__ = layer._plain
