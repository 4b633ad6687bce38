"""The convolution functions and layers, with ONI and without."""

import numpy as np
import pytest
from helpers import assert_same, leaf, random, same_as_torch
from hypothesis import given, strategies as st
from test_convolution_kernels import geometries

import tinygrad_oni as oni
from tinygrad_oni import nn, testing
from tinygrad_oni.nn import functional as F


def convolution(lib, geometry, transposed):
    """The function of an input, a weight and a bias, and float64 values for those."""
    _, stride, padding, dilation = zip(*geometry.windows)
    options = {"stride": stride, "padding": padding, "dilation": dilation, "groups": geometry.groups}
    x, weight, bias, y = geometry.operands(np.float64)
    if transposed:
        extra = [
            (n + 2 * w.padding - w.dilation * (w.taps - 1) - 1) % w.stride
            for n, w in zip(geometry.size, geometry.windows)
        ]
        x, bias, options = y, random(x.shape[1]), options | {"output_padding": extra}
    function = lib.nn.functional.conv_transpose2d if transposed else lib.nn.functional.conv2d
    return lambda *operands: function(*operands, **options), [
        lib.tensor(a, requires_grad=True) for a in (x, weight, bias)
    ]


@given(geometry=geometries(), transposed=st.booleans())
def test_values_and_two_derivatives_match_pytorch(geometry, transposed, torch):
    def derivatives(lib):
        function, inputs = convolution(lib, geometry, transposed)
        y = function(*inputs)
        upstream = leaf(*y.shape, lib=lib, seed=5)
        first = lib.autograd.grad(y, inputs, upstream, create_graph=True)
        return y, first, lib.autograd.grad(sum(g.square().sum() for g in first), [*inputs[:2], upstream])

    assert_same(derivatives(oni), derivatives(torch))


@given(geometries(), st.booleans())
def test_derivatives_match_finite_differences(geometry, transposed):
    function, inputs = convolution(oni, geometry, transposed)
    testing.check_gradients(function, *inputs, max_examples=2, order=2)


@same_as_torch
def test_channels_last_memory_does_not_show(lib):
    conv, results = lib.nn.Conv2d(3, 4, 3, dtype=lib.float64), []
    for use in [
        lambda y: y.view(2, -1),
        lambda y: (y.relu() * 2).view(-1),
        lambda y: y[1].view(4, -1),
        lambda y: y.detach().view(-1),
        lambda y: (y[:, :2], y.view(2, -1).mul_(2), y),
        lambda y: (y.is_contiguous(), y.stride(), y.detach().numpy().flags.c_contiguous),
        lambda y: (y.permute(0, 2, 3, 1) + 1).permute(0, 3, 1, 2).view(-1),
        lambda y: lib.nn.functional.max_pool2d(y.relu_(), 2).view(2, -1),
    ]:
        y = conv(leaf(2, 3, 6, 7, lib=lib))
        results.append([use(y), lib.autograd.grad(y.square().sum(), conv.weight)])
    return results


ONI_LAYERS = [
    (lambda **k: nn.ONIConv1d(4, 6, 3, padding="same", padding_mode="circular", **k), (2, 4, 5)),
    (lambda **k: nn.ONIConv2d(4, 6, (2, 3), 2, 1, groups=2, oni_groups=2, **k), (2, 4, 5, 5)),
    (lambda **k: nn.ONIConvTranspose2d(4, 6, 3, 2, groups=2, **k), (2, 4, 3, 3)),
]


@pytest.mark.parametrize(("make", "shape"), ONI_LAYERS)
def test_each_output_channel_gets_an_orthonormal_row(make, shape):
    layer = make(iterations=12, scale=1, dtype=oni.float64)
    nn.init.normal_(layer.weight)
    weight = layer.effective_weight()
    if isinstance(layer, nn.ConvTranspose2d):
        weight = oni.cat([group.transpose(0, 1) for group in weight.chunk(2)])
    for rows in weight.flatten(1).chunk(layer.groups):
        assert_same(rows @ rows.T, np.eye(len(rows)), 1e-6)
    testing.check_gradients(make(iterations=3), shape, max_examples=3)


@pytest.mark.parametrize(("make", "shape"), ONI_LAYERS)
def test_the_plain_copy_computes_the_same(make, shape):
    model, x = nn.Sequential(make(), nn.ReLU(), nn.Flatten()), oni.randn(shape)
    nn.init.normal_(model[0].gain)
    plain = nn.to_plain(model)
    assert (type(plain[0]).__name__, list(plain.state_dict())) == (type(model[0]).__name__[3:], ["0.weight", "0.bias"])
    assert_same(plain(x), model(x))


def test_to_oni_converts_a_copy_and_keeps_shared_layers_shared():
    shared = nn.Linear(4, 4)
    model = nn.Sequential(nn.Conv2d(1, 1, 1), nn.Flatten(), shared, nn.ReLU(), shared)
    converted = nn.to_oni(model, iterations=9)
    assert [type(layer) for layer in converted][::2] == [nn.ONIConv2d, nn.ONILinear, nn.ONILinear]
    assert (converted[2] is converted[4], converted[2].iterations, type(model[2])) == (True, 9, nn.Linear)
    assert_same(converted[2].orthogonal_weight(), F.orthogonalize(shared.weight, 9))


def test_an_empty_batch():
    layer = nn.Conv2d(2, 3, 3)
    y = F.max_pool2d(layer(oni.zeros(0, 2, 6, 6, requires_grad=True)), 2)
    y.sum().backward()
    assert (y.shape, layer.weight.grad.abs().sum().item()) == ((0, 3, 2, 2), 0)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (
            lambda x: F.conv2d(x, oni.ones(4, 2, 3, 3)),
            r"\(4, 2, 3, 3\) in 1 groups needs 2 channels, but got shape \(1, 3, 5, 5\)",
        ),
        (lambda x: F.conv2d(x, oni.ones(4, 3, 3, 3), dilation=3), r"spans \(7, 7\) does not fit .* \(1, 3, 5, 5\)"),
        (lambda x: F.conv2d(x, oni.ones(4, 3, 3)), "does not suit"),
        (lambda x: F.conv2d(x, oni.ones(4, 1, 3, 3), groups=3), "does not suit"),
        (lambda x: F.conv2d(x, oni.ones(4, 3, 3, 3), oni.ones(3)), r"bias of shape \(4,\)"),
        (lambda x: F.conv2d(x, oni.ones(4, 3, 3, 3).double()), "the weight is tinygrad_oni.float64"),
        (lambda x: F.conv2d(x, oni.ones(4, 3, 3, 3), stride=0), "stride must be"),
        (lambda x: F.conv2d(x, oni.ones(4, 3, 3, 3), padding=2**62), "padding must be"),
        (lambda x: F.conv2d(x, oni.ones(4, 3, 3, 3), stride=2, padding="same"), "stride of 1"),
        (lambda x: F.conv2d(x[0, 0], oni.ones(4, 3, 3, 3)), "3 or 4 dimensions"),
        (lambda x: F.conv_transpose2d(x, oni.ones(3, 3, 1, 1), padding=4), r"size \(-3, -3\)"),
        (lambda x: F.max_pool2d(x, 6), "does not fit"),
        (lambda x: F.avg_pool2d(x, 2, padding=2), "more than half"),
    ],
)
def test_impossible_shapes_are_named(mistake, message):
    with pytest.raises((RuntimeError, ValueError), match=message):
        mistake(oni.ones(1, 3, 5, 5))
