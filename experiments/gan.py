"""A DCGAN for 32x32 images, whose discriminator is constrained by ONI or by spectral norm."""

from itertools import pairwise
from typing import Any

import numpy as np

import tinygrad_oni as oni
from tinygrad_oni import Tensor, nn, no_grad, optim
from tinygrad_oni.backend.types import NDArray
from tinygrad_oni.nn import functional as F

from .classifier import Classifier
from .data.dataset import Dataset
from .training import Metrics, Stateful

NOISE = 128
SCORED_IMAGES = 5000


def make_generator(width: int, channels: int) -> nn.Sequential:
    model = nn.Sequential(
        nn.Linear(NOISE, 8 * width * 16), nn.Unflatten(1, (8 * width, 4, 4)), nn.BatchNorm2d(8 * width), nn.ReLU()
    )
    for inputs, outputs in pairwise([8 * width, 4 * width, 2 * width, width]):
        model.extend([nn.ConvTranspose2d(inputs, outputs, 4, 2, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()])
    return model.extend([nn.Conv2d(width, channels, 3, 1, 1), nn.Tanh()])


def make_discriminator(width: int, channels: int, iterations: int | None) -> nn.Sequential:
    """With ONI for that many iterations, or with spectral norm for None."""

    def constrained(layer: nn.Module) -> nn.Module:
        if iterations is None:
            return nn.utils.spectral_norm(layer)
        is_wide = len(layer.weight) < layer.weight[0].numel()  # centring would cost any other a rank
        return nn.to_oni(layer, iterations=iterations, scale=1, learnable_gain=False, center=is_wide)

    model = nn.Sequential()
    for inputs, outputs in pairwise([channels, 2 * width, 4 * width, 8 * width]):
        model.extend([constrained(nn.Conv2d(inputs, outputs, 4, 2, 1)), nn.LeakyReLU(0.2)])
    return model.extend([nn.Flatten(), constrained(nn.Linear(8 * width * 16, 1))])


def frechet_distance(a: NDArray, b: NDArray) -> float:
    """Between the Gaussians that fit two sets of rows."""
    first, second = np.cov(a, rowvar=False), np.cov(b, rowvar=False)
    overlap = np.sqrt(np.linalg.eigvals(first @ second).real.clip(0)).sum()
    return float(np.square(a.mean(0) - b.mean(0)).sum() + np.trace(first + second) - 2 * overlap)


class Critic:
    """Scores images by the Frechet distance from the test set, in a classifier's last hidden features.

    This is not FID, which uses Inception's features, and the two scales cannot be compared.
    """

    def __init__(self, classifier: Classifier) -> None:
        self.data, self.body = classifier.data, classifier.model[:-1]
        self.real = self._features(self.data.test.inputs[:SCORED_IMAGES])

    @no_grad()
    def _features(self, images: NDArray) -> NDArray:
        batches = np.array_split(images, 1 + len(images) // 256)
        return np.concatenate([self.body(self.data.standardised(batch)).double().numpy() for batch in batches])

    def score(self, images: NDArray) -> float:
        return frechet_distance(self._features(images), self.real)


def _loss(logits: Tensor, real: bool) -> Tensor:
    return F.softplus(-logits if real else logits).mean()


class GAN(Stateful):
    """A `training.Task`."""

    batch_size = 64
    parts = "generator", "discriminator", "generator_optimizer", "discriminator_optimizer"

    def __init__(self, data: Dataset, critic: Critic, width: int, iterations: int | None, seed: int) -> None:
        oni.manual_seed(seed)
        self.data, self.critic = data, critic
        self.generator = make_generator(width, data.shape[0])
        self.discriminator = make_discriminator(width, data.shape[0], iterations)
        self.generator_optimizer, self.discriminator_optimizer = (
            optim.Adam(model.parameters(), 2e-4, betas=(0.5, 0.999)) for model in (self.generator, self.discriminator)
        )

    def epoch_order(self) -> NDArray:
        return oni.randperm(len(self.data.train)).numpy()

    def train_step(self, rows: NDArray) -> Metrics:
        real, fake = (
            oni.from_numpy(self.data.train.inputs[rows]) / 127.5 - 1,
            self.generator(oni.randn(len(rows), NOISE)),
        )
        on_real, on_fake = self.discriminator(oni.cat([real, fake.detach()])).chunk(2)
        losses = {
            "discriminator_loss": _improve(self.discriminator_optimizer, _loss(on_real, True) + _loss(on_fake, False))
        }
        return losses | {"generator_loss": _improve(self.generator_optimizer, _loss(self.discriminator(fake), True))}

    @no_grad()
    def samples(self, count: int) -> NDArray:
        """Images as bytes, from the same noise every time."""
        noise = oni.randn(count, NOISE, generator=oni.Generator().manual_seed(0))
        self.generator.eval()
        images = [(127.5 * (self.generator(batch) + 1)).round().byte().numpy() for batch in oni.split(noise, 256)]
        self.generator.train()
        return np.concatenate(images)

    def end_epoch(self) -> Metrics:
        return {"classifier_frechet_distance": self.critic.score(self.samples(len(self.critic.real)))}


def _improve(optimizer: optim.Optimizer, loss: Tensor) -> Any:
    optimizer.zero_grad()
    loss.backward(inputs=optimizer.param_groups[0]["params"])
    optimizer.step()
    return loss.item()
