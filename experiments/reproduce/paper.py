"""The experiments of Huang et al., "Controllable Orthogonalization in Training DNNs", CVPR 2020."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from tinygrad_oni import viz
from tinygrad_oni.backend.types import NDArray
from tinygrad_oni.viz.plots import plot_image_grids

from ..classifier import Classifier
from ..data import cifar10, fashion_mnist
from ..data.dataset import Dataset
from ..gan import GAN, Critic
from ..recipes import METHODS, MLP, VGG, Recipe
from ..training import Metrics, fit
from .experiment import Arms, Experiment, Outcomes, listed

_MLP = "Fashion-MNIST, standardised; layers 256 wide with ReLUs; SGD at 0.05 in batches of 256"


class _Classifiers(Experiment):
    load: Callable[[Path | None], Dataset] = staticmethod(fashion_mnist.load)
    epochs = MLP.epochs

    def recipes(self) -> dict[str, Recipe]:
        return {label: MLP(method) for method, label in METHODS.items()}

    def arms(self) -> Arms:
        return {label: partial(Classifier, recipe, self.data) for label, recipe in self.recipes().items()}

    def judge(self, outcomes: Outcomes) -> tuple[bool, str]:
        """The first arm should learn fastest."""
        losses = {label: outcome.average("train_loss") for label, outcome in outcomes.items()}
        first, *others = losses.values()
        return first < min(others), f"Training loss, averaged over the run: {listed(losses, '.4f')}."


class DeepNetwork(_Classifiers):
    name, claim, setting = "mlp", "ONI converges fastest.", f"6 layers. {_MLP}."


class Scaling(_Classifiers):
    name, claim, setting = (
        "scaling",
        "A scale of sqrt(2) converges faster than a scale of 1.",
        f"20 ONI layers. {_MLP}.",
    )

    def recipes(self) -> dict[str, Recipe]:
        return {"scale sqrt(2)": MLP(depth=20), "scale 1": MLP(depth=20, scale=1)}


class _ShortEpochs(Classifier):
    def epoch_order(self) -> NDArray:
        return super().epoch_order()[: 200 * self.batch_size]


class Spectrum(_Classifiers):
    name, claim = "spectrum", "ONI's singular values lie near 1, and the others' spread."
    setting, epochs = f"The hidden layers of the 6-layer network, after epochs of 200 steps. {_MLP}.", 1

    def arms(self) -> Arms:
        return {label: partial(_ShortEpochs, recipe, self.data) for label, recipe in self.recipes().items()}

    def measure(self, task: Classifier) -> tuple[Metrics, Any]:
        spectra = task.hidden_spectra()
        low, middle, high = np.percentile(list(spectra.values()), [1, 50, 99])
        return {"median_singular_value": middle, "spread": high - low}, spectra

    def judge(self, outcomes: Outcomes) -> tuple[bool, str]:
        spreads, median = (
            {label: outcome.last("spread") for label, outcome in outcomes.items()},
            outcomes["ONI"].last("median_singular_value"),
        )
        held = abs(median - 1) < 0.05 and spreads["ONI"] == min(spreads.values())
        return (
            held,
            f"ONI's median is {median:.3f}. From the 1st to the 99th percentile they span: {listed(spreads, '.3f')}.",
        )

    def figures(self, outcomes: Outcomes) -> dict[str, Figure]:
        return {"singular_values": viz.plot_singular_values({label: o.picture or {} for label, o in outcomes.items()})}


class Iterations(_Classifiers):
    name, claim, setting = "iterations", "T trades orthogonality against capacity.", f"6 ONI layers. {_MLP}."

    def recipes(self) -> dict[str, Recipe]:
        return {f"T={steps}": MLP(iterations=steps) for steps in (1, 2, 3, 5, 7)}

    def measure(self, task: Classifier) -> tuple[Metrics, Any]:
        # Without the last value of each layer, which centring makes 0 at any T.
        values = np.array(list(task.hidden_spectra().values()))[:, :-1]
        return {"orthogonality_error": float(np.sqrt(np.mean((values**2 - 1) ** 2)))}, None

    def judge(self, outcomes: Outcomes) -> tuple[bool, str]:
        errors, losses = (
            {label: o.last(metric) for label, o in outcomes.items()} for metric in ("orthogonality_error", "train_loss")
        )
        *_, most = losses.values()
        held = bool((np.diff(list(errors.values())) < 0).all()) and most > min(losses.values())
        test = "The orthogonality error should fall with T, while the largest T should not fit best."
        return held, f"{test} Errors: {listed(errors, '.2g')}. Last training losses: {listed(losses, '.4f')}."


class Convolutional(_Classifiers):
    name, claim, epochs = "vgg", "ONI has the lower test error.", VGG.epochs
    setting = "CIFAR-10 with crops and flips; 3x3 convolutions without batch norm; SGD with momentum in batches of 128."
    load = staticmethod(cifar10.load)

    def recipes(self) -> dict[str, Recipe]:
        return {METHODS[method]: VGG(method, g=self.options.g, k=self.options.k) for method in ("oni", "he")}

    def judge(self, outcomes: Outcomes) -> tuple[bool, str]:
        errors = {label: 1 - outcome.final.get("test_accuracy", -np.inf) for label, outcome in outcomes.items()}
        return errors["ONI"] < errors["He init"], f"Test error after the last epoch: {listed(errors, '.2%')}."


class Generative(Experiment):
    name, claim, epochs = "gan", "ONI in the discriminator beats spectral norm, and a large T hurts.", 50
    setting = (
        "A DCGAN on CIFAR-10, with Adam at 0.0002 in batches of 64. The paper scores by FID. This score is the Frechet "
        "distance in the features of a small classifier trained here, so lower is better, but the numbers are not FID."
    )
    load = staticmethod(cifar10.load)

    def arms(self) -> Arms:
        classifier = Classifier(VGG(g=1, k=1), self.data, seed=0)
        fit(classifier, 3, classifier.checkpoint_in(self.folder / "classifier"), label="the scoring classifier")
        critic, steps = Critic(classifier), {"spectral norm": None, "ONI T=1": 1, "ONI T=2": 2, "ONI T=5": 5}
        return {label: partial(GAN, self.data, critic, self.options.width, count) for label, count in steps.items()}

    def measure(self, task: GAN) -> tuple[Metrics, Any]:
        return {}, task.samples(64)

    def judge(self, outcomes: Outcomes) -> tuple[bool, str]:
        scores = {
            label: outcome.final.get("classifier_frechet_distance", np.inf) for label, outcome in outcomes.items()
        }
        best = min(scores["ONI T=1"], scores["ONI T=2"])
        test = "The better of T=1 and T=2 should beat both spectral norm and T=5."
        return best < min(
            scores["spectral norm"], scores["ONI T=5"]
        ), f"{test} Frechet distances: {listed(scores, '.2f')}."

    def figures(self, outcomes: Outcomes) -> dict[str, Figure]:
        grids = {label: outcome.picture for label, outcome in outcomes.items() if outcome.picture is not None}
        return super().figures(outcomes) | ({"samples": plot_image_grids(grids)} if grids else {})
