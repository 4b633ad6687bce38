"""Runs that are interrupted, and the models that they leave."""

import json
import os
import random
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from datasets import write_cifar_folder, write_idx_folder
from helpers import assert_same

from tinygrad_oni.experiments import load_model
from tinygrad_oni.experiments.classifier import Classifier
from tinygrad_oni.experiments.cli import main

TRAIN = "train mlp --data data --width 32 --depth 3 --batch-size 20 --optimizer adam"


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_idx_folder(tmp_path / "data")


def results(folder):
    return [(folder / name).read_bytes() for name in ("metrics.json", "curves.png")], load_model(
        folder
    ).model.state_dict()


def assert_identical(first, second):
    (files, weights), (other_files, other_weights) = results(first), results(second)
    assert files == other_files
    assert all(weights[name].equal(other_weights[name]) for name in weights)


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_a_run_killed_at_random_moments_ends_the_same(data, tmp_path):
    command, moments = f"{TRAIN} --epochs 60", random.Random(0)
    assert main(f"{command} --out whole".split()) == 0
    for _ in range(4):
        arguments = [sys.executable, "-m", "tinygrad_oni.experiments", *command.split(), "--out", "broken", "--resume"]
        with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as process:
            next(line for line in process.stdout if "epoch" in line)
            time.sleep(moments.uniform(0, 0.08))
            process.kill()
        assert process.returncode == -signal.SIGKILL
    assert main(f"{command} --out broken --resume".split()) == 0
    assert_identical(tmp_path / "whole", tmp_path / "broken")


@pytest.mark.parametrize(
    "command", [f"{TRAIN} --epochs 2", "train vgg --g 1 --k 1 --data cifar --batch-size 4 --epochs 3"]
)
def test_ctrl_c_saves_within_an_epoch(command, data, tmp_path, monkeypatch, capsys, request):
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))
    write_cifar_folder(tmp_path / "cifar")
    main(f"{command} --out whole".split())
    step, steps = Classifier.train_step, []

    def counted(self, rows):
        steps.append(rows)
        if len(steps) == 7:
            signal.raise_signal(signal.SIGINT)
        return step(self, rows)

    monkeypatch.setattr(Classifier, "train_step", counted)
    assert main(f"{command} --out broken".split()) == 130
    assert "--out broken --resume" in capsys.readouterr().err
    assert main(f"{command} --out broken --resume".split()) == 0
    assert len(steps) == (60 if "mlp" in command else 15)
    assert_identical(tmp_path / "whole", tmp_path / "broken")


def test_a_full_disk_gives_one_line_and_keeps_the_checkpoint(data, tmp_path, monkeypatch, capsys):
    def disk_full(_):
        raise OSError(28, "No space left on device")

    main(f"{TRAIN} --epochs 1 --out run".split())
    before = (tmp_path / "run/checkpoint.safetensors").read_bytes()
    monkeypatch.setattr(os, "fsync", disk_full)
    assert main(f"{TRAIN} --epochs 2 --out run --resume".split()) == 1
    assert capsys.readouterr().err == f"oni: {os.path.join('run', 'checkpoint.safetensors')}: No space left on device\n"
    assert (tmp_path / "run/checkpoint.safetensors").read_bytes() == before


def test_the_model_loads_in_python_and_as_plain_layers_in_pytorch(data, tmp_path, torch):
    from safetensors.torch import load_file

    main(f"{TRAIN} --epochs 2 --out run".split())
    trained, images = load_model("run"), data.test.inputs
    accuracy = np.mean(np.array(trained.predict(images)) == np.array(data.classes)[data.test.labels])
    assert accuracy == json.loads((tmp_path / "run/metrics.json").read_text())["epochs"][-1]["test_accuracy"]
    assert [main(["export", "run"]) for _ in range(2)] == [0, 1]
    notes = json.loads((tmp_path / "run/plain.json").read_text())
    model = torch.nn.Sequential(*[eval(layer, vars(torch.nn).copy()) for layer in notes["layers"]])
    model.load_state_dict(load_file("run/plain.safetensors"))
    assert_same(
        trained.scores(images),
        model((torch.tensor(images) - torch.tensor(notes["mean"])) / torch.tensor(notes["deviation"])),
    )
