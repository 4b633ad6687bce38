"""The experiments on FullyConnectedNet and Solver, after Stanford's CS231n."""

from functools import cached_property, partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from tinygrad_oni.backend.types import NDArray
from tinygrad_oni.viz.plots import new_figure

from ..data import cifar10
from ..fully_connected import FullyConnectedNet
from ..solver import RULES, Solver
from ..training import Metrics
from .experiment import Arms, Experiment, Outcomes, listed

_DATA = "CIFAR-10 less its mean image, with the last 2% of the training set for validation"


class _Solved(Experiment):
    load = staticmethod(cifar10.load)
    epochs = 10

    @cached_property
    def arrays(self) -> dict[str, NDArray]:
        train, count = self.data.train, len(self.data.train) - max(1, len(self.data.train) // 50)
        mean = train.inputs[:count].mean(0)
        splits = {"train": train[:count], "val": train[count:], "test": self.data.test}
        return {f"X_{name}": split.inputs - mean for name, split in splits.items()} | {
            f"y_{name}": split.labels for name, split in splits.items()
        }

    def solver(
        self,
        seed: int,
        rule: str = "adam",
        rate: float = 1e-3,
        layers: int = 5,
        scale: float = 0.1,
        examples: int | None = None,
    ) -> Solver:
        np.random.seed(seed)
        model = FullyConnectedNet([100] * (layers - 1), weight_scale=scale, dtype=np.float64)
        data = self.arrays | {name: self.arrays[name][:examples] for name in ("X_train", "y_train")}
        return Solver(model, data, rule, {"learning_rate": rate}, batch_size=25, verbose=False)


class FullyConnected(_Solved):
    name, claim = (
        "fc",
        "The network reaches 48.6% validation accuracy, with 54.1% on the training set and 48.1% on the test set.",
    )
    setting = f"{_DATA}; 4 hidden layers of 100 at weight scale 0.1; Adam at 0.001 in batches of 25; float64."

    def arms(self) -> Arms:
        return {"Adam": self.solver}

    def measure(self, task: Solver) -> tuple[Metrics, Any]:
        task.restore_best()
        test = task.check_accuracy(self.arrays["X_test"], self.arrays["y_test"])
        return {"best_validation_accuracy": task.best_val_acc, "test_accuracy": test}, None

    def judge(self, outcomes: Outcomes) -> tuple[bool, str]:
        best, train, test = (outcomes["Adam"].last(f"{name}_accuracy") for name in ("best_validation", "train", "test"))
        finding = f"It is {best:.1%}, with {train:.1%} on the training set and {test:.1%} on the test set."
        return abs(best - 0.486) <= 0.02, f"The best validation accuracy should be within 2 points. {finding}"


class Optimizers(_Solved):
    name, claim = "optimizers", "The adaptive rules converge sooner."
    setting = f"{_DATA}; the network of fc under each update rule, which is judged at the best of three rates."
    rates = 1e-3, 1e-4, 1e-5

    def arms(self) -> Arms:
        return {
            f"{rule} at {rate:g}": partial(self.solver, rule=rule, rate=rate) for rule in RULES for rate in self.rates
        }

    def _best(self, outcomes: Outcomes) -> dict[str, float]:
        """Each rule's best arm, with its validation accuracy over the whole run."""
        scores = {label: -np.inf if o.diverged else o.average("validation_accuracy") for label, o in outcomes.items()}
        winners = [max([f"{rule} at {rate:g}" for rate in self.rates], key=scores.__getitem__) for rule in RULES]
        return {label: scores[label] for label in winners}

    def judge(self, outcomes: Outcomes) -> tuple[bool, str]:
        scores = self._best(outcomes)
        sgd, momentum, rmsprop, adam = scores.values()
        return min(rmsprop, adam) > max(
            sgd, momentum
        ), f"Validation accuracy, averaged over the run: {listed(scores, '.1%')}."

    def figures(self, outcomes: Outcomes) -> dict[str, Figure]:
        return super().figures({label: outcomes[label] for label in self._best(outcomes)})


class InitialScale(_Solved):
    name, claim, epochs = "init-scale", "The deeper network works over a narrower range of initial weight scales.", 20
    setting = f"{_DATA}; 3 and 5 layers of 100 try to fit 50 examples, with SGD at 0.01 in batches of 25."
    depths, scales = (3, 5), np.logspace(-4, 0, 17)

    @staticmethod
    def label(layers: int, scale: float) -> str:
        return f"{layers} layers, scale {scale:.2g}"

    def arms(self) -> Arms:
        fitting = partial(self.solver, rule="sgd", rate=1e-2, examples=50)
        return {
            self.label(n, scale): partial(fitting, layers=n, scale=scale) for n in self.depths for scale in self.scales
        }

    def _accuracies(self, outcomes: Outcomes, layers: int) -> NDArray:
        return np.array([outcomes[self.label(layers, scale)].last("train_accuracy") for scale in self.scales])

    def judge(self, outcomes: Outcomes) -> tuple[bool, str]:
        shallow, deep = (int((self._accuracies(outcomes, layers) >= 0.9).sum()) for layers in self.depths)
        return (
            deep < shallow,
            f"Of {len(self.scales)} scales, {shallow} fit 90% of the examples with 3 layers, and {deep} with 5.",
        )

    def figures(self, outcomes: Outcomes) -> dict[str, Figure]:
        figure, (panel,) = new_figure(1, None)
        for layers in self.depths:
            panel.semilogx(
                self.scales, self._accuracies(outcomes, layers), marker="o", markersize=3, label=f"{layers} layers"
            )
        panel.set(
            xlabel="weight scale", title="train accuracy (no point: diverged)", xlim=(self.scales[0], self.scales[-1])
        )
        panel.yaxis.set_major_formatter(PercentFormatter(1))
        panel.legend(frameon=False)
        return {"accuracy_by_scale": figure}
