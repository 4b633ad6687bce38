"""Plots of training. Each returns a Matplotlib Figure, which has `savefig` and needs no display."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from tinygrad_oni import Tensor, linalg, nn, no_grad
from tinygrad_oni.backend.types import NDArray
from tinygrad_oni.nn.linear import Affine
from tinygrad_oni.nn.oni import ONILayer

type History = Sequence[Mapping[str, float]]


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
def singular_values_by_layer(model: nn.Module) -> dict[str, NDArray]:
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


def plot_image_grids(batches: Mapping[str, NDArray]) -> Figure:
    """For each name, a square of images from a batch of bytes (N, C, H, W)."""
    figure, axes = new_figure(len(batches), None)
    for panel, (label, images) in zip(axes, batches.items()):
        side = math.isqrt(len(images))
        framed = np.pad(images[: side**2], [(0, 0), (0, 0), (1, 1), (1, 1)], constant_values=255)
        _, channels, height, width = framed.shape
        grid = framed.reshape(side, side, channels, height, width).transpose(0, 3, 1, 4, 2)
        panel.imshow(grid.reshape(side * height, side * width, channels), cmap="gray")
        panel.set_title(literal(label))
        panel.set_axis_off()
    return figure


def plot_gradient_norms(models: nn.Module | Mapping[str, nn.Module], title: str | None = None) -> Figure:
    """The norm of each layer's `.grad`, over all of its parameters, after a backward pass."""
    figure, (panel,) = new_figure(1, title)
    for label, model in ({"": models} if isinstance(models, nn.Module) else models).items():
        grads = {
            path: [p.grad for p in layer.parameters(False) if p.grad is not None]
            for path, layer in model.named_modules()
        }
        norms = {
            path: math.hypot(*[float(grad.double().norm()) for grad in found]) for path, found in grads.items() if found
        }
        if not norms:
            raise ValueError("no parameter has a gradient: call backward() first")
        panel.plot(list(norms.values()), marker="o", markersize=3, label=literal(label))
    every = math.ceil(len(norms) / 20)
    panel.set_xticks(
        range(0, len(norms), every), map(literal, list(norms)[::every]), rotation=90 * (max(map(len, norms)) > 3)
    )
    panel.set(xlabel="layer", ylabel="gradient norm", yscale="log")
    if not isinstance(models, nn.Module):
        panel.legend(frameon=False)
    return figure


@no_grad()
def plot_orthogonality_error(
    matrices: Tensor | Mapping[str, Tensor], iterations: Sequence[int] = range(16), **options: Any
) -> Figure:
    """|W W^T - I| against T, on W's shorter side, where W is `orthogonalize(matrix, T, **options)`."""
    figure, (panel,) = new_figure(1, None)
    for label, z in ({"": matrices} if isinstance(matrices, Tensor) else matrices).items():
        spectra = [
            linalg.svdvals(nn.functional.orthogonalize(z, steps, **options).flatten(1).double()) for steps in iterations
        ]
        panel.plot(
            iterations, [float((s * s - 1).norm()) for s in spectra], marker="o", markersize=3, label=literal(label)
        )
    panel.set(xlabel="Newton steps T", ylabel="orthogonality error", yscale="log")
    panel.xaxis.set_major_locator(MaxNLocator(integer=True))
    if not isinstance(matrices, Tensor):
        panel.legend(frameon=False)
    return figure
