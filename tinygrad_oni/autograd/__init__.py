"""Reverse-mode differentiation: `backward`, `grad` and the modes that control recording."""

# Lazy because `tensor.py` needs this package's nodes, while these names need `Tensor`.
lazy from ..testing import gradcheck as gradcheck, gradgradcheck as gradgradcheck
lazy from . import function as function, functional as functional, profiler as profiler
lazy from .api import backward as backward, grad as grad
lazy from .function import Function as Function
lazy from .observers import detect_anomaly as detect_anomaly, set_detect_anomaly as set_detect_anomaly
