"""The `oni` command."""

import json

import pytest
from datasets import write_idx_folder

from tinygrad_oni.experiments.cli import main


@pytest.fixture
def train(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_idx_folder(tmp_path / "data")
    return lambda options: main(f"train mlp --data data --width 32 --depth 3 --batch-size 50 {options}".split())


def epochs_in(folder):
    return json.loads((folder / "metrics.json").read_text())["epochs"]


@pytest.mark.parametrize(
    "options",
    [
        "",
        "--method he --optimizer adam",
        "--method orthogonal --optimizer momentum",
        "-T 2 --scale 1.2 --optimizer rmsprop",
    ],
)
def test_training_learns_and_writes_its_results(options, train, tmp_path):
    assert train(f"--epochs 6 --out run {options}") == 0
    first, *_, last = epochs = epochs_in(tmp_path / "run")
    assert len(epochs) == 6
    assert last["train_loss"] < first["train_loss"]
    assert 0.5 < last["train_accuracy"] <= 1
    assert 0.5 < last["test_accuracy"] <= 1
    assert (tmp_path / "run/curves.png").read_bytes().startswith(b"\x89PNG")


def test_the_seed_decides_and_runs_get_folders_of_their_own(train, tmp_path):
    for seed in (1, 1, 2):
        train(f"--epochs 1 --seed {seed}")
    assert epochs_in(tmp_path / "runs/mlp") == epochs_in(tmp_path / "runs/mlp-2") != epochs_in(tmp_path / "runs/mlp-3")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--method he --lr 1e6", "training diverged: train loss became"),
        ("--data nowhere", "nowhere: No such file or directory"),
        ("--data taken", "is not an .npz file"),
        ("--out taken", "already holds a run"),
        ("--out taken --resume --depth 4", "depth was 3, not 4"),
        ("--out taken/metrics.json", "metrics.json: File exists"),
        ("--resume", "needs --out"),
    ],
)
def test_failures_give_one_line(options, message, train, tmp_path, capsys):
    train("--epochs 1 --out taken")
    before = epochs_in(tmp_path / "taken")
    assert train(f"--epochs 2 {options}") == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert epochs_in(tmp_path / "taken") == before


@pytest.mark.parametrize("options", ["--epochs 0", "--lr nan", "-T -1", "--scale x", "--method lucky"])
def test_bad_options_are_refused(options, train, capsys):
    with pytest.raises(SystemExit):
        train(options)
    assert options.split()[0] in capsys.readouterr().err.splitlines()[-1]


def test_demo(tmp_path):
    assert main(["demo", "--out", str(tmp_path)]) == 0
    runs = json.loads((tmp_path / "metrics.json").read_text())["runs"]
    assert min(runs, key=lambda name: runs[name]["epochs"][-1]["train_loss"]) == "ONI"
    assert {"curves.png", "singular_values.png", "graph.svg", "graph.html"} <= {
        path.name for path in tmp_path.iterdir()
    }
