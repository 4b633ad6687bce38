"""Living inside other people's programs: threads, forks, signals, containers and small memories."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from helpers import run_python

import tinygrad_oni as oni
from tinygrad_oni import nn
from tinygrad_oni.backend.cpu.cores import available_cores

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


@pytest.mark.parametrize(("setting", "count"), [("3", 3), ("1,1", 1), (" 5 ,2", 5)])
def test_omp_num_threads_may_list_levels(setting, count):
    code = "import tinygrad_oni as oni; print(oni.get_num_threads())"
    assert int(run_python(code, OMP_NUM_THREADS=setting)) == count


@pytest.mark.parametrize(
    ("listing", "files", "cores"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, 2),
        ("0::/pod/box", {"pod/box/cpu.max": "max 100000", "pod/cpu.max": "300000 100000"}, 3),
        ("3:cpu,cpuacct:/box", {"cpu,cpuacct/cpu.cfs_quota_us": "5000", "cpu,cpuacct/cpu.cfs_period_us": "9000"}, 1),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
    ],
)
def test_a_containers_quota_limits_the_threads(listing, files, cores, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "process_cpu_count", lambda: 64)
    contents = {f"sys/fs/cgroup/{name}": text for name, text in files.items()} | {"proc/self/cgroup": listing}
    for name, text in contents.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert available_cores(tmp_path) == cores


@on_linux
def test_ctrl_c_while_numba_loads_is_delivered_afterwards():
    assert run_python("""
        import signal, sys, tinygrad_oni as oni
        signal.signal(signal.SIGINT, signal.default_int_handler)
        sys.addaudithook(lambda event, names: event == "import" and "numba.core" in names[0] and signal.raise_signal(2))
        for _ in range(20):
            try:
                print((oni.ones(200, 200) * 3).sum().item(), signal.getsignal(2) is signal.default_int_handler)
                break
            except KeyboardInterrupt:
                print("interrupted")
    """).split()[-3:] == ["interrupted", "120000.0", "True"]


@on_linux
def test_a_fork_waits_for_another_threads_first_kernel():
    run_python("""
        import faulthandler, os, sys, threading, tinygrad_oni as oni
        work, loading = lambda: (oni.ones(200, 200) * 3).sum().item(), threading.Event()
        sys.addaudithook(lambda event, names: event == "import" and names[0] == "numba.core.types" and loading.set())
        threading.Thread(target=work).start()
        assert loading.wait(60)
        if not (child := os.fork()):
            faulthandler.dump_traceback_later(100, exit=True)
            os._exit(work() != 120_000)
        assert os.waitpid(child, 0)[1] == 0
    """)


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
