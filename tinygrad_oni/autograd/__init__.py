"""Reverse-mode differentiation: `backward`, `grad` and the modes that control recording."""

from typing import TYPE_CHECKING

from .._lazy import lazy_attributes

if TYPE_CHECKING:
    from . import functional as functional, profiler as profiler
    from .api import backward as backward, grad as grad
    from .function import Function as Function
    from .observers import detect_anomaly as detect_anomaly, set_detect_anomaly as set_detect_anomaly

# Lazy because `tensor.py` needs this package's nodes, while these names need `Tensor`.
__getattr__, __dir__ = lazy_attributes(
    __name__,
    {
        "backward": ".api",
        "grad": ".api",
        "Function": ".function",
        "detect_anomaly": ".observers",
        "set_detect_anomaly": ".observers",
        "gradcheck": "..testing",
        "gradgradcheck": "..testing",
    },
    ["function", "functional", "profiler"],
)
