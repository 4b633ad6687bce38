"""The buffer pool: it reuses memory, never too early, and within a bound."""

import sys

import numpy as np
import pytest
from helpers import run_python

import tinygrad_oni as oni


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
