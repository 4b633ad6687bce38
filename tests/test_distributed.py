"""Real runs under mpiexec."""

import json
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from datasets import write_cifar_folder, write_idx_folder
from helpers import assert_same, same_as_torch

from tinygrad_oni.experiments import load_model
from tinygrad_oni.experiments.cli import main

MPIEXEC = shutil.which("mpiexec", path=Path(sys.executable).parent) or shutil.which("mpiexec")
MLP = (
    "train mlp --data data --width 32 --depth 3 --optimizer momentum --batch-size 299"  # the last batch has 2 examples
)


@pytest.fixture
def mpiexec(tmp_path, monkeypatch):
    pytest.importorskip("mpi4py")
    if not MPIEXEC:
        pytest.skip("mpiexec is not installed")
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    write_idx_folder(tmp_path / "data")
    return lambda ranks, *arguments: subprocess.run(
        [MPIEXEC, "-n", str(ranks), sys.executable, *arguments], capture_output=True, text=True, timeout=240
    )


def script(code):
    start = (
        "import tinygrad_oni as oni\nfrom tinygrad_oni import distributed as dist, nn\ndist.init_process_group('mpi')\n"
    )
    return "-c", f"{start}rank, size = dist.get_rank(), dist.get_world_size()\n{textwrap.dedent(code)}"


def oni_command(text):
    return "-m", "tinygrad_oni.experiments", *text.split()


def outcome(folder):
    return json.loads(Path(folder, "metrics.json").read_text())["epochs"], load_model(folder).model.state_dict()


@pytest.mark.parametrize(
    ("ranks", "command"), [(2, MLP), (3, MLP), (3, "train vgg --g 1 --k 1 --data cifar --batch-size 9")]
)
def test_several_ranks_train_like_one_process(ranks, command, mpiexec, tmp_path):
    write_cifar_folder(tmp_path / "cifar")
    main(f"{command} --epochs 2 --out alone".split())
    result = mpiexec(ranks, *oni_command(f"{command} --epochs 2 --out together"))
    assert (result.returncode, result.stdout.count("epoch 2/2")) == (0, 1), result.stderr
    assert_same(outcome("together"), outcome("alone"), 1e-3)


def test_collectives_and_the_share_of_cores(mpiexec):
    result = mpiexec(3, *script("""
        import os
        assert oni.get_num_threads() == max(1, len(os.sched_getaffinity(0)) // 3)
        for op, expected in {"SUM": 6, "AVG": 2, "PRODUCT": 6, "MIN": 1, "MAX": 3}.items():
            x = oni.full((2, 3), rank + 1.0)
            dist.all_reduce(x[:, 1], dist.ReduceOp[op])
            assert x.tolist() == [[rank + 1, expected, rank + 1]] * 2
        x = oni.tensor(rank)
        dist.broadcast(x, 2)
        dist.barrier()
        print(x.item(), end="")
    """))  # fmt: skip
    assert (result.returncode, result.stdout) == (0, "222"), result.stderr


def test_buckets_no_sync_and_unused_parameters(mpiexec):
    result = mpiexec(2, *script("""
        import copy
        class Branching(nn.Module):
            def __init__(self):
                self.trunk, self.heads = nn.ONILinear(4, 4), nn.ModuleList(nn.Linear(4, 1) for _ in range(3))
            def forward(self, x, head):
                return {"y": self.heads[head](self.trunk(x).tanh())}

        oni.manual_seed(rank)
        model = nn.parallel.DistributedDataParallel(Branching(), bucket_cap_mb=40 / 2**20)
        alone = copy.deepcopy(model.module)
        oni.manual_seed(9)
        x = oni.randn(2, 2, 5, 4)
        with model.no_sync():
            model(x[0, rank], rank)["y"].sum().backward()
        assert model.module.heads[1 - rank].weight.grad is None
        model(x[1, rank], 0)["y"].sum().backward()
        for r in range(2):
            ((alone(x[0, r], r)["y"].sum() + alone(x[1, r], 0)["y"].sum()) / 2).backward()
        *used, unused, _ = zip(model.parameters(), alone.parameters())
        assert unused[0].grad is None
        for ours, expected in used:
            oni.testing.assert_close(ours.grad, expected.grad)
    """))  # fmt: skip
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    ("trouble", "message"),
    [
        ("raise KeyError('on one rank')", "on one rank"),
        ("raise SystemExit(3)", "rank 1 has exited"),
        ("x = x[1:]", "differ in size"),
    ],
)
def test_trouble_on_one_rank_ends_the_job(trouble, message, mpiexec):
    result = mpiexec(2, *script(f"x = oni.ones(3)\nif rank: {trouble}\ndist.all_reduce(x)"))
    assert result.returncode
    assert message in result.stderr


def test_a_job_that_fails_on_one_rank_can_be_resumed(mpiexec):
    failing = f"""
        import os, sys
        from tinygrad_oni.experiments import classifier, cli
        steps, step = iter(range(99)), classifier.Classifier.train_step
        def faulty(self, rows):
            if os.environ["PMI_RANK"] == "1" and next(steps) == 4:
                raise MemoryError("out of memory")
            return step(self, rows)
        classifier.Classifier.train_step = faulty
        sys.exit(cli.main("{MLP} --epochs 3 --out run".split()))
    """
    assert "oni: rank 1: out of memory" in mpiexec(2, "-c", textwrap.dedent(failing)).stderr
    resumed = mpiexec(2, *oni_command(f"{MLP} --epochs 3 --out run --resume")).stdout
    assert ("epoch 1/3" in resumed, "epoch 2/3" in resumed) == (False, True)
    main(f"{MLP} --epochs 3 --out alone".split())
    assert_same(outcome("run"), outcome("alone"), 1e-3)


def test_a_launcher_that_names_no_size_still_gives_one_run(mpiexec):
    command = [MPIEXEC, "-pmi-port", "-n", "2", sys.executable, *oni_command(f"{MLP} --epochs 1")]
    result = subprocess.run(command, capture_output=True, text=True, timeout=240)
    assert (result.stdout.count("epoch 1/1"), [run.name for run in Path("runs").iterdir()]) == (1, ["mlp"])


def test_ranks_that_cannot_find_each_other_say_so(mpiexec, monkeypatch):
    monkeypatch.setenv("OMPI_COMM_WORLD_SIZE", "2")
    result = subprocess.run([sys.executable, *oni_command(MLP)], capture_output=True, text=True, timeout=240)
    assert (result.returncode, "they run alone" in result.stderr) == (1, True)


def test_when_buffers_and_weights_are_shared(mpiexec):
    result = mpiexec(2, *script("""
        def ranks_seen(ignored=(), **options):
            layer = nn.BatchNorm1d(1).eval()
            layer._ddp_params_and_buffers_to_ignore = ignored
            layer.weight.data[:] = layer.running_mean[:] = rank
            model = nn.parallel.DistributedDataParallel(layer, **options)
            at_start = [layer.weight.item(), layer.running_mean.item()]
            layer.running_mean[:] = rank
            model(oni.ones(2, 1))
            return [*at_start, layer.running_mean.item()]

        assert ranks_seen() == [0, 0, 0]
        assert ranks_seen(broadcast_buffers=False) == [0, rank, rank]
        assert ranks_seen(forward_sync_buffers=False) == [0, 0, rank]
        assert ranks_seen(init_sync=False) == [rank, rank, 0]
        assert ranks_seen(["weight", "running_mean"]) == [rank] * 3
    """))  # fmt: skip
    assert result.returncode == 0, result.stderr


def test_a_common_error_is_printed_once(mpiexec):
    assert mpiexec(2, *oni_command("train mlp --data nowhere")).stderr.count("No such file") == 1


@same_as_torch
def test_the_sampler_shares_out_as_pytorchs_does(lib):
    samplers = [
        lib.utils.data.DistributedSampler(range(10), 3, rank, drop_last=drop)
        for rank in range(3)
        for drop in (False, True)
    ]
    for sampler in samplers:
        sampler.set_epoch(4)
    return [list(sampler) for sampler in samplers]
