"""Pictures of graphs and of training."""

from tinygrad_oni.autograd.mode import scope as scope
from tinygrad_oni.autograd.observers import trace as trace

lazy from .picture import graph as graph, make_dot as make_dot
lazy from .plots import (
    plot_gradient_norms as plot_gradient_norms,
    plot_orthogonality_error as plot_orthogonality_error,
    plot_singular_values as plot_singular_values,
    plot_training_curves as plot_training_curves,
)
