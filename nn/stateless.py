"""Modules that only call a function with settings that were fixed when they were made."""

import inspect
from collections.abc import Callable
from typing import Any, ClassVar

from tinygrad_oni import Tensor, flatten, relu, unflatten

from . import functional as F
from .module import Module

__all__ = [
    "ELU", "GELU", "AdaptiveAvgPool1d", "AdaptiveAvgPool2d", "AvgPool1d", "AvgPool2d", "BCELoss", "BCEWithLogitsLoss",
    "CircularPad1d", "CircularPad2d", "ConstantPad1d", "ConstantPad2d", "CosineSimilarity", "CrossEntropyLoss",
    "Dropout", "Dropout2d", "Flatten", "Hardtanh", "HuberLoss", "KLDivLoss", "L1Loss", "LeakyReLU", "LogSigmoid",
    "LogSoftmax", "MSELoss", "MaxPool1d", "MaxPool2d", "NLLLoss", "PixelShuffle", "ReLU", "ReLU6", "ReflectionPad1d",
    "ReflectionPad2d", "ReplicationPad1d", "ReplicationPad2d", "SiLU", "Sigmoid", "SmoothL1Loss", "Softmax",
    "Softplus", "Tanh", "Unflatten", "Unfold", "Upsample", "ZeroPad1d", "ZeroPad2d",
]  # fmt: skip


class Stateless(Module):
    """`class Name(Stateless, function=f)` takes f's arguments after its inputs, and keeps them as attributes.

    Further class keywords change their defaults. A `training` argument follows the module's mode.
    """

    _function: ClassVar[Callable[..., Any]]
    _passed: ClassVar[tuple[str, ...]]
    __signature__: ClassVar[inspect.Signature]

    def __init_subclass__(cls, function: Callable[..., Any] | None = None, inputs: int = 1, **defaults: Any) -> None:
        super().__init_subclass__()
        if function is not None:
            parameters = list(inspect.signature(function).parameters.values())[inputs:]
            settings = [p.replace(default=defaults.get(p.name, p.default)) for p in parameters if p.name != "training"]
            cls._function, cls.__signature__ = staticmethod(function), inspect.Signature(settings)
            cls._passed, cls._printed = tuple(p.name for p in parameters), tuple(p.name for p in settings)
            cls.__doc__ = cls.__doc__ or function.__doc__ or f"`{function.__name__}` as a module."

    def __init__(self, *arguments: Any, **options: Any) -> None:
        try:
            bound = self.__signature__.bind(*arguments, **options)
        except TypeError as error:
            raise TypeError(f"{type(self).__name__}: {error}") from None
        bound.apply_defaults()
        for name, value in bound.arguments.items():
            if name.endswith("weight"):
                self.register_buffer(name, value)
            else:
                setattr(self, name, value)

    def forward(self, *inputs: Tensor, **named_inputs: Tensor) -> Any:
        return self._function(*inputs, **named_inputs, **{name: getattr(self, name) for name in self._passed})


class ReLU(Stateless, function=F.relu):
    inplace: bool

    def forward(self, input: Tensor) -> Tensor:  # type: ignore[override]
        return input.relu_() if self.inplace else relu(input)  # the commonest layer skips the general path


def _padding(rank: int, mode: str) -> Callable[..., Tensor]:
    def pad(input: Tensor, padding: Any) -> Tensor:
        """Pads the last dimensions by one margin, or by those that `functional.pad` takes."""
        return F.pad(input, [padding] * 2 * rank if isinstance(padding, int) else padding, mode)

    return pad


def _constant_padding(rank: int) -> Callable[..., Tensor]:
    def pad(input: Tensor, padding: Any, value: float) -> Tensor:
        """Pads the last dimensions with a value."""
        return F.pad(input, [padding] * 2 * rank if isinstance(padding, int) else padding, value=value)

    return pad


def _max_pooling(function: Callable[..., Any]) -> Callable[..., Any]:
    def pool(
        input: Tensor,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        dilation: Any = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> Any:
        """Each window's maximum."""  # PyTorch's module has the last two arguments in the other order
        return function(input, kernel_size, stride, padding, dilation, ceil_mode, return_indices)

    return pool


def _unflatten(input: Tensor, dim: int, unflattened_size: Any) -> Tensor:
    """Splits one dimension into several."""
    return unflatten(input, dim, unflattened_size)


# fmt: off
class ELU(Stateless, function=F.elu): ...
class GELU(Stateless, function=F.gelu): ...
class Hardtanh(Stateless, function=F.hardtanh): ...
class LeakyReLU(Stateless, function=F.leaky_relu): ...
class LogSigmoid(Stateless, function=F.logsigmoid): ...
class LogSoftmax(Stateless, function=F.log_softmax): ...
class ReLU6(Stateless, function=F.relu6): ...
class Sigmoid(Stateless, function=F.sigmoid): ...
class SiLU(Stateless, function=F.silu): ...
class Softmax(Stateless, function=F.softmax): ...
class Softplus(Stateless, function=F.softplus): ...
class Tanh(Stateless, function=F.tanh): ...

class AdaptiveAvgPool1d(Stateless, function=F.adaptive_avg_pool1d): ...
class AdaptiveAvgPool2d(Stateless, function=F.adaptive_avg_pool2d): ...
class AvgPool1d(Stateless, function=F.avg_pool1d): ...
class AvgPool2d(Stateless, function=F.avg_pool2d): ...
class MaxPool1d(Stateless, function=_max_pooling(F.max_pool1d)): ...
class MaxPool2d(Stateless, function=_max_pooling(F.max_pool2d)): ...

class CircularPad1d(Stateless, function=_padding(1, "circular")): ...
class CircularPad2d(Stateless, function=_padding(2, "circular")): ...
class ConstantPad1d(Stateless, function=_constant_padding(1)): ...
class ConstantPad2d(Stateless, function=_constant_padding(2)): ...
class ReflectionPad1d(Stateless, function=_padding(1, "reflect")): ...
class ReflectionPad2d(Stateless, function=_padding(2, "reflect")): ...
class ReplicationPad1d(Stateless, function=_padding(1, "replicate")): ...
class ReplicationPad2d(Stateless, function=_padding(2, "replicate")): ...
class ZeroPad1d(Stateless, function=_padding(1, "constant")): ...
class ZeroPad2d(Stateless, function=_padding(2, "constant")): ...

class Dropout(Stateless, function=F.dropout): ...
class Dropout2d(Stateless, function=F.dropout2d): ...
class Flatten(Stateless, function=flatten, start_dim=1): ...
class PixelShuffle(Stateless, function=F.pixel_shuffle): ...
class Unflatten(Stateless, function=_unflatten): ...
class Unfold(Stateless, function=F.unfold): ...
class Upsample(Stateless, function=F.interpolate): ...

class BCELoss(Stateless, function=F.binary_cross_entropy, inputs=2): ...
class BCEWithLogitsLoss(Stateless, function=F.binary_cross_entropy_with_logits, inputs=2): ...
class CosineSimilarity(Stateless, function=F.cosine_similarity, inputs=2): ...
class CrossEntropyLoss(Stateless, function=F.cross_entropy, inputs=2): ...
class HuberLoss(Stateless, function=F.huber_loss, inputs=2): ...
class KLDivLoss(Stateless, function=F.kl_div, inputs=2): ...
class L1Loss(Stateless, function=F.l1_loss, inputs=2): ...
class MSELoss(Stateless, function=F.mse_loss, inputs=2): ...
class NLLLoss(Stateless, function=F.nll_loss, inputs=2): ...
class SmoothL1Loss(Stateless, function=F.smooth_l1_loss, inputs=2): ...
# fmt: on
