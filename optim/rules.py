"""The update rules as functions on NumPy arrays, in the convention of Stanford's CS231n.

`rule(w, dw, config)` returns `(next_w, config)`. It leaves `w` alone, and keeps its state in `config`.
"""

from typing import Any

import numpy as np

from tinygrad_oni.backend.types import NDArray
from tinygrad_oni.conversion import to_ndarray

from . import kernels

type Config = dict[str, Any]


def _start(
    w: NDArray, dw: NDArray, config: Config | None, state: tuple[str, ...], **defaults: float
) -> tuple[NDArray, NDArray, Config]:
    """Copies that the kernel may overwrite, and the config with its gaps filled."""
    config = {} if config is None else config
    if unknown := config.keys() - defaults.keys() - set(state):
        raise ValueError(f"this rule has no setting {', '.join(sorted(unknown))}: it takes {', '.join(defaults)}")
    w = np.asarray(w)
    dtype = np.dtype(np.float32 if w.dtype.type is np.float32 else np.float64)
    arrays = {"dw": to_ndarray(dw, dtype)} | {name: to_ndarray(config[name], dtype) for name in state if name in config}
    for name, array in arrays.items():
        if array.shape != w.shape:
            raise ValueError(f"w has shape {w.shape}, but {name} has shape {array.shape}")
    config.update(
        defaults | config | {name: arrays[name] if name in arrays else np.zeros(w.shape, dtype) for name in state}
    )
    return to_ndarray(w, dtype), arrays["dw"], config


def sgd(w: NDArray, dw: NDArray, config: Config | None = None) -> tuple[NDArray, Config]:
    """w - learning_rate dw."""
    w, dw, config = _start(w, dw, config, (), learning_rate=1e-2)
    kernels.sgd(w, dw, config["learning_rate"])
    return w, config


def sgd_momentum(w: NDArray, dw: NDArray, config: Config | None = None) -> tuple[NDArray, Config]:
    """w + velocity, where velocity = momentum velocity - learning_rate dw."""
    w, dw, config = _start(w, dw, config, ("velocity",), learning_rate=1e-2, momentum=0.9)
    kernels.momentum(w, config["velocity"], dw, config["momentum"], -config["learning_rate"], 1.0)
    return w, config


def rmsprop(w: NDArray, dw: NDArray, config: Config | None = None) -> tuple[NDArray, Config]:
    """w - learning_rate dw / (sqrt(cache) + epsilon), where cache is a moving average of dw^2."""
    w, dw, config = _start(w, dw, config, ("cache",), learning_rate=1e-2, decay_rate=0.99, epsilon=1e-8)
    keep = config["decay_rate"]
    kernels.rmsprop(w, config["cache"], dw, config["learning_rate"], keep, 1 - keep, config["epsilon"])
    return w, config


def adam(w: NDArray, dw: NDArray, config: Config | None = None) -> tuple[NDArray, Config]:
    """Adam, with the moving averages `m` and `v` and the step count `t`."""
    w, dw, config = _start(w, dw, config, ("m", "v"), learning_rate=1e-3, beta1=0.9, beta2=0.999, epsilon=1e-8, t=0)
    config["t"] += 1
    update = kernels.adam(*[config[key] for key in ("learning_rate", "beta1", "beta2", "epsilon")])
    update((w, config["m"], config["v"]), dw, config["t"])
    return w, config
