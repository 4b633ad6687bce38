"""Convolution and pooling against naive loops, over random geometries, between guard pages."""

import itertools
from dataclasses import dataclass

import numpy as np
import pytest
from guards import guarded, margins_are_intact
from helpers import random
from hypothesis import example, given, settings, strategies as st

import tinygrad_oni as oni
from tinygrad_oni import backend
from tinygrad_oni.backend import Window
from tinygrad_oni.backend.cpu import convolution, direct, patches
from tinygrad_oni.backend.cpu.winograd import suits as winograd_suits

pytestmark = pytest.mark.usefixtures("guarded_results", "restore_threads")
more_examples = settings(max_examples=3 * settings().max_examples)


@dataclass
class Geometry:
    batch: int
    groups: int
    channels: int  # per group, as are the outputs
    outputs: int
    size: tuple
    windows: tuple

    @property
    def output_size(self):
        return tuple(
            (n + 2 * w.padding - w.dilation * (w.taps - 1) - 1) // w.stride + 1 for n, w in zip(self.size, self.windows)
        )

    def operands(self, dtype):
        """The input, the weight, the bias and the output's gradient."""
        inputs, outputs = self.groups * self.channels, self.groups * self.outputs
        x = random(self.batch, *self.size, inputs, dtype=dtype).transpose(0, 3, 1, 2)
        weight = random(outputs, self.channels, *[w.taps for w in self.windows], seed=1, dtype=dtype)
        return (
            x,
            weight,
            random(outputs, seed=2, dtype=dtype),
            random(self.batch, outputs, *self.output_size, seed=3, dtype=dtype),
        )

    def padded(self, x, value=0):
        return np.pad(
            x.astype(float), [(0, 0), (0, 0), *[(w.padding,) * 2 for w in self.windows]], constant_values=value
        )

    def unpadded(self, x):
        return x[..., *[slice(w.padding, w.padding + n) for w, n in zip(self.windows, self.size)]]

    def taps(self):
        """Each tap, and the index of what it sees in the padded input."""
        for tap in itertools.product(*[range(w.taps) for w in self.windows]):
            starts = [t * w.dilation for t, w in zip(tap, self.windows)]
            yield (
                tap,
                (
                    ...,
                    *[
                        slice(s, s + (n - 1) * w.stride + 1, w.stride)
                        for s, n, w in zip(starts, self.output_size, self.windows)
                    ],
                ),
            )


def winograd(batch, channels, outputs, size, padding=1):
    return Geometry(batch, 1, channels, outputs, size, (Window(3, 1, padding, 1),) * 2)


@st.composite
def geometries(draw):
    kind = draw(st.sampled_from(["general", "winograd", "depthwise", "narrow groups", "few pixels"]))
    widths = st.integers(1, 9) | st.sampled_from([16, 33, 70, 130])
    if kind == "winograd":
        return winograd(
            draw(st.integers(2, 6)),
            *draw(st.tuples(*[st.integers(40, 100)] * 2)),
            draw(st.tuples(*[st.integers(7, 18)] * 2)),
            draw(st.integers(0, 3)),
        )
    windows = draw(
        st.tuples(*[st.builds(Window, st.integers(1, 4), st.integers(1, 3), st.integers(0, 3), st.integers(1, 3))] * 2)
    )
    size = tuple(max(1, w.dilation * (w.taps - 1) + 1 - 2 * w.padding) + draw(st.integers(0, 12)) for w in windows)
    if kind == "few pixels":
        return Geometry(
            draw(st.integers(1, 2)), 1, draw(st.integers(60, 130)), draw(st.integers(260, 300)), size, windows
        )
    counts = (draw(widths), 1, 1) if kind == "depthwise" else (draw(st.integers(1, 3)), draw(widths), draw(widths))
    if kind == "narrow groups":
        counts = draw(st.tuples(st.integers(2, 24), st.integers(1, 5), st.integers(1, 5)))
    return Geometry(draw(st.integers(1, 4)), *counts, size, windows)


@np.errstate(invalid="ignore")
def naive(geometry, x, weight, bias, grad):
    """The output, and the gradients of the input and the weight."""
    padded, g = geometry.padded(x), geometry.groups
    padded, grad = (a.reshape(len(a), g, -1, *a.shape[2:]) for a in (padded, grad.astype(float)))
    weights = weight.reshape(g, -1, *weight.shape[1:]).astype(float)
    out, x_grad, weight_grad = np.zeros_like(grad), np.zeros_like(padded), np.zeros_like(weights)
    for tap, seen in geometry.taps():
        out += np.einsum("ngchw,goc->ngohw", padded[seen], weights[..., *tap], optimize=True)
        x_grad[seen] += np.einsum("ngohw,goc->ngchw", grad, weights[..., *tap], optimize=True)
        weight_grad[..., *tap] = np.einsum("ngohw,ngchw->goc", grad, padded[seen], optimize=True)
    out = out.reshape(len(x), -1, *out.shape[3:]) + bias[:, None, None]
    return out, geometry.unpadded(x_grad).reshape(x.shape), weight_grad.reshape(weight.shape)


def compiled(geometry, *operands):
    (x, weight, bias, grad), where = map(guarded, operands), (geometry.windows, geometry.groups)
    return (
        backend.convolve(x, weight, bias, *where, geometry.output_size),
        backend.convolve_transposed(grad, weight, None, *where, geometry.size),
        backend.weight_gradient(x, grad, *where),
    )


def check(results, references, dtype):
    for actual, expected in zip(results, references, strict=True):
        finite = np.isfinite(expected)
        assert (actual.dtype, actual.shape) == (dtype, expected.shape)
        assert np.array_equal(np.isfinite(actual), finite)
        error, scale = (np.abs(x).max(initial=0) for x in (actual[finite] - expected[finite], expected[finite]))
        assert error <= (1e-4 if dtype == np.float32 else 1e-12) * scale
    assert margins_are_intact()


@more_examples
@given(geometries(), st.sampled_from([np.float32, np.float64]), st.integers(1, 3))
@example(winograd(16, 200, 150, (9, 14)), np.float32, 2)
@example(Geometry(2, 1, 400, 40, (12, 12), (Window(3, 2, 1, 1),) * 2), np.float32, 2)
@example(Geometry(2, 2, 2, 1, (8, 8), (Window(3, 3, 2, 4), Window(3, 2, 1, 4))), np.float64, 1)
def test_convolution_and_its_gradients(geometry, dtype, threads):
    oni.set_num_threads(threads)
    operands = geometry.operands(dtype)
    check(compiled(geometry, *operands), naive(geometry, *operands), dtype)


@pytest.mark.parametrize("windows", [(Window(3, 1, 1, 1),) * 2, (Window(2, 3, 2, 2), Window(4, 2, 0, 1))])
def test_deep_layers_with_few_pixels(windows):
    geometry = Geometry(2, 1, 70, 130, (7, 9), windows)
    operands = geometry.operands(np.float32)
    assert patches.suits(operands[1].shape, windows, 2, geometry.output_size, 1)
    check(compiled(geometry, *operands), naive(geometry, *operands), np.float32)


@pytest.mark.parametrize("value", [np.inf, np.nan, 1e38])
def test_winograd_spreads_no_inf_or_nan(value):
    geometry = winograd(8, 64, 64, (12, 12))
    x, weight, bias, grad = geometry.operands(np.float32)
    assert winograd_suits(*[a.transpose(0, 2, 3, 1) for a in (x, grad)], geometry.windows, 1)
    x[1, 2, 0, 0], grad[3, 4, 5, 6], weight = value, value, weight / 100
    grad[1] /= 100
    x[3] /= 100
    check(compiled(geometry, x, weight, bias, grad), naive(geometry, x, weight, bias, grad), np.float32)


def blank_background(x, weight, grad):
    x[..., :5, :] = x[..., 11:] = grad[..., 7:, :] = grad[..., :2] = 0


def outliers(x, weight, grad):
    x[:, :, 6, 5] *= 1e6
    grad[:, :, 4:9, 3:8] = 0
    grad[1, 3, 10, 10] = 1e7


def ramp(x, weight, grad):
    x *= 10.0 ** (np.arange(x.shape[2]) - 6)[:, None]
    grad *= 5.0 ** (6 - np.arange(grad.shape[3]))


def one_hot_gradient(x, weight, grad):
    x[x < 0] = grad[...] = 0
    grad[2, 5, 6, 6] = 1


def last_row_only(x, weight, grad):
    grad[:, :, :-1] = 0


def lattices(x, weight, grad):
    x[:, :, ::2] = grad[:, :, ::2] = 0


def causal_mask(x, weight, grad):
    weight[:, :, 2] = weight[:, :, 1, 1:] = 0
    x[:, :, ::2] = grad[:, :, 1::2] = 0


def one_dominant_tap(x, weight, grad):
    weight[:, :, 1, 1] *= 1e5
    x[:, :, ::2] = grad[:, :, 1::2] = 0


def separate_channels(x, weight, grad):
    weight[:20, 20:] = weight[20:, :20] = 0
    x[:, :20, :7] = grad[:, 20:, :, 6:] = 0


def a_loud_channel_that_is_hardly_read(x, weight, grad):
    x[:, 1:, :6] = 0
    x[:, 0], weight[:, 0] = 1e3, weight[:, 0] * 1e-8


@pytest.mark.parametrize(
    "spoil",
    [
        *[blank_background, outliers, ramp, one_hot_gradient, last_row_only, lattices],
        *[causal_mask, one_dominant_tap, separate_channels, a_loud_channel_that_is_hardly_read],
    ],
)
@pytest.mark.parametrize(("size", "padding"), [((16, 16), 1), ((13, 15), 1), ((14, 17), 0), ((12, 13), 3)])
def test_winograd_is_as_accurate_as_each_window_allows(spoil, size, padding):
    geometry = winograd(6, 64, 72, size, padding)
    x, weight, bias, grad = geometry.operands(np.float32)
    assert winograd_suits(*[a.transpose(0, 2, 3, 1) for a in (x, grad)], geometry.windows, 1)
    spoil(x, weight, grad)
    operands = x, weight, 0 * bias, grad
    sizes = naive(geometry, *map(np.abs, operands))  # of each result's terms, which is 0 where it must be exactly 0
    for actual, expected, size in zip(compiled(geometry, *operands), naive(geometry, *operands), sizes):
        assert (np.abs(actual - expected) <= 3e-5 * size).all()
    assert margins_are_intact()


def test_even_images_need_no_direct_convolution(monkeypatch):
    geometry = winograd(6, 64, 72, (13, 16))
    x, weight, bias, grad = geometry.operands(np.float32)
    x[x < 0] = x[0] = weight[3, 4, 1, 1] = 0
    monkeypatch.delattr(direct, "correlate")
    monkeypatch.delattr(direct, "weight_gradient")
    check(compiled(geometry, x, weight, bias, grad), naive(geometry, x, weight, bias, grad), np.float32)


@pytest.mark.parametrize("value", [np.inf, np.nan])
def test_merged_groups_keep_an_inf_or_nan_to_their_own(value):
    geometry = Geometry(2, 8, 2, 3, (6, 6), (Window(3, 1, 0, 1),) * 2)
    x, weight, bias, grad = geometry.operands(np.float32)
    assert convolution._groups_to_merge(weight.shape, geometry.groups) > 1
    x[1, 2, 3, 3] = grad[0, 7, 1, 1] = value
    check(compiled(geometry, x, weight, bias, grad), naive(geometry, x, weight, bias, grad), np.float32)


@given(geometries(), st.sampled_from([np.float32, np.float64]), st.integers(1, 3))
def test_max_pooling(geometry, dtype, threads):
    oni.set_num_threads(threads)
    x = geometry.operands(dtype)[0].round()  # with ties, which the first tap wins
    padded, places = geometry.padded(x, -np.inf), [seen for _, seen in geometry.taps()]
    candidates = np.stack([padded[seen] for seen in places])
    grad, routed = random(*candidates.shape[1:], dtype=dtype), np.zeros_like(padded)
    for tap, seen in enumerate(places):
        routed[seen] += grad * (candidates.argmax(0) == tap)
    maxima, taps = backend.max_pool(guarded(x), geometry.windows, geometry.output_size)
    back = backend.max_pool_transposed(guarded(grad), taps, geometry.windows, geometry.size)
    check([maxima, back], [candidates.max(0), geometry.unpadded(routed)], dtype)


@given(geometries(), st.sampled_from([np.float32, np.float64]), st.integers(1, 3))
def test_sum_pooling(geometry, dtype, threads):
    oni.set_num_threads(threads)
    x = geometry.operands(dtype)[0]
    padded, places = geometry.padded(x), [seen for _, seen in geometry.taps()]
    grad, routed = random(*padded[places[0]].shape, dtype=dtype), np.zeros_like(padded)
    for seen in places:
        routed[seen] += grad
    sums = backend.sum_pool(guarded(x), geometry.windows, geometry.output_size, 0.5)
    back = backend.sum_pool_transposed(guarded(grad), geometry.windows, geometry.size, 0.5)
    check([sums, back], [sum(padded[seen] for seen in places) / 2, geometry.unpadded(routed) / 2], dtype)
