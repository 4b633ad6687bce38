"""ONI in whole models: state dicts, conversion, Lipschitz bounds and Muon."""

import copy

import numpy as np
import pytest
from helpers import ROOT, assert_same, leaf
from hypothesis import given, strategies as st
from released import orthogonal, parts_of, train

import tinygrad_oni as oni
from tinygrad_oni import nn
from tinygrad_oni.nn.utils import lipschitz_bound


def randomised(model):
    for parameter in model.parameters():
        nn.init.normal_(parameter)
    return model


@pytest.mark.parametrize(
    "settings", [{"iterations": 2}, {"tolerance": 0.3}, {"scale": 1}, {"center": True}, {"oni_groups": 2}]
)
def test_a_state_dict_brings_its_settings(settings):
    x, layers = oni.randn(3, 9), [randomised(nn.ONILinear(9, 4, **settings)), randomised(nn.ONILinear(9, 4))]
    for source, target in layers, layers[::-1]:
        target = copy.deepcopy(target)
        target.load_state_dict({name: (x + 2 * x) / 3 for name, x in source.state_dict().items()})
        assert_same(target(x), source(x))


def test_states_do_not_pass_between_plain_and_oni_layers():
    plain, layer = nn.Linear(3, 3), nn.ONILinear(3, 3, learnable_gain=False)
    for source, target in (plain, layer), (layer, plain):
        with pytest.raises(RuntimeError, match="keys: oni_settings"):
            target.load_state_dict(source.state_dict())
    with pytest.raises(RuntimeError, match="no valid settings"):
        layer.load_state_dict(layer.state_dict() | {"oni_settings": oni.zeros(6)})
    assert layer.iterations is None


def test_a_state_of_the_first_release_keeps_its_meaning_when_saved_again(tmp_path):
    stored = oni.load(ROOT / "tests/files/version1-states.safetensors")["orthogonal"]
    first, second = orthogonal(), parts_of(orthogonal)
    first.load_state_dict(stored["states"]["model"])
    oni.save(first.state_dict(), tmp_path / "again")
    second["model"].load_state_dict(oni.load(tmp_path / "again"))
    assert_same(train(second)[0], stored["outputs"][0])


def test_a_recurrent_weight_that_was_stored_plain_stays_plain():
    plain, x = nn.GRU(3, 3), oni.randn(4, 3)
    converted = nn.to_oni(nn.GRU(3, 3))
    converted.load_state_dict(dict(plain.state_dict()))
    assert_same([converted(x), dict(converted.named_parameters())], [plain(x), dict(plain.named_parameters())])


class Residual(nn.Sequential):
    def forward(self, x):
        return x + super().forward(x)


@pytest.mark.parametrize("settings", [{}, {"learnable_gain": False}, {"iterations": 2}, {"scale": 1.0}])
def test_conversion_keeps_the_size_of_activations(settings):
    model = nn.Sequential(*[Residual(nn.Linear(64, 200), nn.ReLU(), nn.Linear(200, 64)) for _ in range(20)])
    x, converted = oni.randn(50, 64), nn.to_oni(model, **settings)
    assert 0.8 < converted(x).std() / model(x).std() < 1.25
    assert_same(nn.to_plain(converted)(x), converted(x))


def test_conversion_keeps_a_zero_layer_zero_and_able_to_learn():
    layer = nn.Linear(4, 4, bias=False)
    nn.init.zeros_(layer.weight)
    converted = nn.to_oni(layer)
    (y := converted(oni.ones(4))).sum().backward()
    assert (y.any().item(), converted.gain.grad.all().item()) == (False, True)
    with pytest.raises(ValueError, match="weight is zero"):
        nn.to_oni(layer, learnable_gain=False)


def test_conversion_covers_every_kind_of_weight_or_names_it():
    class Own(nn.Linear):
        pass

    kinds = {"rnn": nn.LSTM(5, 6), "block": nn.TransformerEncoderLayer(6, 2, 8, 0.0), "own": Own(6, 3)}
    model = nn.ModuleDict(
        kinds | {"up": nn.ConvTranspose1d(4, 2, 3), "table": nn.Embedding(7, 5), "head": nn.Linear(3, 2)}
    )
    model.rnn.requires_grad_(False)
    with pytest.warns(UserWarning, match=r"left table\.weight unconverted"):
        nn.to_oni(model)
    converted = nn.to_oni(model, exclude=[nn.Embedding, "head", model.block.linear1], learnable_gain=False)
    stacks = [converted.rnn.weight_hh_l0.view(4, 6, 6), converted.block.self_attn.in_proj_weight.view(3, 6, 6)]
    for matrices in *stacks, converted.own.weight, converted.up.weight.transpose(0, 1).flatten(1):
        values = oni.linalg.svdvals(matrices)
        assert values.max() / values.min() < 1.021
    assert [type(x) for x in (converted.head, converted.block.linear1, converted.block.linear2)] == [nn.Linear] * 2 + [
        nn.ONILinear
    ]
    assert not any(p.requires_grad for p in nn.to_oni(model.rnn).parameters())
    assert not nn.to_oni(model.head.requires_grad_(False)).gain.requires_grad
    plain, x = nn.to_plain(converted), oni.randn(3, 5)
    assert sorted(plain.state_dict()) == sorted(model.state_dict())
    assert_same(*[m.own(m.block(m.rnn(x)[0])) for m in (plain, converted)])
    with pytest.raises(ValueError, match="'haed', which is not in the model"):
        nn.to_oni(model, "haed")


def largest_slope(model, shape):
    jacobian = oni.autograd.functional.jacobian(model, oni.randn(shape, dtype=oni.float64))
    return np.linalg.norm(jacobian.reshape(-1, np.prod(shape)).numpy(), 2)


@given(st.data())
def test_a_convolutions_bound_holds(data):
    rank, transposed, groups = data.draw(st.tuples(st.integers(1, 2), st.booleans(), st.integers(1, 2)))
    taps, stride, dilation, padding = (data.draw(st.tuples(*[st.integers(low, 3)] * rank)) for low in (1, 1, 1, 0))
    mode = "zeros" if transposed else data.draw(st.sampled_from(["zeros", "circular", "reflect", "replicate"]))
    kind = getattr(nn, f"Conv{'Transpose' * transposed}{rank}d")
    layer = kind(2, 4, taps, stride, padding, dilation=dilation, groups=groups, padding_mode=mode, dtype=oni.float64)
    shape = (1, 2, *data.draw(st.tuples(*[st.integers(7, 8)] * rank)))
    assert largest_slope(layer, shape) <= lipschitz_bound(layer, shape)


@pytest.mark.parametrize("stride", [1, 2])
def test_the_bound_is_exact_under_circular_padding_and_counts_the_overlap(stride):
    layer = nn.ONIConv2d(3, 5, 3, stride, 1, padding_mode="circular", scale=3, dtype=oni.float64)
    bound = lipschitz_bound(layer, (1, 3, 6, 4))
    assert (bound == pytest.approx(largest_slope(layer, (1, 3, 6, 4)), 1e-5), bound > 3.2) == (True, True)


@pytest.mark.parametrize(
    "code",
    [
        *["GELU()", "SiLU()", "ELU(3.0)", "LeakyReLU(-2)", "PReLU(1, 4)", "Sigmoid()", "Softmax(1)", "LogSoftmax(3)"],
        *["MaxPool2d(3, 1)", "MaxPool2d(2, 2, 0, 2)", "AvgPool2d(3, 2, 1, True, False)", "AdaptiveAvgPool2d((4, 9))"],
        *["ReflectionPad2d(2)", "ConstantPad2d(1, 7.0)", "Upsample(scale_factor=2, mode='bilinear')", "Unfold(2)"],
        *["Dropout(0.8)", "BatchNorm2d(2).eval()", "ONILinear(6, 9)", "utils.spectral_norm(Linear(6, 2)).eval()"],
    ],
)
def test_a_layers_bound_holds_and_is_not_far_off(code):
    layer = randomised(eval(code, vars(nn).copy())).double()
    model, shape = nn.Sequential(nn.Identity(), nn.Sequential(layer)), (1, 2, 5, 6)
    slope = max(largest_slope(model, shape) for _ in range(3))
    assert slope <= lipschitz_bound(model, shape) * (1 + 1e-12) <= 2 * slope


def test_what_cannot_be_bounded_is_refused():
    hooked = nn.ReLU()
    hooked.register_forward_hook(lambda *arguments: 9 * arguments[2])
    for layer in nn.LayerNorm(3), nn.BatchNorm1d(3), Residual(nn.ReLU()), hooked, nn.Softplus(1, 2):
        with pytest.raises(ValueError, match=f"cannot bound {type(layer).__name__} at 1"):
            lipschitz_bound(nn.Sequential(nn.Tanh(), layer), (2, 3))


@pytest.mark.parametrize(
    "options",
    [{}, {"nesterov": False, "adjust_lr_fn": "match_rms_adamw"}, {"ns_steps": 2, "ns_coefficients": (1.5, -0.5, 0)}],
)
def test_muon_matches_pytorch_to_its_bfloat16(options, torch):
    def moves(lib):
        weights = [leaf(*shape, lib=lib, dtype=np.float32) for shape in [(40, 12), (7, 30)]]
        starts, optimizer = [w.detach().clone() for w in weights], lib.optim.Muon(weights, 0.1, **options)
        for step in range(3):
            optimizer.zero_grad()
            sum((w + step).sin().sum() for w in weights).backward()
            optimizer.step()
            optimizer.load_state_dict(optimizer.state_dict())
        return [w - start for w, start in zip(weights, starts)]

    assert_same(moves(oni), moves(torch), 0.03)
    with pytest.raises(ValueError, match="for matrices"):
        oni.optim.Muon([leaf(3)])
