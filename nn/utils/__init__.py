"""Gradient clipping, and weights that are computed from other parameters."""

from . import parametrizations
from .clipping import clip_grad_norm_, clip_grad_value_
from .reparameterization import spectral_norm, weight_norm

__all__ = ["clip_grad_norm_", "clip_grad_value_", "parametrizations", "spectral_norm", "weight_norm"]
