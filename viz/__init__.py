"""Pictures of graphs and of training."""

from typing import TYPE_CHECKING

from tinygrad_oni._lazy import lazy_attributes
from tinygrad_oni.autograd.mode import scope as scope
from tinygrad_oni.autograd.observers import trace as trace

if TYPE_CHECKING:
    from .picture import graph as graph, make_dot as make_dot
    from .plots import (
        plot_gradient_norms as plot_gradient_norms,
        plot_orthogonality_error as plot_orthogonality_error,
        plot_singular_values as plot_singular_values,
        plot_training_curves as plot_training_curves,
    )

_PLOTS = "plot_gradient_norms", "plot_orthogonality_error", "plot_singular_values", "plot_training_curves"
__getattr__, __dir__ = lazy_attributes(
    __name__, {"graph": ".picture", "make_dot": ".picture"} | dict.fromkeys(_PLOTS, ".plots")
)
