"""What version 0.1.0 stored opens, and goes on as it would have."""

import shutil

import numpy as np
import pytest
from helpers import ROOT, assert_same
from released import SCHEDULES, parts_of, train

import tinygrad_oni as oni
from tinygrad_oni.experiments import load_model
from tinygrad_oni.experiments.cli import main

FILES = ROOT / "tests/files"


@pytest.mark.parametrize("make", SCHEDULES)
def test_training_goes_on_from_its_state_dicts(make):
    stored, parts = oni.load(FILES / "version1-states.safetensors")[make.__name__], parts_of(make)
    for name, state in stored["states"].items():
        parts[name].load_state_dict(state)
    assert_same(train(parts), stored["outputs"], 1e-3)


def test_its_run_resumes(tmp_path):
    run, data = shutil.copytree(FILES / "version1-run", tmp_path / "run"), FILES / "version1-run/data.npz"
    with np.load(data) as arrays:
        inputs = arrays["x_test"]
    expected = oni.load(run / "expected.safetensors")
    assert_same(load_model(run).scores(inputs), expected["after 1"])
    options = f"--data {data} --out {run} --depth 3 --width 8 --batch-size 16 --optimizer momentum --epochs 2 --resume"
    assert main(["train", "mlp", *options.split()]) == 0
    assert_same(load_model(run).scores(inputs), expected["after 2"], 1e-3)
