"""A user's data set as one folder of images per class."""

import warnings
from collections import Counter
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from tinygrad_oni.backend.types import NDArray

from ..errors import RunError
from .dataset import MAX_BYTES, Dataset, Split, hold_out

EXTENSIONS = ".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm", ".pgm"
FORMATS = "PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM"  # Pillow opens some others by running a program
LONGEST_SIDE = 64


def _is_visible(path: Path) -> bool:
    return not any(part.startswith((".", "__MACOSX")) for part in path.parts)


def _by_class(folder: Path) -> dict[str, list[Path]]:
    found = {
        place.name: [
            x
            for x in sorted(place.rglob("*"))
            if x.suffix.lower() in EXTENSIONS and _is_visible(x.relative_to(folder)) and x.is_file()
        ]
        for place in sorted(folder.iterdir())
        if place.is_dir()
    }
    return {name: files for name, files in found.items() if files}


def _read(path: Path) -> Image.Image:
    """Upright, in RGB, on white where it is transparent, and no larger than it needs to be."""
    try:
        # Pillow warns from 89 megapixels, which phones reach, and refuses from twice that.
        with warnings.catch_warnings(action="ignore"), Image.open(path, formats=FORMATS) as stored:
            stored.draft(None, (4 * LONGEST_SIDE, 4 * LONGEST_SIDE))  # a JPEG can decode at a fraction of its size
            image = ImageOps.exif_transpose(stored)
        if image.mode.startswith("I"):  # 16-bit grey, which converting would clip instead of scale
            image = Image.fromarray((np.asarray(image) // 257).astype(np.uint8))
        if image.has_transparency_data:
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
        image = image.convert("RGB")
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise RunError(f"{path} is truncated, damaged or not an image: {error}") from None
    image.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
    return image


def _as_batch(images: list[Image.Image]) -> NDArray:
    """At the commonest size, to which the others are scaled and cropped, and with one channel if all are grey."""
    size = Counter(image.size for image in images).most_common(1)[0][0]
    batch = np.stack([np.asarray(image if image.size == size else ImageOps.fit(image, size)) for image in images])
    return np.ascontiguousarray((batch[..., :1] if (batch == batch[..., :1]).all() else batch).transpose(0, 3, 1, 2))


def load(folder: Path) -> Dataset | None:
    """Class folders may stand directly in it, or under train/ and test/ or val/. None if it holds no images."""
    named = {place.name.lower(): place for place in folder.iterdir() if place.is_dir()}
    tests = [named[name] for name in ("test", "val", "valid", "validation") if name in named]
    parts = [_by_class(place) for place in [named["train"], *tests][:2]] if "train" in named else []
    parts = [part for part in parts if part] if parts and parts[0] else [_by_class(folder)]
    classes = tuple(parts[0])
    if not classes:
        return None
    if unknown := parts[-1].keys() - parts[0].keys():
        raise RunError(f"{folder} has test images, but no training images, of {', '.join(sorted(unknown))}")
    files = [(path, classes.index(name)) for part in parts for name, paths in part.items() for path in paths]
    if len(files) * 3 * LONGEST_SIDE**2 > MAX_BYTES:
        raise RunError(f"{folder} has {len(files):,} images, and the limit is {MAX_BYTES // (3 * LONGEST_SIDE**2):,}")
    everything = Split(_as_batch([_read(path) for path, _ in files]), np.array([label for _, label in files]))
    count = sum(map(len, parts[0].values()))
    train, test = (everything[:count], everything[count:]) if len(parts) > 1 else hold_out(folder.name, everything)
    return Dataset(folder.resolve().name, train, test, classes)
