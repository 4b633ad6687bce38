"""A trained classifier on disk, and its export as plain layers."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

import tinygrad_oni as oni
from tinygrad_oni import Tensor, nn
from tinygrad_oni.backend.types import NDArray

from .classifier import Classifier
from .errors import RunError
from .recipes import MLP, VGG
from .run_folder import MODEL, read_saved, write_json

_RECIPES = {kind.name: kind for kind in (MLP, VGG)}


@dataclass
class Trained:
    """A network, and what its inputs and outputs mean."""

    model: nn.Sequential
    classes: tuple[str, ...]
    shape: tuple[int, ...]  # of one input: (channels, height, width), or (features,)
    mean: NDArray
    deviation: NDArray

    @oni.no_grad()
    def scores(self, inputs: NDArray) -> Tensor:
        """For a batch of raw inputs, on the scale of the training data."""
        if np.shape(inputs)[1:] != self.shape:
            raise ValueError(f"this model needs a batch of inputs of shape {self.shape}, but got {np.shape(inputs)}")
        scores: Tensor = self.model((oni.tensor(inputs, dtype=oni.float32) - self.mean) / self.deviation)
        return scores

    def predict(self, inputs: NDArray) -> list[str]:
        return [self.classes[index] for index in self.scores(inputs).argmax(1).tolist()]


def save_model(task: Classifier, folder: Path) -> None:
    data, (mean, deviation) = task.data, task.data.moments
    meaning = {"classes": data.classes, "shape": data.shape, "mean": mean, "deviation": deviation}
    oni.save(
        {"recipe": (task.recipe.name, asdict(task.recipe)), "meaning": meaning, "weights": task.model.state_dict()},
        folder / MODEL,
    )


def load_model(run: str | Path) -> Trained:
    """The model that `oni train` left in a run's folder."""
    saved: dict[str, Any] = read_saved(
        Path(run) / MODEL if Path(run).is_dir() else Path(run), "recipe", "meaning", "weights"
    )
    (name, settings), meaning, random_state = saved["recipe"], saved["meaning"], oni.get_rng_state()
    model = _RECIPES[name](**settings).model(meaning["shape"], len(meaning["classes"]))
    oni.set_rng_state(random_state)  # loading should not disturb a seeded program
    model.load_state_dict(saved["weights"])
    return Trained(model.eval(), **meaning)


def export(run: Path, target: Path) -> None:
    """The state dict of a Sequential of plain layers, and beside it a JSON file that lists them."""
    trained, notes = load_model(run), target.with_name(f"{target.stem}.json")
    for path in target, notes:
        if path.exists() or target == notes:
            raise RunError(f"{path} is taken: choose another --out")
    plain = nn.to_plain(trained.model)
    oni.save(plain.state_dict(), target)
    meaning = {
        "classes": trained.classes,
        "shape": trained.shape,
        "mean": trained.mean.tolist(),
        "deviation": trained.deviation.tolist(),
    }
    write_json(notes, {"layers": [repr(layer) for layer in plain.children()], **meaning})
    print(f"Wrote {target}, and the layers and input scaling that go with it to {notes}")
