"""Gradient clipping, Lipschitz bounds, and weights that are computed from other parameters."""

from . import parametrizations as parametrizations, parametrize as parametrize
from .clipping import clip_grad_norm_ as clip_grad_norm_, clip_grad_value_ as clip_grad_value_
from .lipschitz import lipschitz_bound as lipschitz_bound
from .reparameterization import (
    remove_spectral_norm as remove_spectral_norm,
    remove_weight_norm as remove_weight_norm,
    spectral_norm as spectral_norm,
    weight_norm as weight_norm,
)
