"""Newton's iteration against the SVD, and the layers built on it."""

import copy
import pickle
from itertools import pairwise

import numpy as np
import pytest
from helpers import assert_same, leaf, random
from hypothesis import given, settings, strategies as st

import tinygrad_oni as oni
from tinygrad_oni import nn, testing
from tinygrad_oni.nn import functional as F
from tinygrad_oni.nn.functional.oni import newtons_iteration
from tinygrad_oni.ops import newton
from tinygrad_oni.ops.newton_schedule import schedule_for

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
def test_groups_are_treated_alone(rows, columns, iterations, groups):
    z = random(groups, rows, columns) * np.logspace(-20, 20, groups)[:, None, None]
    expected = np.concatenate([oracle(block, iterations, False) for block in z])
    assert_same(F.orthogonalize(oni.tensor(z).flatten(0, 1), iterations, groups=groups), expected)


@pytest.mark.parametrize("shape", SHAPES[:6])
@pytest.mark.parametrize("rank", [0, 1, 5])
@pytest.mark.parametrize("iterations", [5, 30, 100, None])
def test_rank_deficient_matrices_stay_bounded(shape, rank, iterations):
    z = oni.tensor(random(shape[0], rank) @ random(rank, shape[1]), dtype=oni.float32, requires_grad=True)
    w = F.orthogonalize(z, iterations, center=True)
    w.backward(oni.randn_like(w))
    assert spectral_norm(w.detach()) <= (1.001 if iterations else 1.01)
    assert z.grad.isfinite().all()


@pytest.mark.parametrize("shape", [(3, 3), (2, 5), (5, 2), (4, 3), (4, 2, 2, 2)])
@pytest.mark.parametrize("iterations", [0, 1, 2, 5, 7, 9, None])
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
    F.orthogonalize(ours, 5, center=True).backward(oni.tensor(upstream))
    assert_same(ours.grad * scale, (z.grad * scale).float())


@pytest.mark.parametrize(("inputs", "outputs"), [(20, 8), (8, 8), (8, 20)])
@pytest.mark.parametrize("batch", [3, 50])
@pytest.mark.parametrize("iterations", [4, 5, None])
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
    layer = nn.ONILinear(30, 30)
    assert_same(layer.weight @ layer.weight.T, np.eye(30, dtype=np.float32))
    assert_same(layer.singular_values(), np.ones(30, np.float32))
    assert (layer.gain.tolist(), layer.bias.tolist()) == ([1] * 30, [0] * 30)
    assert list(nn.ONILinear(2, 2, False, learnable_gain=False).state_dict()) == ["weight", "oni_settings"]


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
        patch.delattr(newton, "gram")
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
        (lambda: nn.ONILinear(3, 3, tolerance=0), ValueError, "between 0 and 1"),
        (lambda: F.orthogonalize(oni.ones(3, 3), tolerance=1e-9), ValueError, "float32 cannot reach"),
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
    assert oni.allclose(layer.weight.grad, weight.grad, atol=1e-3)


# The default: as many scaled steps as the tolerance needs


def distance(matrices):
    return np.abs(np.linalg.svdvals(np.asarray(matrices.detach(), float)) - 1).max()


def steps_taken(z, monkeypatch, **settings):
    counts, take = [], newton._steps
    monkeypatch.setattr(newton, "_steps", lambda x, s, scales: counts.append(len(scales)) or take(x, s, scales))
    return F.orthogonalize(z, **settings), sum(counts)


@pytest.mark.parametrize("shape", [(9, 9), (5, 20), (2, 6, 7)])
@pytest.mark.parametrize("low", [0.9, 0.6, 0.3, 0.1, 0.04, 0.02, 0.001])
@pytest.mark.parametrize("at_once", [1, 2, 6])
def test_the_fast_forms_equal_the_plain_loop(shape, low, at_once):
    z, scales = leaf(*shape), schedule_for(low, 1.0, 0.01).scales
    x = z / z.norm()
    results = newton.multiplied(*newton._continued((None, x), scales, at_once)), newtons_iteration(x, scales)
    assert_same(*[(w, oni.autograd.grad(w.sin().sum(), z, retain_graph=True)) for w in results], 1e-7)


@given(
    st.integers(1, 150),
    st.integers(1, 150),
    st.sampled_from(["geometric", "even", "one small", "one large", "two clusters"]),
    st.sampled_from([1, 1.3, 3, 1e2, 1e5]),
    st.sampled_from([0.1, 1e-2, 1e-4, 1e-5]),
    st.sampled_from([1e-30, 1e-3, 1, 1e3, 1e25]),
)
@settings(max_examples=6 * settings().max_examples)
def test_any_spectrum_comes_within_the_tolerance(rows, columns, kind, condition, tolerance, scale):
    u, _, vt = np.linalg.svd(random(rows, columns), full_matrices=False)
    place = np.linspace(0, 1, len(vt))
    powers = {"geometric": place, "one small": place == 1, "one large": place > 0, "two clusters": place > 0.5}
    values = (1 / condition) ** powers[kind] if kind in powers else 1 + place * (1 / condition - 1)
    w = F.orthogonalize(oni.tensor(scale * u * values @ vt, dtype=oni.float32), tolerance=tolerance)
    assert distance(w) <= tolerance
    assert spectral_norm(w.numpy() - u @ vt) <= tolerance + 3e-6 * condition


@pytest.mark.parametrize("seed", range(5))
def test_a_gaussian_matrix_takes_few_steps(seed, monkeypatch):
    w, count = steps_taken(oni.tensor(random(256, 256, seed=seed, dtype=np.float32)), monkeypatch, tolerance=1e-4)
    assert (distance(w) <= 1e-4, count <= 14) == (True, True)


def test_an_orthogonal_matrix_takes_one_step_which_confines_its_gradient_to_rotations(monkeypatch):
    z = nn.init.orthogonal_(oni.empty(1024, 1024)).requires_grad_()
    w, count = steps_taken(z, monkeypatch)
    turn = oni.autograd.grad(w, z, oni.randn_like(w))[0] @ z.detach().T
    assert (count, oni.allclose(w, z, atol=1e-6), (turn + turn.T).norm() < 1e-3 * turn.norm()) == (1, True, True)


def test_a_batch_of_matrices_of_any_sizes():
    z = oni.tensor(random(2, 3, 40, 5, 9) * np.logspace(-9, 9, 6).reshape(2, 3, 1, 1, 1), dtype=oni.float32)
    assert distance(F.orthogonalize(z, batch_dims=2, groups=2).view(12, 20, 45)) <= 0.01
    assert_same(F.orthogonalize(z, 3, batch_dims=2)[1, 2], F.orthogonalize(z[1, 2], 3))


@pytest.mark.parametrize("shape", [(40, 40), (60, 9)])
def test_centring_costs_only_the_rank_that_it_must(shape):
    z = leaf(*shape, dtype=np.float32)
    w = F.orthogonalize(z, center=True)
    *kept, lost = oni.linalg.svdvals(w).tolist()
    assert (max(abs(value - 1) for value in kept) <= 0.01, lost < 1e-4) == (True, True)
    assert oni.autograd.grad(w, z, oni.randn_like(w))[0].abs().max() < 100


@pytest.mark.parametrize("size", [6, 50])
def test_degenerate_matrices_end_and_stay_finite(size):
    pruned = oni.randn(size, 2 * size) * (oni.arange(size) % 2)[:, None]
    for z in oni.zeros(size, size), oni.ones(size, size), pruned:
        w = F.orthogonalize(z.requires_grad_())
        assert spectral_norm(w.detach()) <= 1.01
        assert oni.autograd.grad(w, z, oni.randn_like(w))[0].abs().max() < (1e12 if z.all() else 1e2)
    assert distance(w[1::2]) <= 0.01
    assert F.orthogonalize(oni.full((size, size), oni.nan)).isnan().all()


@pytest.mark.parametrize(
    "subject", [nn.ONILinear(40, 36), nn.ONILinear(3, 5, center=True), nn.ONIConv1d(4, 6, 2, groups=2)]
)
def test_default_layers_differentiate_twice(subject):
    for parameter in subject.parameters():
        nn.init.normal_(parameter)
    shape = (2, subject.weight.shape[1]) if subject.weight.ndim == 2 else (2, 4, 3)
    testing.check_gradients(subject, shape, max_examples=5)


def test_default_layers_stay_orthogonal_under_a_high_rate():
    layers = [nn.ONIConv2d(3, 12, 3), nn.ONIConv2d(12, 12, 3, groups=12), nn.ONIConvTranspose2d(12, 8, 2, groups=2)]
    layers += [nn.ONILinear(a, b) for a, b in pairwise([72, 72, 130, 130, 20, 20, 1])]
    model = nn.Sequential(*layers[:3], nn.Flatten(), *[x for layer in layers[3:] for x in (nn.Tanh(), layer)])
    optimizer = oni.optim.Adam(model.parameters(), 0.1)
    for _ in range(60):
        optimizer.zero_grad()
        F.mse_loss(model(oni.randn(32, 3, 6, 6)), oni.randn(32, 1)).backward()
        optimizer.step()
        assert max((layer.singular_values() - 1).abs().max() for layer in layers) <= 0.01
    assert distance(layers[1].orthogonal_weight().view(12, 1, 9)) <= 0.01


def test_a_default_layer_sees_its_inputs_mean():
    layer, x = nn.ONILinear(10, 1), oni.randn(200, 10)
    optimizer = oni.optim.Adam(layer.parameters(), 0.05)
    for _ in range(300):
        optimizer.zero_grad()
        (loss := F.mse_loss(layer(x), x.sum(1, keepdim=True))).backward()
        optimizer.step()
    assert loss < 0.01


def test_a_weight_is_computed_once_for_any_number_of_uses_and_backward_passes(monkeypatch):
    cell, x, calls = nn.RNNCell(6, 6, dtype=oni.float64), leaf(5, 6), []
    original = cell.weight_hh
    nn.utils.parametrizations.oni(cell, "weight_hh")
    expected = oni.autograd.grad(F.orthogonalize(original).sin().sum(), original)[0]
    monkeypatch.setattr(newton, "gram", lambda x, gram=newton.gram: calls.append(1) or gram(x))
    F.orthogonalize(original)
    once, h = len(calls), None
    for _ in range(9):
        h = cell(x, h)
    losses = [cell.weight_hh.sin().sum() for _ in range(2)]
    for loss in losses:
        loss.backward()
    assert_same([len(calls), original.grad], [2 * once, 2 * expected])
    oni.optim.SGD([original], 0.1).step()
    for _ in range(2):  # each backward frees a graph that was not shared
        cell(x).sum().backward()
    assert distance(cell.weight_hh) <= 0.01
    with pytest.raises(RuntimeError, match="modified"):
        h.sum().backward()
