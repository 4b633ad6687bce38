"""Each layer, built from one seed on both libraries: its state, its outputs and its gradients."""

import copy
import pickle

import numpy as np
import pytest
from helpers import assert_both_forms_agree, assert_same, leaf, random, same_as_torch

import tinygrad_oni as oni
from tinygrad_oni import nn

SEQUENCE, IMAGES = (3, 4, 6), (2, 4, 6, 5)
LAYERS = [
    ("Conv1d(4, 2, 4, padding='same', padding_mode='reflect')", SEQUENCE),
    ("Conv2d(4, 6, (2, 3), (2, 1), (1, 2), groups=2, padding_mode='replicate', bias=False)", IMAGES),
    ("Conv2d(4, 3, 3, padding='valid', dilation=2)", IMAGES[1:]),
    ("ConvTranspose1d(4, 2, 3, 2, 1, 1)", SEQUENCE),
    ("ConvTranspose2d(4, 6, 4, 2, 1, groups=2)", IMAGES),
    ("BatchNorm1d(4, momentum=None)", (5, 4)),
    ("BatchNorm2d(4)", IMAGES),
    ("BatchNorm2d(4, affine=False, track_running_stats=False)", IMAGES),
    ("InstanceNorm2d(4, affine=True, track_running_stats=True)", IMAGES),
    ("InstanceNorm1d(4)", SEQUENCE[1:]),
    ("InstanceNorm1d(4, affine=True, bias=False)", SEQUENCE),
    ("GroupNorm(2, 4)", IMAGES),
    ("LayerNorm((4, 6), bias=False)", SEQUENCE),
    ("RMSNorm(6)", SEQUENCE),
    *[
        (name, SEQUENCE)
        for name in [
            "ELU(0.5)",
            "GELU('tanh')",
            "Hardtanh(-2,1)",
            "LeakyReLU(0.2)",
            "LogSigmoid()",
            "LogSoftmax(1)",
            "PReLU(4)",
        ]
    ],
    *[
        (name, SEQUENCE)
        for name in [
            "ReLU6()",
            "Sigmoid()",
            "SiLU()",
            "Softmax(dim=0)",
            "Softplus(2)",
            "Tanh()",
            "Dropout(0.3)",
            "Unflatten(2,(2,3))",
        ]
    ],
    *[
        (name, SEQUENCE)
        for name in [
            "AvgPool1d(2)",
            "MaxPool1d(3,1)",
            "AdaptiveAvgPool1d(4)",
            "ConstantPad1d(1,2.0)",
            "CircularPad1d((1,2))",
        ]
    ],
    *[
        (name, IMAGES)
        for name in [
            "MaxPool2d(3,2,1,1,False,True)",
            "AvgPool2d(2)",
            "AdaptiveAvgPool2d((None,2))",
            "Dropout2d()",
            "Flatten()",
        ]
    ],
    *[
        (name, IMAGES)
        for name in [
            "ZeroPad2d(1)",
            "ReflectionPad2d(2)",
            "ReplicationPad2d((1,0,2,1))",
            "PixelShuffle(2)",
            "Unfold(2)",
        ]
    ],
    ("Upsample(scale_factor=2, mode='bilinear')", IMAGES),
    ("RNN(6, 5, 2, 'relu', bidirectional=True)", SEQUENCE),
    ("GRU(6, 5, 2, batch_first=True, dropout=0.3)", SEQUENCE),
    ("GRU(6, 5, bias=False)", SEQUENCE[1:]),
    ("LSTM(6, 5, 2, bidirectional=True, batch_first=True)", SEQUENCE),
    *[(f"{name}(6, 5)", (3, 6)) for name in ["RNNCell", "GRUCell", "LSTMCell"]],
    ("TransformerEncoderLayer(6, 2, 8, 0.0, 'gelu', norm_first=True)", SEQUENCE),
    ("TransformerEncoder(TransformerEncoderLayer(6, 3, 8, 0.0, batch_first=True), 2, LayerNorm(6))", SEQUENCE),
    *[(f"utils.{name}(ConvTranspose1d(4, 3, 2))", SEQUENCE) for name in ["weight_norm", "spectral_norm"]],
    *[(f"utils.parametrizations.{name}(Linear(6, 3))", SEQUENCE) for name in ["weight_norm", "spectral_norm"]],
]


def build(lib, code):
    lib.manual_seed(0)
    lib.set_default_dtype(lib.float64)
    try:
        return eval(code, vars(lib.nn).copy())
    finally:
        lib.set_default_dtype(lib.float32)


def flattened(result):
    return [y for part in result for y in flattened(part)] if isinstance(result, tuple) else [result]


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(("code", "shape"), LAYERS, ids=[code for code, _ in LAYERS])
def test_layer_matches_pytorch(code, shape, torch):
    def behaviour(lib):
        layer, seen = build(lib, code), []
        for seed, training in enumerate([True, True, False]):
            x = leaf(*shape, lib=lib, seed=seed)
            outputs = flattened(layer.train(training)(x))
            upstream = [lib.tensor(random(*y.shape)) for y in outputs]
            seen.append([outputs, lib.autograd.grad(outputs, [x, *layer.parameters()], upstream)])
        return seen, dict(layer.state_dict())

    assert_same(behaviour(oni), behaviour(torch), 1e-7)


LARGER_OR_OURS = [
    *[
        (f"ONILinear({sizes})", (rows, int(sizes.split(",")[0])))
        for sizes in ["40, 40", "90, 20", "20, 90"]
        for rows in (3, 99)
    ],
    *[(f"ONILinear(30, 12, iterations={count}, center=True)", (5, 30)) for count in (0, 1, 2, 3, 4, 9)],
    ("ONILinear(6, 12, oni_groups=3)", SEQUENCE),
    ("ONIConv1d(4, 6, 3, groups=2)", SEQUENCE),
    ("ONIConvTranspose2d(4, 3, 2, 2)", IMAGES),
    ("ONIConv2d(48, 48, 3, padding=1)", (6, 48, 12, 12)),
    ("Sequential(BatchNorm2d(8), GELU(), MaxPool2d(2), GroupNorm(2, 8))", (20, 8, 12, 12)),
    ("LSTM(40, 50)", (6, 20, 40)),
    ("TransformerEncoderLayer(32, 2, 64, 0.2)", (30, 9, 32)),
]


@pytest.mark.parametrize(("code", "shape"), LAYERS + LARGER_OR_OURS, ids=[x[0] for x in LAYERS + LARGER_OR_OURS])
def test_a_layers_recorded_gradient_is_the_fast_one(code, shape):
    layer, x = build(oni, code), leaf(*shape)
    for parameter in layer.parameters():  # away from the special values that they start at
        parameter.data += 0.1 * oni.randn_like(parameter)
    for training in True, False:
        assert_both_forms_agree(layer.train(training)(x), [x, *layer.parameters()])


@pytest.mark.parametrize(("code", "shape"), LAYERS, ids=[code for code, _ in LAYERS])
def test_layer_prints_copies_and_pickles(code, shape):
    layer, x = build(oni, code).eval(), leaf(*shape)
    expected = layer(x)
    for twin in copy.deepcopy(layer), pickle.loads(pickle.dumps(layer)):
        assert repr(twin) == repr(layer)
        assert_same(twin(x), expected)


@same_as_torch
def test_attention_with_masks_and_other_key_sizes(lib):
    layer = lib.nn.MultiheadAttention(6, 2, kdim=4, vdim=5, batch_first=True, dtype=lib.float64)
    q, k, v = leaf(2, 3, 6, lib=lib), leaf(2, 4, 4, lib=lib), leaf(2, 4, 5, lib=lib)
    padding, blocked = lib.tensor([[False] * 4, [False, False, True, True]]), lib.ones(3, 4).triu(2).bool()
    out, weights = layer(q, k, v, padding, attn_mask=blocked, average_attn_weights=False)
    return out, weights, layer(q[0], k[0], v[0]), lib.autograd.grad(out.square().sum(), [q, k, v, *layer.parameters()])


@same_as_torch
def test_recurrent_state_is_passed_on(lib):
    layer = lib.nn.LSTM(3, 4, 2, dtype=lib.float64)
    return layer(leaf(2, 5, 3, lib=lib), layer(leaf(4, 5, 3, lib=lib))[1])


@same_as_torch
def test_losses_embedding_and_clipping(lib):
    table = lib.nn.Embedding(5, 3, padding_idx=1)
    x, target = table(lib.tensor([0, 1, 4, 4])), lib.rand(4, 3)
    losses = [getattr(lib.nn, name)()(x, target) for name in ["MSELoss", "L1Loss", "HuberLoss", "SmoothL1Loss"]]
    losses += [lib.nn.BCEWithLogitsLoss(pos_weight=lib.rand(3))(x, target), lib.nn.BCELoss()(x.sigmoid(), target)]
    losses += [lib.nn.CrossEntropyLoss(lib.rand(3), label_smoothing=0.1)(x, lib.tensor([0, 2, -100, 1]))]
    sum(losses).backward()
    norm = lib.nn.utils.clip_grad_norm_(table.parameters(), 0.5)
    lib.nn.utils.clip_grad_value_(table.parameters(), 0.2)
    return losses, norm, table.weight.grad


def test_a_loss_refuses_to_compare_every_prediction_with_every_target():
    with pytest.raises(ValueError, match=r"would broadcast to \(5, 5\)"):
        nn.MSELoss()(oni.ones(5, 1), oni.ones(5))


def test_an_argument_that_is_not_supported_raises():
    for make in lambda: nn.ReLU(slope=1), lambda: nn.LSTM(2, 2, proj_size=1), lambda: nn.Embedding(2, 2, sparse=True):
        with pytest.raises(TypeError, match="unexpected keyword"):
            make()


@pytest.mark.parametrize(
    "code", ["RNN(2, 3)", "RNN(2, 3, 1, 'relu')", "GRU(2, 3, bidirectional=True)", "LSTM(2, 3, 2)"]
)
def test_a_recurrent_layer_has_the_same_gradient_when_that_is_differentiated(code):
    layer, x = build(oni, code), leaf(3, 2, 2)

    def twice(x, *parameters):
        return tuple(flattened(layer(x, layer(x)[1])))  # the second state depends on the weights

    inputs, total = [x, *layer.parameters()], sum(y.sin().sum() for y in twice(x))
    assert_same(*[oni.autograd.grad(total, inputs, retain_graph=True, create_graph=again) for again in (False, True)])
    assert oni.testing.gradgradcheck(twice, inputs[:3])


def test_a_recurrent_state_of_another_dtype_is_refused():
    with pytest.raises(RuntimeError, match="one dtype"):
        nn.GRU(2, 3)(oni.ones(4, 1, 2), oni.ones(1, 1, 3).double())


@same_as_torch
def test_cross_entropy_of_unusual_values(lib):
    def loss_and_gradient(place, value, label):
        x, labels = lib.tensor(random(8, 20)), lib.arange(8)
        x[place], labels[3] = value, label
        loss = lib.nn.functional.cross_entropy(x.requires_grad_(), labels)
        return loss, lib.autograd.grad(loss, x)[0][labels >= 0]

    cases = [((3, 3), -np.inf, 3), ((3, 4), -np.inf, 3), ((3, 4), np.nan, 3), ((3, 4), np.nan, -100), (3, 1e300, 3)]
    return [loss_and_gradient(*case) for case in cases]


@pytest.mark.parametrize("label", [20, -1, 2**24 + 3, 2**62])
def test_cross_entropy_refuses_a_label_that_is_no_class(label):
    with pytest.raises(IndexError, match=f"target {label} is out of bounds for 20 classes"):
        nn.functional.cross_entropy(oni.ones(8, 20), oni.full((8,), label))


@same_as_torch
def test_padding_in_a_large_table_is_ignored(lib):
    x, labels = leaf(50, 100, lib=lib), lib.arange(50).masked_fill(lib.arange(50) % 3 == 0, -100)
    losses = [f(x, labels) for f in (lib.nn.functional.cross_entropy, lib.nn.functional.nll_loss)]
    return losses, [lib.autograd.grad(loss, x) for loss in losses], lib.nn.functional.nll_loss(x, labels * 0 - 100)
