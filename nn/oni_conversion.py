"""Whole models to ONI."""

import copy
import functools
import warnings
from collections.abc import Iterable
from typing import Any

from tinygrad_oni import Tensor, no_grad

from . import init
from .linear import Affine
from .module import Module
from .normalization import _Normalization
from .oni import ONI_LAYERS
from .oni_weight import ONIWeight
from .recurrent import _Recurrent
from .registries import joined
from .transformer import MultiheadAttention
from .utils.parametrizations import ONI
from .utils.parametrize import is_parametrized, register_parametrization, remove_parametrizations

type Exclusion = str | Module | type[Module]


def to_oni(model: Module, exclude: Iterable[Exclusion] | Exclusion = (), **settings: Any) -> Module:
    """A copy whose linear, convolution, attention and recurrent weights are ONI's, with a layer's keywords.

    The old weights become the free matrices, and scale and gains keep the length of each row. `exclude` takes paths,
    modules and classes. A warning names any other matrix that is left as it was.
    """
    excluded, converted = _excluded_parameters(model, exclude), copy.deepcopy(model)
    left = []
    for path, module in list(converted.named_modules()):
        if isinstance(module, ONIWeight | _Normalization) or _holds_onis_original(module):
            continue
        parts, order = _stacked_parts(module), list(module._parameters)
        for name, weight in list(module._parameters.items()):
            if weight is None or weight.ndim < 2 or joined(path, name) in excluded:
                continue
            if name not in parts:
                left.append(joined(path, name))
            elif type(module) in ONI_LAYERS:
                _become_oni(module, joined(path, name), settings)
            else:
                blocks = {"oni_groups": parts[name] * settings.get("oni_groups", 1)}
                _fit(step := ONI(module, name, **settings | blocks), weight, joined(path, name), settings)
                register_parametrization(module, name, step)
                module.register_load_state_dict_pre_hook(functools.partial(_accept_plain_weight, name, order))
    if left:
        warnings.warn(
            f"to_oni left {', '.join(left)} unconverted: exclude them, or use parametrizations.oni", stacklevel=2
        )
    return converted


def _excluded_parameters(model: Module, exclude: Any) -> set[str]:
    parameters = dict(model.named_parameters(remove_duplicate=False))
    modules, found = dict(model.named_modules(remove_duplicate=False)), set[int]()
    for item in [exclude] if isinstance(exclude, str | type | Module) else exclude:
        chosen = [
            m for path, m in modules.items() if (isinstance(m, item) if isinstance(item, type) else item in (m, path))
        ]
        tensors = [parameters[item]] if item in parameters else [p for module in chosen for p in module.parameters()]
        if not (chosen or tensors or isinstance(item, type)):
            raise ValueError(f"cannot exclude {item!r}, which is not in the model")
        found.update(map(id, tensors))
    return {path for path, parameter in parameters.items() if id(parameter) in found}


def _holds_onis_original(module: Module) -> bool:
    return "original" in module._parameters and any(isinstance(step, ONI) for step in module.children())


def _stacked_parts(module: Module) -> dict[str, int]:
    """The weights that can be converted, and how many matrices each is a stack of."""
    if isinstance(module, _Recurrent):
        return {name: module._cell.gates for name in module._parameters if name.startswith(("weight_ih", "weight_hh"))}
    if isinstance(module, MultiheadAttention):
        return {"in_proj_weight": 3, "q_proj_weight": 1, "k_proj_weight": 1, "v_proj_weight": 1}
    return {"weight": 1} if isinstance(module, Affine) else {}


def _become_oni(layer: Any, path: str, settings: dict[str, Any]) -> None:
    layer.__class__ = ONI_LAYERS[type(layer)]
    layer._configure(layer.weight, **settings)
    _fit(layer, layer.weight, path, settings)
    layer._scale_was_fitted = "scale" not in settings


@no_grad()
def _fit(owner: ONIWeight, z: Tensor, path: str, settings: dict[str, Any]) -> None:
    """Give the rows their old lengths, or without gains the same in the mean square. A given scale stays."""
    wanted = owner._as_rows(z).flatten(1).norm(dim=1)
    if not wanted.any():  # as at the end of a residual branch. Gains of 0 keep that, and can still learn
        if owner.gain is None:
            raise ValueError(f"{path} is zero, which no orthogonal weight is without a gain: exclude it")
        init.orthogonal_(z)
    found = owner._orthogonal_rows(z).flatten(1).norm(dim=1)
    if "scale" not in settings:
        owner.scale = (wanted.norm() / found.norm()).nan_to_num(0, 0).item() or 1.0
    if owner.gain is not None:
        owner.gain.copy_((wanted / (owner.scale * found)).nan_to_num(0, 0))


def _accept_plain_weight(
    name: str, order: list[str], module: Module, state: dict[str, Any], prefix: str, *_: Any
) -> None:
    """Version 0.1.0 left this weight unconverted, so to compute what such a state did, it becomes plain again."""
    if prefix + name in state and is_parametrized(module, name) and isinstance(module.parametrizations[name][0], ONI):
        remove_parametrizations(module, name, leave_parametrized=False)
        for key in [key for key in order if key in module._parameters]:  # an optimizer's state goes by position
            module._parameters[key] = module._parameters.pop(key)
