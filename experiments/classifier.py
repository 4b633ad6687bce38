"""Training a recipe's model to classify a data set."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

import tinygrad_oni as oni
from tinygrad_oni import Tensor, optim
from tinygrad_oni.backend.types import NDArray
from tinygrad_oni.nn import functional as F
from tinygrad_oni.nn.oni import ONILayer
from tinygrad_oni.nn.parallel import DistributedDataParallel
from tinygrad_oni.viz.plots import singular_values_by_layer

from . import ranks
from .augmentation import crop_and_flip
from .data.dataset import Dataset, Split
from .recipes import Recipe
from .run_folder import Checkpoint
from .training import Metrics, Stateful


class Classifier(Stateful):
    """A `training.Task`."""

    parts = "model", "optimizer", "schedule"

    def __init__(self, recipe: Recipe, data: Dataset, seed: int, *, centre_first: bool = True) -> None:
        """The paper centres its first layer too, which hides an input's mean from the whole network."""
        oni.manual_seed(seed)
        self.recipe, self.data, self.seed, self.batch_size = recipe, data, seed, recipe.batch_size
        self.model = recipe.model(data.shape, len(data.classes))
        self.first_oni_layer = next((layer for layer in self.model if isinstance(layer, ONILayer)), None)
        if self.first_oni_layer:
            self.first_oni_layer.center = centre_first
        self.replica = DistributedDataParallel(self.model) if ranks.count() > 1 else self.model
        self.optimizer = recipe.make_optimizer(self.model)
        self.schedule = optim.lr_scheduler.MultiStepLR(self.optimizer, recipe.milestones, gamma=0.2)

    @property
    def settings(self) -> dict[str, Any]:
        return {"recipe": self.recipe.name, **asdict(self.recipe), "seed": self.seed, "data": self.data.fingerprint}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if self.first_oni_layer:  # so it was in runs of 0.1.0. Later states say for themselves
            self.first_oni_layer.center = True
        super().load_state_dict(state)

    def checkpoint_in(self, folder: Path) -> Checkpoint:
        return Checkpoint(folder, self.settings)

    def epoch_order(self) -> NDArray:
        return oni.randperm(len(self.data.train)).numpy()

    def train_step(self, rows: NDArray) -> Metrics:
        batch = self.data.train[rows]
        # Every rank draws the whole batch's random numbers, so the result does not depend on their number.
        mine = Split(crop_and_flip(batch.inputs) if self.recipe.augment else batch.inputs, batch.labels)[
            ranks.my_share()
        ]
        scores = self.replica(self.data.standardised(mine.inputs))
        total = F.cross_entropy(scores, oni.from_numpy(mine.labels), reduction="sum")
        self.optimizer.zero_grad()
        (total * (ranks.count() / len(batch))).backward()  # averaged over the ranks, that is the batch's mean
        self.optimizer.step()
        loss, correct = ranks.summed(total.item(), _correct(scores, mine))
        return {"train_loss": loss / len(batch), "train_accuracy": correct / len(batch)}

    def end_epoch(self) -> Metrics:
        self.schedule.step()
        with oni.no_grad():
            test, size = self.data.test[ranks.my_share()], self.batch_size
            batches = (test[start : start + size] for start in range(0, len(test), size))
            correct = sum(_correct(self.model(self.data.standardised(batch.inputs)), batch) for batch in batches)
        return {"test_accuracy": ranks.summed(correct)[0] / len(self.data.test)}

    def hidden_spectra(self) -> dict[str, NDArray]:
        """The singular values of each layer between the first and the last, by its number."""
        spectra = list(singular_values_by_layer(self.model).values())
        return {str(number): values for number, values in enumerate(spectra[1:-1], 2)}


def _correct(scores: Tensor, batch: Split) -> int:
    return int(np.count_nonzero(scores.detach().numpy().argmax(1) == batch.labels))
