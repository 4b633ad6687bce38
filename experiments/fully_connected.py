"""FullyConnectedNet, with the interface of Stanford's CS231n and gradients from the engine."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

import tinygrad_oni as oni
from tinygrad_oni import Tensor
from tinygrad_oni.backend.types import NDArray
from tinygrad_oni.nn import functional as F
from tinygrad_oni.ops.arguments import expect_choice


class FullyConnectedNet:
    """{affine, [batchnorm | layernorm], ReLU, [dropout]} for each hidden layer, and then affine and softmax loss.

    `params` maps W1 (fan_in, fan_out), b1, gamma1, beta1, ... to NumPy arrays, which every call reads afresh.
    Random numbers come from `numpy.random`. A `seed` fixes the weights and makes every dropout mask
    the same, which numeric gradient checks need.
    """

    def __init__(
        self,
        hidden_dims: Sequence[int],
        input_dim: int = 3 * 32 * 32,
        num_classes: int = 10,
        dropout_keep_ratio: float = 1,
        normalization: str | None = None,
        reg: float = 0.0,
        weight_scale: float = 1e-2,
        dtype: Any = np.float32,
        seed: int | None = None,
    ) -> None:
        expect_choice("normalization", normalization, None, "batchnorm", "layernorm")
        expect_choice("dtype", np.dtype(dtype).name, "float32", "float64")
        if not 0 < dropout_keep_ratio <= 1:
            raise ValueError(f"dropout_keep_ratio must be above 0 and at most 1, but got {dropout_keep_ratio}")
        self.dropout_keep_ratio, self.normalization, self.reg = dropout_keep_ratio, normalization, reg
        self.num_layers, self.dtype, self.seed = len(hidden_dims) + 1, dtype, seed
        self.params: dict[str, NDArray] = {}
        self.running: dict[str, NDArray] = {}  # batch norm's mean1, var1, ...
        random = self._random()
        for layer, (fan_in, fan_out) in enumerate(pairwise([input_dim, *hidden_dims, num_classes]), 1):
            self.params[f"W{layer}"] = (weight_scale * random.standard_normal((fan_in, fan_out))).astype(dtype)
            self.params[f"b{layer}"] = np.zeros(fan_out, dtype)
            if normalization and layer < self.num_layers:
                self.params |= {f"gamma{layer}": np.ones(fan_out, dtype), f"beta{layer}": np.zeros(fan_out, dtype)}
            if normalization == "batchnorm" and layer < self.num_layers:
                self.running |= {f"mean{layer}": np.zeros(fan_out, dtype), f"var{layer}": np.ones(fan_out, dtype)}

    def _random(self) -> Any:
        return np.random if self.seed is None else np.random.RandomState(self.seed)

    def _scores(self, x: Tensor, params: dict[str, Tensor], training: bool) -> Tensor:
        keep = self.dropout_keep_ratio if training else 1
        random = self._random() if keep < 1 else None
        for layer in range(1, self.num_layers):
            x = oni.addmm(params[f"b{layer}"], x, params[f"W{layer}"])
            gamma, beta = params.get(f"gamma{layer}"), params.get(f"beta{layer}")
            if self.normalization == "batchnorm":
                mean, variance = (oni.from_numpy(self.running[f"{name}{layer}"]) for name in ("mean", "var"))
                x = F.batch_norm(x, mean, variance, gamma, beta, training)
            elif self.normalization == "layernorm":
                x = F.layer_norm(x, x.shape[1:], gamma, beta)
            x = x.relu() if random is None else x.relu() * (random.random(x.shape) < keep) / keep
        return oni.addmm(params[f"b{self.num_layers}"], x, params[f"W{self.num_layers}"])

    def loss(self, X: NDArray, y: NDArray | None = None) -> Any:
        """The scores (N, num_classes) or, with labels, the loss and its gradients, keyed like `params`."""
        x = oni.as_tensor(X, self.dtype)
        params = {
            name: oni.as_tensor(value, self.dtype).requires_grad_(y is not None) for name, value in self.params.items()
        }
        scores = self._scores(x.reshape(len(x), x.shape[1:].numel()), params, training=y is not None)
        if y is None:
            return scores.numpy()
        loss = F.cross_entropy(scores, oni.as_tensor(y))
        for layer in range(1, self.num_layers + 1) if self.reg else ():
            loss = loss + 0.5 * self.reg * params[f"W{layer}"].square().sum()
        grads = oni.autograd.grad(loss, params.values(), materialize_grads=True)
        return loss.item(), {name: grad.numpy() for name, grad in zip(params, grads)}
