"""Pictures of graphs and of training."""

from .plots import plot_singular_values, plot_training_curves

__all__ = ["plot_singular_values", "plot_training_curves"]
