"""`oni reproduce`, on tiny data."""

import json
from html import escape

import numpy as np
import pytest
from datasets import write_cifar_folder, write_idx_folder
from helpers import random

from tinygrad_oni.experiments import cli
from tinygrad_oni.experiments.gan import frechet_distance
from tinygrad_oni.experiments.reproduce.experiment import Outcome
from tinygrad_oni.experiments.reproduce.runner import EXPERIMENTS

SMALL = {"vgg": "--g 1 --k 1", "gan": "--width 2"}


def reproduce(name, folder, options):
    on_cifar = name in ("fc", "optimizers", "init-scale", "vgg", "gan")
    (write_cifar_folder if on_cifar else write_idx_folder)(folder / "data")
    assert cli.main(f"reproduce {name} --data {folder}/data {SMALL.get(name, '')} {options}".split()) == 0


@pytest.mark.parametrize("name", cli.EXPERIMENTS)
def test_each_experiment_writes_its_report(name, tmp_path, capsys):
    reproduce(name, tmp_path, f"--epochs 1 --out {tmp_path}/run")
    metrics, report = (
        json.loads((tmp_path / "run/metrics.json").read_text()),
        (tmp_path / "run/report.html").read_text(),
    )
    assert all(escape(metrics[key]) in report for key in ("claim", "finding"))
    assert ("Here: it held" in report, "shortened" in report) == (metrics["held"], EXPERIMENTS[name].epochs > 1)
    assert report.count("data:image/png") == len(list((tmp_path / "run").glob("*.png"))) > 0
    assert "runs of 1 epochs, about" in capsys.readouterr().out


@pytest.mark.parametrize("name", ["fc", "gan"])
def test_a_resumed_experiment_ends_the_same(name, tmp_path):
    for options in "--epochs 2 --out {}/whole", "--epochs 1 --out {}/broken", "--epochs 2 --out {}/broken --resume":
        reproduce(name, tmp_path, f"--seeds 2 {options.format(tmp_path)}")
    assert (tmp_path / "whole/metrics.json").read_text() == (tmp_path / "broken/metrics.json").read_text()


def test_a_claim_can_hold_or_fail():
    def outcomes(oni_loss):
        return {label: Outcome([[{"train_loss": loss}]]) for label, loss in {"ONI": oni_loss, "He init": 0.5}.items()}

    judge = EXPERIMENTS["mlp"](None, None, None).judge
    assert (judge(outcomes(0.4))[0], judge(outcomes(0.6))[0]) == (True, False)


def test_frechet_distance_of_known_gaussians():
    rows = random(20_000, 3)
    assert frechet_distance(rows, 2 * rows + [3, 0, 0]) == pytest.approx(9 + 3, rel=0.02)
    assert np.isclose(frechet_distance(rows, rows), 0)
