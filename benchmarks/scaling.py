"""How a step's time and memory grow at ten times the batch, width and depth, beside the growth of its work."""

from dataclasses import replace

from engines import Ours
from harness import Worker, median_seconds, peak_megabytes, take_turns
from workloads import mlp, vgg


class Chain:
    """A graph of that many small ops."""

    def __init__(self, length):
        import tinygrad_oni as oni

        self.start, self.length = oni.ones(100, requires_grad=True), length

    def step(self):
        x = self.start
        for _ in range(self.length // 2):
            x = (x * 1.01).sin()
        x.sum().backward()


def oni_mlp(width=256, depth=5, batch=256):
    return mlp("oni-mlp", width, width, depth, batch, oni=True)


def oni_vgg(width=32, batch=64):
    return vgg("oni-vgg", width, batch, 32, None)


def plain(workload):
    return replace(workload, oni=False)


# Each gives a small case to warm up on, the usual case, the larger one, and how much more arithmetic and data that has.
MLP, VGG = plain(oni_mlp(32, 2, 32)), plain(oni_vgg(32, 8))
GROWTHS = {
    "mlp, batch": (Ours, MLP, plain(oni_mlp()), plain(oni_mlp(batch=2560)), 10, 10),
    "mlp, width": (Ours, MLP, plain(oni_mlp()), plain(oni_mlp(width=2560)), 100, 100),
    "oni-mlp, width": (Ours, oni_mlp(32, 2, 32), oni_mlp(), oni_mlp(width=2560), 1000, 100),
    "oni-mlp, depth": (Ours, oni_mlp(32, 2, 32), oni_mlp(), oni_mlp(depth=50), 10, 10),
    "vgg, batch": (Ours, VGG, plain(oni_vgg()), plain(oni_vgg(batch=640)), 10, 10),
    "vgg, width": (Ours, VGG, plain(oni_vgg()), plain(oni_vgg(width=320)), 100, 100),
    "a chain of 20,000 ops": (Chain, 10, 20_000, 200_000, 10, 10),
}


def make(kind, small, case):
    """The subject, and the memory that the process had before it, with the kernels loaded."""
    kind(small).step()
    before = peak_megabytes()
    return kind(case), before


def seconds(subject):
    return median_seconds(subject[0].step)


def megabytes(subject):
    return peak_megabytes() - subject[1]


def changing_shapes():
    import numpy as np

    import tinygrad_oni as oni
    from tinygrad_oni.backend.cpu.buffers import pooled_bytes

    held = []
    for rows, columns in np.random.default_rng(0).integers(50, 2000, (5000, 2)).tolist():
        (oni.ones(rows, columns, requires_grad=True) * 2).tanh().sum().backward()
        held.append(pooled_bytes() / 2**20)
    return (
        f"the pool held at most {max(held[:500]):.0f} MB in 500 steps of ever new shapes, and {max(held):.0f} in 5,000"
    )


if __name__ == "__main__":
    for name, (kind, small, usual, larger, work, data) in GROWTHS.items():
        workers = {"usual": Worker(make, kind, small, usual), "larger": Worker(make, kind, small, larger)}
        times, sizes = take_turns(workers, seconds, 2), [worker.run(megabytes) for worker in workers.values()]
        print(
            f"{name}: time x{times['larger'] / times['usual']:.1f} for x{work} the arithmetic, "
            f"memory {sizes[0]:.0f} to {sizes[1]:.0f} MB for at most x{data} the data",
            flush=True,
        )
        for worker in workers.values():
            worker.close()
    print(changing_shapes())
