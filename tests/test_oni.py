"""Newton's iteration against the SVD, and the layers built on it."""

import copy
import pickle

import numpy as np
import pytest
from helpers import assert_same, leaf, random
from hypothesis import given, strategies as st

import tinygrad_oni as oni
from tinygrad_oni import nn, testing
from tinygrad_oni.nn import functional as F

SHAPES = [(256, 256), (256, 784), (784, 256), (64, 27), (10, 256), (96, 128), (1, 7), (7, 1)]


def oracle(z, iterations, center):
    z = z.astype(float)
    z = z - z.mean(1, keepdims=True) if center else z
    u, s, vt = np.linalg.svd(z, full_matrices=False)
    s = s / (np.sum(s**4) ** 0.25 or 1)
    for _ in range(iterations):
        s = 1.5 * s - 0.5 * s**3
    return u * s @ vt


def spectral_norm(matrix):
    return np.linalg.norm(np.asarray(matrix, float), 2)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("center", [False, True])
def test_float32_follows_the_oracle_at_any_scale(shape, center):
    for iterations, scale in [
        (0, 1),
        (1, 1e15),
        (2, 1e-3),
        (3, 1e4),
        (5, 1),
        (7, 1e-15),
        (10, 1e-30),
        (15, 1e15),
        (15, 1e-15),
        (15, 1),
    ]:
        z = (random(*shape) * scale).astype(np.float32)
        w = F.orthogonalize(oni.tensor(z), iterations, center=center)
        assert w.dtype is oni.float32
        assert spectral_norm(w.numpy() - oracle(z, iterations, center)) < 1e-4


@given(st.integers(1, 40), st.integers(1, 40), st.integers(0, 14), st.integers(1, 3))
def test_groups_are_treated_alone_and_centring_costs_no_rank_by_default(rows, columns, iterations, groups):
    z = random(groups, rows, columns) * np.logspace(-20, 20, groups)[:, None, None]
    expected = np.concatenate([oracle(block, iterations, rows < columns) for block in z])
    assert_same(F.orthogonalize(oni.tensor(z).flatten(0, 1), iterations, groups=groups), expected)


@pytest.mark.parametrize("shape", SHAPES[:6])
@pytest.mark.parametrize("rank", [0, 1, 5])
@pytest.mark.parametrize("iterations", [5, 30, 100])
def test_rank_deficient_matrices_stay_bounded(shape, rank, iterations):
    z = oni.tensor(random(shape[0], rank) @ random(rank, shape[1]), dtype=oni.float32, requires_grad=True)
    w = F.orthogonalize(z, iterations, center=True)
    w.backward(oni.randn_like(w))
    assert spectral_norm(w.detach()) <= 1.001
    assert z.grad.isfinite().all()


@pytest.mark.parametrize("shape", [(3, 3), (2, 5), (5, 2), (4, 3), (4, 2, 2, 2)])
@pytest.mark.parametrize("iterations", [0, 1, 2, 5, 7, 9])
def test_first_and_second_derivatives(shape, iterations):
    groups = 2 if len(shape) > 2 else 1
    z = leaf(*shape)
    for check in testing.gradcheck, testing.gradgradcheck:
        assert check(lambda z: F.orthogonalize(z, iterations, groups=groups), z)


@pytest.mark.parametrize("shape", SHAPES[:4])
@pytest.mark.parametrize("scale", [1e-15, 1, 1e15])
def test_float32_gradients_match_the_papers_recurrence_in_float64(shape, scale, torch):
    z, upstream = torch.tensor(random(*shape) * scale, requires_grad=True), random(*shape, seed=1)
    centred = z - z.mean(1, keepdim=True)
    v = centred / torch.linalg.norm(centred @ centred.T).sqrt()
    b = torch.eye(len(z), dtype=z.dtype)
    for _ in range(5):
        b = (3 * b - b @ b @ b @ v @ v.T) / 2
    (b @ v).backward(torch.tensor(upstream))
    ours = oni.tensor(z.detach().numpy(), dtype=oni.float32, requires_grad=True)
    F.orthogonalize(ours, center=True).backward(oni.tensor(upstream))
    assert_same(ours.grad * scale, (z.grad * scale).float())


@pytest.mark.parametrize(("inputs", "outputs"), [(20, 8), (8, 8), (8, 20)])
@pytest.mark.parametrize("batch", [3, 50])
@pytest.mark.parametrize("iterations", [4, 5])
def test_the_layer_applies_its_effective_weight(inputs, outputs, batch, iterations):
    layer, x = nn.ONILinear(inputs, outputs, iterations=iterations, dtype=oni.float64), leaf(batch, inputs)
    for parameter in layer.parameters():
        nn.init.normal_(parameter)
    weight = 2**0.5 * layer.gain[:, None] * F.orthogonalize(layer.weight, iterations)
    results = [
        (y, oni.autograd.grad(y.sin().sum(), [x, *layer.parameters()])) for y in (layer(x), x @ weight.T + layer.bias)
    ]
    assert_same(*results)
    assert_same([layer.effective_weight(), layer.to_plain()(x)], [weight, layer(x)])
    assert type(layer.to_plain()) is nn.Linear


def test_a_new_layer_is_orthogonal():
    layer = nn.ONILinear(30, 30, iterations=8)
    assert_same(layer.weight @ layer.weight.T, np.eye(30, dtype=np.float32))
    assert_same(layer.singular_values(), np.ones(30, np.float32))
    assert (layer.gain.tolist(), layer.bias.tolist()) == ([1] * 30, [0] * 30)
    assert list(nn.ONILinear(2, 2, False, learnable_gain=False).state_dict()) == ["weight"]


def step(layer):
    layer.weight.grad = oni.randn_like(layer.weight)
    oni.optim.Adam([layer.weight], 0.1).step()


@pytest.mark.parametrize(
    "change",
    [
        step,
        lambda layer: layer.weight[0].neg_(),
        lambda layer: layer.gain.data.mul_(2),
        lambda layer: layer.weight.detach().numpy().__setitem__(0, 0.3),
        lambda layer: setattr(layer.weight, "data", oni.randn(3, 5)),
        lambda layer: setattr(layer, "weight", nn.Parameter(oni.randn(3, 5))),
        lambda layer: setattr(layer, "iterations", 1),
        lambda layer: setattr(layer, "scale", 3.0),
        lambda layer: layer.load_state_dict(nn.ONILinear(5, 3).state_dict()),
    ],
)
@oni.no_grad()
def test_the_reused_weight_is_never_stale(change, monkeypatch):
    layer, x = nn.ONILinear(5, 3), oni.randn(2, 5)
    before = layer(x)
    with monkeypatch.context() as patch:
        patch.delattr(F, "orthogonalize")
        assert oni.equal(layer(x), before)
    change(layer)
    assert_same(layer(x), F.linear(x, layer.effective_weight(), layer.bias))
    assert not oni.allclose(layer(x), before)


def test_a_numpy_alias_that_is_kept_cannot_make_the_weight_stale():
    layer, x = nn.ONILinear(5, 3).requires_grad_(False), oni.randn(2, 5)
    alias, before = layer.gain.numpy(), layer(x)
    alias *= 2
    assert_same(layer(x), 2 * before)
    for twin in copy.deepcopy(layer), pickle.loads(pickle.dumps(layer)):
        assert_same(twin(x), 2 * before)


def test_training_after_evaluation_reaches_the_weight():
    layer, x = nn.ONILinear(4, 4), oni.randn(9, 4)
    with oni.no_grad():
        layer(x)
    layer(x).sin().sum().backward()
    assert layer.weight.grad.abs().sum() > 0


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda: F.orthogonalize(oni.ones(3)), RuntimeError, "at least 2 dimensions"),
        (lambda: F.orthogonalize(oni.ones(3, 3).long()), RuntimeError, "float"),
        (lambda: nn.ONILinear(3, 3, iterations=-1), ValueError, "negative"),
        (lambda: nn.ONILinear(3, 3, oni_groups=2), ValueError, "3 rows cannot be divided into 2"),
        (lambda: nn.ONILinear(3, 3, steps=2), TypeError, "steps"),
    ],
)
def test_bad_settings_are_named(mistake, error, message):
    with pytest.raises(error, match=message):
        mistake()


def test_a_wide_layer_with_one_output_trains():
    layer, x = nn.ONILinear(2048, 1, scale=1, center=False), oni.randn(3, 2048)
    weight = layer.weight.detach().clone().requires_grad_()
    layer(x).sum().backward()
    (x @ (weight / weight.norm()).T).sum().backward()
    assert oni.allclose(layer.weight.grad, weight.grad, atol=1e-4)
