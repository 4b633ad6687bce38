"""Random crops and flips for a whole batch of images."""

import numpy as np

import tinygrad_oni as oni
from tinygrad_oni.backend.types import NDArray

MARGIN = 4


def crop_and_flip(images: NDArray) -> NDArray:
    """Crop each of (N, C, H, W) at random from itself with reflected margins, and mirror about half of them."""
    count, _, height, width = images.shape
    padded = np.pad(images, [(0, 0), (0, 0), (MARGIN, MARGIN), (MARGIN, MARGIN)], "reflect")
    tops, lefts = oni.randint(2 * MARGIN + 1, (2, count)).numpy()
    crops: NDArray = np.lib.stride_tricks.sliding_window_view(padded, (height, width), (2, 3))[
        np.arange(count), :, tops, lefts
    ]
    mirrored = oni.rand(count).numpy() < 0.5
    crops[mirrored] = crops[mirrored, :, :, ::-1]
    return crops
