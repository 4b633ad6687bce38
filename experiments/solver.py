"""Solver, with the interface of Stanford's CS231n, on the common training loop."""

import copy
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from tinygrad_oni import optim
from tinygrad_oni.backend.types import NDArray
from tinygrad_oni.ops.arguments import expect_choice

from .training import Diverged, Metrics, describe, fit

RULES = "sgd", "sgd_momentum", "rmsprop", "adam"
_HISTORIES = "loss_history", "train_acc_history", "val_acc_history"


class Solver:
    """Trains a model that has `params` and `loss`, on `data` with X_train, y_train, X_val and y_val.

    Minibatches come from `numpy.random`. Accuracies are recorded before training and after each epoch,
    on up to `num_train_samples` training and `num_val_samples` validation examples. None means all.
    """

    def __init__(
        self,
        model: Any,
        data: Mapping[str, NDArray],
        update_rule: str = "sgd",
        optim_config: Mapping[str, Any] | None = None,
        lr_decay: float = 1.0,
        batch_size: int = 100,
        num_epochs: int = 10,
        print_every: int = 10,
        verbose: bool = True,
        num_train_samples: int | None = 1000,
        num_val_samples: int | None = None,
    ) -> None:
        expect_choice("update_rule", update_rule, *RULES)
        self.X_train, self.y_train, self.X_val, self.y_val = (
            data[name] for name in ("X_train", "y_train", "X_val", "y_val")
        )
        sizes = [len(array) for array in (self.X_train, self.y_train, self.X_val, self.y_val)]
        if sizes[::2] != sizes[1::2] or min(*sizes, batch_size, print_every) < 1:
            raise ValueError(
                f"each X needs as many labels, and no size can be 0, but got {sizes} and batches of {batch_size}"
            )
        self.model, self.update_rule, self.lr_decay = model, getattr(optim, update_rule), lr_decay
        self.batch_size, self.num_epochs, self.print_every, self.verbose = batch_size, num_epochs, print_every, verbose
        self.num_train_samples, self.num_val_samples = num_train_samples, num_val_samples
        self.optim_configs = {name: dict(optim_config or {}) for name in model.params}
        self.loss_history: list[float] = []
        self.train_acc_history: list[float] = []
        self.val_acc_history: list[float] = []
        self.best_val_acc, self.epoch = 0.0, 0
        self._best: dict[str, Any] | None = None

    def train(self) -> None:
        """Train for `num_epochs`, and leave the parameters with the best validation accuracy in the model."""
        try:
            fit(self, self.num_epochs)
        except Diverged as error:
            warnings.warn(f"{error.finding}. The best parameters so far are kept", stacklevel=2)
        self.restore_best()

    def restore_best(self) -> None:
        if self._best is not None:
            vars(self.model).update(copy.deepcopy(self._best))

    def check_accuracy(self, X: NDArray, y: NDArray, num_samples: int | None = None, batch_size: int = 1000) -> float:
        """The fraction that the model gets right, of all examples or of `num_samples` random ones."""
        if num_samples is not None and len(X) > num_samples:
            rows = np.random.choice(len(X), num_samples, replace=False)
            X, y = X[rows], y[rows]
        guesses = [self.model.loss(X[start : start + batch_size]).argmax(1) for start in range(0, len(X), batch_size)]
        return float(np.mean(np.concatenate(guesses) == y))

    def _model_state(self) -> dict[str, Any]:
        return {name: getattr(self.model, name) for name in ("params", "running") if hasattr(self.model, name)}

    def _record_accuracies(self) -> Metrics:
        self.train_acc_history.append(self.check_accuracy(self.X_train, self.y_train, self.num_train_samples))
        self.val_acc_history.append(self.check_accuracy(self.X_val, self.y_val, self.num_val_samples))
        if self._best is None or self.val_acc_history[-1] > self.best_val_acc:
            self.best_val_acc, self._best = self.val_acc_history[-1], copy.deepcopy(self._model_state())
        metrics = {"train_accuracy": self.train_acc_history[-1], "validation_accuracy": self.val_acc_history[-1]}
        if self.verbose:
            print(f"(Epoch {self.epoch} / {self.num_epochs}) {describe(metrics)}")
        return metrics

    # The rest makes it a `training.Task`.

    def epoch_order(self) -> NDArray:
        if not self.val_acc_history:
            self._record_accuracies()
        return np.random.choice(len(self.X_train), max(len(self.X_train) // self.batch_size, 1) * self.batch_size)

    def train_step(self, rows: NDArray) -> Metrics:
        loss, grads = self.model.loss(self.X_train[rows], self.y_train[rows])
        params = self.model.params
        for name, value in params.items():
            params[name], self.optim_configs[name] = self.update_rule(value, grads[name], self.optim_configs[name])
        if self.verbose and len(self.loss_history) % self.print_every == 0:
            print(f"(Iteration {len(self.loss_history) + 1}) loss {loss:.6f}")
        self.loss_history.append(loss)
        return {"train_loss": loss}

    def end_epoch(self) -> Metrics:
        self.epoch += 1
        for config in self.optim_configs.values():
            config["learning_rate"] *= self.lr_decay
        return self._record_accuracies()

    def state_dict(self) -> dict[str, Any]:
        own = {name: getattr(self, name) for name in ("optim_configs", "best_val_acc", "epoch", "_best")}
        histories = {name: np.array(getattr(self, name)) for name in _HISTORIES}
        kind, keys, *rest = np.random.get_state()
        return {
            "model": self._model_state(),
            "own": own,
            "histories": histories,
            "random": (kind, np.int64(keys), *rest),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self.model).update(state["model"])
        vars(self).update(state["own"] | {name: values.tolist() for name, values in state["histories"].items()})
        np.random.set_state(state["random"])
