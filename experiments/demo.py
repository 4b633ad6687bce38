"""`oni demo`: ONI beside plain layers, in under a minute and without a network."""

from pathlib import Path

from tinygrad_oni import from_numpy, viz
from tinygrad_oni.nn import functional as F

from .classifier import Classifier
from .data import fashion_mnist
from .recipes import METHODS, MLP
from .run_folder import METRICS, write_figure, write_json
from .training import describe, fit

EPOCHS = 10


def _draw(task: Classifier, folder: Path) -> None:
    batch = task.data.train[: task.batch_size]
    loss = F.cross_entropy(task.model(task.data.standardised(batch.inputs)), from_numpy(batch.labels))
    picture = viz.graph(loss, task.model, depth=1, color="gradient")
    for name in "graph.svg", "graph.html":
        picture.save(folder / name)


def demo(folder: Path) -> None:
    data = fashion_mnist.load_sample()
    print(
        f"Training a 6-layer network three ways, for {EPOCHS} epochs on {len(data.train):,} Fashion-MNIST images.",
        flush=True,
    )
    histories, spectra = {}, {}
    for method, label in METHODS.items():
        task = Classifier(MLP(method), data, seed=0)
        histories[label] = fit(task, EPOCHS)
        if method == "oni":
            _draw(task, folder)
        spectra[label] = task.hidden_spectra()
        print(f"  {label + ':':17}{describe(histories[label][-1])}", flush=True)
    write_json(folder / METRICS, {"runs": {label: {"epochs": epochs} for label, epochs in histories.items()}})
    write_figure(
        folder / "curves.png",
        viz.plot_training_curves(histories, f"6 layers of 256 on {len(data.train):,} Fashion-MNIST images"),
    )
    write_figure(
        folder / "singular_values.png",
        viz.plot_singular_values(spectra, "Singular values of the hidden layers after training"),
    )
    print(f"Wrote curves.png, singular_values.png, graph.svg, graph.html and {METRICS} to {folder}")
