"""The buffer pool: it reuses memory, never too early, and within a bound."""

import sys
import tracemalloc
from unittest import mock

import numpy as np
import pytest
from helpers import run_python

import tinygrad_oni as oni
from tinygrad_oni.backend.cpu import buffers


def test_a_buffer_is_reused_only_after_its_last_view_dies():
    x = oni.ones(300, 300)
    address, survivor = x.data_ptr(), x[5:].detach().numpy()[::2]
    del x
    others = [oni.zeros(300, 300) for _ in range(5)]
    assert np.all(survivor == 1)
    assert address not in [other.data_ptr() for other in others]
    del survivor
    assert oni.zeros(300, 300).data_ptr() == address


def test_changing_shapes_do_not_pile_up():
    ratio = run_python("""
        import tinygrad_oni as oni
        from tinygrad_oni.backend.cpu.buffers import pooled_bytes
        for step in range(400):
            oni.zeros(int(10_000 * 1.015**step))
        print(pooled_bytes() / (4 * 10_000 * 1.015**step))
    """)
    assert float(ratio) < 2


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_training_does_not_grow_with_the_collector_off():
    growth = run_python("""
        import gc, tinygrad_oni as oni
        from tinygrad_oni import nn
        model = nn.Sequential(nn.ONILinear(200, 100), nn.ReLU(), nn.ONILinear(100, 10))
        optimizer, resident = oni.optim.Adam(model.parameters()), []
        gc.disable()
        for step in range(2100):
            if step in (100, 2099):
                resident.append(int(open("/proc/self/statm").read().split()[1]) * 4096)
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(oni.randn(64, 200)), oni.randint(10, (64,))).backward()
            optimizer.step()
        print(resident[1] - resident[0])
    """)
    assert int(growth) < 500_000


@pytest.mark.parametrize(
    "work",
    [
        "x.mul_(0.5).addcmul_(x, x[:1].clone(), value=2).clamp_(0, 1).lerp_(x, 0.5)",
        "x.t().relu_()",
        "x.normal_(1, 2).uniform_().bernoulli_(0.5)",
        "x.index_add_(0, oni.tensor([1]), oni.ones(1, 4000)).scatter_(1, oni.tensor([[2]]), 5.0)",
        "x.copy_(oni.tensor(3).expand(x.shape))",
        "del x; oni.randn(5000, 4000)",
    ],
)
def test_overwriting_needs_no_second_tensor(work):
    def run(rows):
        scope = {"x": oni.ones(rows, 4000), "oni": oni}
        tracemalloc.start()
        with mock.patch.object(buffers, "_shelf_for", return_value=None):  # NumPy's own allocations are traced
            exec(work, scope)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak / 2**20 - 76 * ("randn" in work)

    run(300)  # loads the kernels
    assert run(5000) < 40  # x has 76


def test_a_kept_result_does_not_sit_in_a_much_larger_block():
    growth = run_python("""
        import tinygrad_oni as oni
        from tinygrad_oni.backend.cpu.buffers import pooled_bytes
        kept = []
        for _ in range(8):
            oni.zeros(3_000_000)
            kept.append(oni.zeros(1_000_000))
        print(pooled_bytes() / (4 * 11_000_000))
    """)
    assert float(growth) < 1.2
