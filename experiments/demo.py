"""`oni demo`: ONI beside plain layers, in under a minute and without a network."""

from pathlib import Path

from tinygrad_oni import viz

from .classifier import Classifier
from .data import fashion_mnist
from .recipes import METHODS, MLP
from .run_folder import METRICS, write_json
from .training import describe, fit

EPOCHS = 10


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
        spectra[label] = task.hidden_spectra()
        print(f"  {label + ':':17}{describe(histories[label][-1])}", flush=True)
    write_json(folder / METRICS, {"runs": {label: {"epochs": epochs} for label, epochs in histories.items()}})
    viz.plot_training_curves(histories, f"6 layers of 256 on {len(data.train):,} Fashion-MNIST images").savefig(
        folder / "curves.png"
    )
    viz.plot_singular_values(spectra, "Singular values of the hidden layers after training").savefig(
        folder / "singular_values.png"
    )
    print(f"Wrote curves.png, singular_values.png and {METRICS} to {folder}")
