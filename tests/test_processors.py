"""The kernel tests again, compiled for narrower vectors than this machine's."""

import platform

import pytest
from helpers import ROOT, run_python

TARGETS = {"generic": ("", 16), "haswell": ("+avx,+avx2,+fma", 32)}


@pytest.mark.parametrize("cpu", TARGETS)
def test_kernels_on(cpu):
    from tinygrad_oni.backend.cpu.kernels.llvm import host

    features, width = TARGETS[cpu]
    if features and (platform.machine() not in ("x86_64", "AMD64") or "+avx2" not in host.TARGET[2]):
        pytest.skip("this processor cannot run AVX2")
    files = [str(path) for path in sorted(ROOT.glob("tests/test_*kernels.py"))]
    run_python(
        f"""
        import sys, pytest
        from tinygrad_oni.backend.cpu.kernels.llvm import host
        assert host.VECTOR_BYTES == {width}
        sys.exit(pytest.main(["-q", "-x", "-p", "no:cacheprovider", *{files!r}]))
        """,
        timeout=600,
        NUMBA_CPU_NAME=cpu,
        NUMBA_CPU_FEATURES=features,
    )
