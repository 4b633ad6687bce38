"""What many test files share."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np

import tinygrad_oni as oni
from tinygrad_oni.autograd.record import tensors_in

ROOT = Path(__file__).parent.parent


def random(*shape, seed=0, dtype=np.float64):
    return np.asarray(np.random.default_rng(seed).standard_normal(shape), dtype)


def leaf(*shape, lib=oni, **options):
    return lib.tensor(random(*shape, **options), requires_grad=True)


def plain(value):
    """Either library's tensors, however nested, as NumPy arrays."""
    if hasattr(value, "detach"):
        return value.detach().numpy().copy()
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    return [plain(item) for item in value] if isinstance(value, tuple | list) else value


def assert_same(actual, expected, tolerance=None):
    """Equal structure, shapes and dtypes, and values equal to rounding."""
    actual, expected = plain(actual), plain(expected)
    if isinstance(expected, dict):
        assert list(actual) == list(expected)
        actual, expected = list(actual.values()), list(expected.values())
    if isinstance(expected, list):
        assert len(actual) == len(expected)
        for ours, theirs in zip(actual, expected):
            assert_same(ours, theirs, tolerance)
    elif isinstance(expected, np.ndarray | float):
        relative = tolerance or (1e-4 if np.asarray(expected).dtype == np.float32 else 1e-9)
        scale = np.abs(np.asarray(expected, float)[np.isfinite(expected)]).max(initial=1e-1)
        np.testing.assert_allclose(actual, expected, relative, relative * scale, strict=True)
    else:
        assert actual == expected


def same_as_torch(program):
    """Turn `program(lib)`, which returns tensors and numbers, into a test that both libraries agree."""

    def test(torch):
        torch.manual_seed(0)
        assert_same(program(oni), program(torch))

    test.__doc__ = program.__doc__
    return test


def assert_both_forms_agree(result, inputs):
    """Rules may have a fast form, and another for `create_graph`."""
    outputs = [y for y in tensors_in(result) if y.requires_grad]
    upstream = [oni.tensor(random(*y.shape, seed=place), dtype=y.dtype) for place, y in enumerate(outputs)]
    fast, recorded = (
        oni.autograd.grad(outputs, inputs, upstream, retain_graph=True, create_graph=mode, materialize_grads=True)
        for mode in (False, True)
    )
    assert_same(recorded, fast)


def run_python(code, *, timeout=300, **environment):
    """The output of code in a new interpreter, which must succeed."""
    result = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout
