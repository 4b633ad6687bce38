"""Users' own data: .npz files and folders of images."""

import json

import numpy as np
import pytest
from helpers import random
from PIL import Image

from tinygrad_oni.experiments import load_model
from tinygrad_oni.experiments.cli import main
from tinygrad_oni.experiments.data.any_kind import load
from tinygrad_oni.experiments.errors import RunError

IMAGES, LABELS = np.random.default_rng(0).integers(256, size=(20, 3, 8, 6), dtype=np.uint8), np.arange(20) % 2


def from_arrays(folder, **arrays):
    np.savez(folder / "data.npz", **arrays)
    return load(folder / "data.npz")


@pytest.mark.parametrize(
    "arrays",
    [
        {"X": IMAGES.transpose(0, 2, 3, 1), "Y": LABELS[:, None]},
        {"images": IMAGES.astype(">f8"), "labels": np.eye(2)[LABELS], "notes": np.array("extra")},
        {"arr_0": np.asfortranarray(IMAGES), "arr_1": LABELS * 5.0 - 1},
        {"data": IMAGES, "target": np.array(["cat", "dog"])[LABELS]},
    ],
)
def test_arrays_as_users_save_them(arrays, tmp_path):
    expected, data = from_arrays(tmp_path, x=IMAGES, y=LABELS), from_arrays(tmp_path, **arrays)
    assert (np.bincount(data.train.labels).tolist(), np.bincount(data.test.labels).tolist()) == ([8, 8], [2, 2])
    assert np.array_equal(data.train.inputs, expected.train.inputs)
    assert np.array_equal(data.test.labels, expected.test.labels)


def test_a_given_split_is_kept(tmp_path):
    data = from_arrays(
        tmp_path,
        x_train=IMAGES[:15, 0],
        y_train=LABELS[:15] + 3,
        test_images=IMAGES[15:, 0],
        test_labels=LABELS[15:] + 3,
    )
    assert (len(data.train), len(data.test), data.shape, data.classes) == (15, 5, (1, 8, 6), ("3", "4"))


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"a": IMAGES}, "expected x and y"),
        ({"x": IMAGES, "y": LABELS[1:]}, "20 examples and 19 labels"),
        ({"x": IMAGES, "y": LABELS + 0.5}, "labels must be whole numbers"),
        ({"x": IMAGES, "y": 0 * LABELS}, "only the class"),
        ({"x": np.where(np.arange(20)[:, None] == 7, np.nan, 1.0), "y": LABELS}, "input 7 holds a NaN"),
        ({"x": IMAGES[..., :3], "y": LABELS}, "channels could be first or last"),
        ({"x": IMAGES, "y": LABELS.astype(object)}, "plain arrays"),
        ({"x": IMAGES, "y": LABELS, "x_test": IMAGES}, "but found x_test"),
    ],
)
def test_bad_arrays_are_named(arrays, message, tmp_path):
    with pytest.raises(RunError, match=message):
        from_arrays(tmp_path, **arrays)


def write_images(folder, name="{}.png", count=10):
    for number, (pixels, label) in enumerate(zip(IMAGES[:count], LABELS)):
        (folder / ["cat", "dog"][label]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels.transpose(1, 2, 0)).save(folder / ["cat", "dog"][label] / name.format(number))


def test_stray_files_and_upper_case_change_nothing(tmp_path):
    write_images(tmp_path / "clean")
    write_images(tmp_path / "messy", "{}.BMP")
    for stray in (
        "README.txt",
        "cat/Thumbs.db",
        "cat/._0.png",
        "__MACOSX/cat/0.png",
        "dog/.ipynb_checkpoints/1.png",
        "docs/a.pdf",
    ):
        (tmp_path / "messy" / stray).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "messy" / stray).write_text("not an image")
    assert load(tmp_path / "messy").fingerprint == load(tmp_path / "clean").fingerprint
    assert load(tmp_path / "messy").classes == ("cat", "dog")


def test_images_of_other_modes_and_sizes_join_in(tmp_path):
    write_images(tmp_path / "train")
    (tmp_path / "Test/dog").mkdir(parents=True)
    sideways, exif = Image.fromarray(IMAGES[0].transpose(1, 2, 0)).rotate(90, expand=True), Image.Exif()
    exif[0x0112] = 6
    sideways.save(tmp_path / "Test/dog/0.png", exif=exif)
    others = [
        Image.new("L", (6, 8), 9),
        Image.new("I;16", (6, 8), 257 * 9),
        Image.new("RGB", (600, 900), (9, 9, 9)),
        Image.new("RGBA", (6, 8)),
    ]
    for number, image in enumerate(others, 1):
        image.save(tmp_path / f"Test/dog/{number}.png")
    upright, *rest = load(tmp_path).test.inputs
    assert np.array_equal(upright, IMAGES[0])
    assert [np.unique(image).tolist() for image in rest] == [[9], [9], [9], [255]]


def test_a_damaged_image_is_named(tmp_path):
    write_images(tmp_path)
    (tmp_path / "dog/3.png").write_bytes((tmp_path / "dog/3.png").read_bytes()[:60])
    with pytest.raises(RunError, match=r"3\.png is truncated"):
        load(tmp_path)


def test_both_recipes_train_on_what_suits_them(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_images(tmp_path / "pets")
    np.savez("table.npz", x=random(20, 4), y=LABELS)
    commands = ["mlp --data pets", "vgg --g 1 --k 1 --data pets", "mlp --data table.npz", "vgg --data table.npz"]
    assert [main(f"train {command} --epochs 1".split()) for command in commands] == [0, 0, 0, 1]
    assert "vgg needs images" in capsys.readouterr().err


def test_train_can_tell_dark_images_from_bright_ones(tmp_path):
    rng = np.random.default_rng(0)
    labels = rng.integers(0, 2, 400)
    np.savez(tmp_path / "days.npz", x=rng.random((400, 6, 6)) + 2 * labels[:, None, None], y=labels)
    options = f"--data {tmp_path}/days.npz --out {tmp_path}/run --depth 3 --width 16 --batch-size 20 --epochs 3"
    main(["train", "mlp", *options.split()])
    assert json.loads((tmp_path / "run/metrics.json").read_text())["epochs"][-1]["test_accuracy"] > 0.95
    assert [layer.center for layer in load_model(tmp_path / "run").model[1::2]] == [False, True, True]
