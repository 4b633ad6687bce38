"""Plots of training. Each returns a Matplotlib Figure, which has `savefig` and needs no display."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from tinygrad_oni import nn, no_grad
from tinygrad_oni.backend.types import Array
from tinygrad_oni.nn.linear import Affine
from tinygrad_oni.nn.oni import ONILayer

History = Sequence[Mapping[str, float]]


def new_figure(panels: int, title: str | None, share_y: bool = False) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(max(5.5, 3.7 * panels), 3.6), dpi=130, layout="constrained")
    axes = list(figure.subplots(1, panels, sharey=share_y, squeeze=False)[0])
    for panel in axes:
        panel.grid(alpha=0.25)
        panel.spines[["top", "right"]].set_visible(False)
    if title:
        figure.suptitle(literal(title))
    return figure, axes


def literal(text: str) -> str:
    """Text that Matplotlib shows as typed: it reads $...$ as mathematics, and hides labels that start with _."""
    return ("\N{ZERO WIDTH SPACE}" if text.startswith("_") else "") + text.replace("$", r"\$")


def plot_training_curves(runs: History | Mapping[str, History], title: str | None = None) -> Figure:
    """One panel per metric, from a list of each epoch's metrics, or from several such lists by name."""
    named = runs if isinstance(runs, Mapping) else {"": runs}
    metrics = list(
        dict.fromkeys(name for history in named.values() for epoch in history for name in epoch if name != "epoch")
    )
    if not metrics:
        raise ValueError("there are no metrics to plot")
    figure, axes = new_figure(len(metrics), title)
    for panel, metric in zip(axes, metrics):
        for label, history in named.items():
            values = [epoch.get(metric, np.nan) for epoch in history]
            panel.plot(
                range(1, len(values) + 1),
                values,
                marker="o" if len(values) <= 20 else None,
                markersize=3,
                label=literal(label),
            )
        panel.set(xlabel="epoch", title=literal(metric.replace("_", " ")))
        panel.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        if "accuracy" in metric:
            panel.yaxis.set_major_formatter(PercentFormatter(1))
    if isinstance(runs, Mapping):
        axes[0].legend(frameon=False)
    return figure


@no_grad()
def singular_values_by_layer(model: nn.Module) -> dict[str, Array]:
    """For each linear or convolution layer, by path. For ONI layers they are those before scale and gain."""
    layers = {path or type(layer).__name__: layer for path, layer in model.named_modules() if isinstance(layer, Affine)}
    return {
        path: layer.singular_values().numpy()
        if isinstance(layer, ONILayer)
        else np.linalg.svdvals(layer._as_rows(layer.weight).flatten(1).numpy())
        for path, layer in layers.items()
    }


def plot_singular_values(models: nn.Module | Mapping[str, Any], title: str | None = None) -> Figure:
    """One line per layer, and one panel per model. A model may also be a mapping from layer names to values."""
    named = {"": models} if isinstance(models, nn.Module) else models
    figure, axes = new_figure(len(named), title, share_y=True)
    for panel, (label, model) in zip(axes, named.items()):
        spectra = singular_values_by_layer(model) if isinstance(model, nn.Module) else model
        panel.axhline(1, color="black", linewidth=0.6, linestyle=":")
        for layer, values in spectra.items():
            panel.plot(range(1, len(values) + 1), values, linewidth=1.2, label=literal(layer))
        panel.set(xlabel="rank", title=literal(label))
    axes[0].set(ylabel="singular value", ylim=(0, None))
    if 0 < len(spectra) <= 12:
        figure.legend(*axes[-1].get_legend_handles_labels(), title="layer", loc="outside right center", frameon=False)
    return figure
