"""Living inside other people's programs: threads, forks, signals, caches and small memories."""

import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from helpers import run_python

import tinygrad_oni as oni
from tinygrad_oni import nn

PRODUCT = "import tinygrad_oni as oni; print((oni.ones(200, 200) @ oni.ones(200, 200)).mean().item())"
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs fork, timers and resource limits")


def trained(seed):
    generator = oni.Generator().manual_seed(seed)
    model = nn.Sequential(nn.ONIConv2d(3, 48, 3), nn.ReLU(), nn.Conv2d(48, 48, 3), nn.Flatten(), nn.Linear(48 * 64, 4))
    for parameter in model.parameters():
        nn.init.normal_(parameter, std=0.1, generator=generator)
    optimizer = oni.optim.Adam(model.parameters())
    for _ in range(10):
        optimizer.zero_grad()
        model(oni.randn(16, 3, 12, 12, generator=generator)).square().mean().backward()
        optimizer.step()
    return model[0].weight.tolist()


def test_threads_train_separate_models_at_once():
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(trained, range(4))) == [trained(seed) for seed in range(4)]


@on_linux
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_children_compute_after_kernels_have_run(method):
    run_python(
        f"""
        import multiprocessing, test_guest
        expected = [test_guest.trained(seed) for seed in range(2)]
        with multiprocessing.get_context({method!r}).Pool(2) as pool:
            assert pool.map(test_guest.trained, range(2)) == expected
        assert test_guest.trained(0) == expected[0]
        """,
        PYTHONPATH=str(Path(__file__).parent),
    )


def test_the_thread_count_is_obeyed():
    counts = run_python("""
        import threading, tinygrad_oni as oni
        for count in 3, 1, 2:
            oni.set_num_threads(count)
            assert (oni.ones(300, 300) @ oni.ones(300, 300) == 300).all()
            print(oni.get_num_threads(), threading.active_count())
    """)
    assert counts.split() == list("331122")


def test_processes_that_start_together_share_an_empty_cache(tmp_path):
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(lambda _: run_python(PRODUCT, NUMBA_CACHE_DIR=str(tmp_path)), range(2))) == ["200.0\n"] * 2
    log = run_python(PRODUCT, NUMBA_CACHE_DIR=str(tmp_path), NUMBA_DEBUG_CACHE="1")
    assert ("data loaded" in log, "data saved" in log) == (True, False)
    for path in tmp_path.rglob("matmul*"):
        path.write_bytes(path.read_bytes()[:50])
    assert run_python(PRODUCT, NUMBA_CACHE_DIR=str(tmp_path)) == "200.0\n"


@pytest.fixture
def installed(tmp_path):
    """A copy of the package with no compiled kernels, and a function that runs PRODUCT on it."""
    shutil.copytree(
        Path(oni.__file__).parent,
        tmp_path / "tinygrad_oni",
        ignore=shutil.ignore_patterns("__pycache__", "experiments"),
    )
    place = repr(str(tmp_path))
    code = f"import sys; sys.path.insert(0, {place}); {PRODUCT}; assert oni.__file__.startswith({place})"
    return tmp_path / "tinygrad_oni/backend/cpu/kernels", lambda **environment: run_python(
        code, NUMBA_CACHE_DIR="", **environment
    )


def test_an_install_with_nowhere_to_write(installed):
    _, run = installed
    assert run(HOME=os.devnull, XDG_CACHE_HOME=os.devnull) == "200.0\n"


@on_linux
def test_an_upgrade_replaces_old_kernels_and_none_lie_in_the_package(installed, tmp_path):
    (kernels, run), cache = installed, tmp_path / "cache"
    assert run(XDG_CACHE_HOME=str(cache)) == "200.0\n"
    assert not list(kernels.rglob("*.nb?"))
    files, tile = len(list(cache.rglob("*.nbc"))), kernels / "llvm/tile.py"
    assert files
    tile.write_text(tile.read_text().replace("alpha * total(", "2 * alpha * total("))
    assert (run(XDG_CACHE_HOME=str(cache)), len(list(cache.rglob("*.nbc")))) == ("400.0\n", files)


@on_linux
def test_ctrl_c_at_any_moment_leaves_the_engine_sound():
    run_python("""
        import random, signal, tinygrad_oni as oni
        model, x = oni.nn.ONILinear(200, 100), oni.randn(300, 200)
        def gradient():
            return oni.autograd.grad(model(x).tanh().sum(), model.weight)[0]
        expected = gradient()
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        random.seed(0)
        for _ in range(1500):
            try:
                signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-5, 3e-3))
                while True:
                    gradient()
            except KeyboardInterrupt:
                assert oni.equal(gradient(), expected)
    """)


@on_linux
def test_an_allocation_that_is_too_large_raises_and_loses_nothing():
    run_python("""
        import resource, pytest, tinygrad_oni as oni
        x = oni.ones(100_000, 1, requires_grad=True)
        (x * x).sum().backward()
        resource.setrlimit(resource.RLIMIT_AS, (2**34, 2**34))
        for attempt in lambda: x @ x.T, lambda: x + x.T, lambda: oni.nn.functional.conv1d(x[None].mT, x[..., None]):
            with pytest.raises(MemoryError):
                attempt()
        (x * x).sum().backward()
        assert (x.grad == 4).all()
    """)
