"""Tells from a path which reader it is for."""

import errno
import os
from pathlib import Path

from ..errors import RunError
from . import arrays, cifar10, fashion_mnist, image_folder
from .dataset import Dataset


def load(path: Path) -> Dataset:
    if not path.exists():
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(path))
    if path.suffix.lower() == ".npz" and not path.is_dir():
        return arrays.load(path)
    if cifar10.find_batches(path) if path.is_dir() else path.name.lower().endswith((".tar.gz", ".tgz", ".tar")):
        return cifar10.load(path)
    if path.is_dir() and fashion_mnist.find_files(path):
        return fashion_mnist.load(path)
    if path.is_dir() and (images := image_folder.load(path)):
        return images
    raise RunError(f"{path} is not an .npz file, a folder of class folders with images, Fashion-MNIST or CIFAR-10")
