"""What it costs to start, to keep running, to share a process with NumPy, and to draw."""

import gc
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from engines import Ours, PyTorch
from harness import Worker, median_seconds, peak_megabytes
from workloads import HEADLINE

IMPORT = "import tinygrad_oni as oni"
SCALAR = f"{IMPORT}; x = oni.tensor(2.0, requires_grad=True); (x * x).tanh().backward()"
MLP_STEP = f"""{IMPORT}
model = oni.nn.Sequential(oni.nn.Linear(784, 256), oni.nn.ReLU(), oni.nn.Linear(256, 10))
oni.nn.functional.cross_entropy(model(oni.randn(64, 784)), oni.randint(10, (64,))).backward()
oni.optim.Adam(model.parameters()).step()
"""


def seconds_to_run(*arguments, **environment):
    start = time.perf_counter()
    subprocess.run([sys.executable, *arguments], env=os.environ | environment, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def start_up():
    with tempfile.TemporaryDirectory() as empty:
        print(f"Python and the import: {min(seconds_to_run('-c', IMPORT) for _ in range(5)):.2f} s")
        print(f"a first scalar gradient, nothing compiled: {seconds_to_run('-c', SCALAR, NUMBA_CACHE_DIR=empty):.2f} s")
        print(f"a first MLP step, warm cache: {min(seconds_to_run('-c', MLP_STEP) for _ in range(3)):.2f} s")
        demo = seconds_to_run("-m", "tinygrad_oni.experiments", "demo", "--out", f"{empty}/demo", NUMBA_CACHE_DIR=empty)
        print(f"oni demo, nothing compiled: {demo:.0f} s")


def peaks(engine):
    gc.disable()
    found = []
    for steps in (100, 2000) if isinstance(engine, Ours) else (100,):
        for _ in range(steps):
            engine.step()
        found.append(peak_megabytes())
    return found


def memory():
    for engine in Ours, PyTorch:
        worker = Worker(engine, HEADLINE[0])
        shown = " MB, and 2,000 steps later ".join(f"{peak:.1f}" for peak in worker.run(peaks))
        print(f"{engine.__name__}: oni-mlp's peak after 100 steps with the collector off is {shown} MB")
        worker.close()


def alternating(_):
    import tinygrad_oni as oni

    for side in 256, 512, 1024:
        array = np.ones((side, side), np.float32)
        x = oni.tensor(array)
        ours, numpys = (lambda x=x: x @ x), (lambda array=array: array @ array)
        apart = median_seconds(ours) + median_seconds(numpys)
        together = median_seconds(lambda ours=ours, numpys=numpys: (ours(), numpys()))
        print(
            f"our {side}^3 product in turn with NumPy's: {together / apart:.2f} times the sum of the two apart",
            flush=True,
        )
        time.sleep(0.5)


def drawing():
    import tinygrad_oni as oni

    x = oni.ones(3, requires_grad=True)
    for _ in range(30_000):
        x = (x * 1.01).sin()
    with tempfile.TemporaryDirectory() as folder:
        for name, options in {"g.svg": {}, "gradients.svg": {"color": "gradient"}, "g.html": {}}.items():
            start = time.perf_counter()
            oni.viz.graph(x, **options).save(Path(folder, name))
            print(f"a chain of 60,000 ops to {name}: {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    start_up()
    memory()
    worker = Worker(int)
    worker.run(alternating)
    worker.close()
    drawing()
