"""Making tensors, converting them and printing them."""

import copy
import itertools
import pickle

import numpy as np
import pytest
from helpers import assert_same, leaf, random, same_as_torch

import tinygrad_oni as oni


@same_as_torch
def test_constructors(lib):
    x = lib.tensor([[1, 2], [3, 4]])
    return [
        *map(lib.tensor, [1, 2.5, True, [], [[1, 2.5]], [True, 2], np.ones(2), np.float32(1), np.ones(1, np.uint8)]),
        lib.tensor([lib.tensor(1.5), lib.tensor(2.0)]),
        *[lib.Tensor([1, 2]), lib.LongTensor([1, 2]), lib.FloatTensor(2, 3).zero_(), lib.DoubleTensor()],
        *[lib.zeros(2, 3), lib.ones((2,), dtype=lib.int32), lib.full((2,), 7), lib.full([1], 0.5), lib.eye(2, 3)],
        *[lib.arange(4), lib.arange(1, 2, 0.25), lib.arange(5, 0, -2), lib.linspace(0, 1, 5), lib.logspace(0, 2, 3)],
        *[
            lib.zeros_like(x),
            lib.ones_like(x, dtype=lib.float64),
            x.new_zeros(3),
            x.new_tensor([0.5]),
            x.new_full((1,), 3),
        ],
        *[
            x.float(),
            x.to(lib.uint8),
            x.to("cpu", lib.float64),
            x.bool(),
            x.type_as(lib.ones(1)),
            lib.as_tensor(np.ones(1), dtype=lib.int32),
        ],
    ]


@same_as_torch
def test_a_seed_gives_pytorchs_random_numbers(lib):
    own = lib.Generator().manual_seed(7)
    return [
        *[
            lib.rand(5),
            lib.rand(3, dtype=lib.float64),
            lib.randn(3),
            lib.randn(2),
            lib.randn(37),
            lib.randn(4, 4, dtype=lib.float64),
        ],
        *[lib.randint(10, (6,)), lib.randint(-(2**40), 2**40, (3,)), lib.randperm(9), lib.randperm(5, generator=own)],
        *[
            lib.normal(1.0, 2.0, (2, 2)),
            lib.bernoulli(lib.rand(12)),
            lib.empty(4).uniform_(-2, 3),
            lib.empty(3).exponential_(),
        ],
        *[
            lib.multinomial(lib.rand(9), 3),
            lib.multinomial(lib.rand(2, 9), 3, True),
            lib.empty((), dtype=lib.int64).random_(),
        ],
    ]


def test_the_random_state_can_be_restored():
    oni.randn(1)  # leaves half of a Box-Muller pair waiting
    state = oni.get_rng_state()
    expected = oni.randn(3)
    oni.manual_seed(99)
    oni.set_rng_state(state)
    assert oni.equal(oni.randn(3), expected)


@pytest.mark.parametrize("other", [np.float64(2), np.int32(2), np.full(3, 2, np.float32)])
def test_numpy_operands_stay_in_the_graph_on_either_side(other):
    x = oni.ones(3, requires_grad=True)
    y = other * x + x * other + other / x - (other - x) + other**x
    y.sum().backward()
    assert y.dtype is oni.float32
    assert x.grad.tolist() == pytest.approx([3 + 2 * np.log(2)] * 3)
    assert (np.ones((2, 3), np.float32) @ x).requires_grad


def test_from_numpy_shares_and_tensor_copies():
    array = np.zeros(3)
    shared, own = oni.from_numpy(array), oni.tensor(array)
    array[0] = 1
    shared[1] += 2
    shared *= 2
    assert (array.tolist(), own.tolist()) == ([2, 4, 0], [0, 0, 0])
    assert np.shares_memory(np.asarray(shared), array)


def misaligned(values):
    array = np.zeros(values.nbytes + 1, np.uint8)[1:].view(values.dtype).reshape(values.shape)
    array[...] = values
    return array


def in_records(values):
    records = np.zeros(values.shape, [("value", values.dtype), ("flag", "u1")])
    records["value"] = values
    return records["value"]


@pytest.mark.parametrize(
    "awkward",
    [
        misaligned,
        in_records,
        lambda x: np.broadcast_to(x[0], x.shape),
        lambda x: np.frombuffer(x.tobytes(), x.dtype).reshape(x.shape),
        lambda x: x[::-1, ::-1],
        lambda x: x.astype(x.dtype.newbyteorder()),
        lambda x: x[:0],
    ],
)
def test_awkward_arrays_give_the_same_results(awkward):
    array = awkward(random(150, 130, dtype=np.float32))

    def program(x):
        x.requires_grad_()
        y = (x.t() @ x.relu()).softmax(1).sum(0) + (x * x).sum()
        y.backward(oni.arange(130.0))
        oni.optim.SGD([x], 0.1).step()
        return y, x

    expected = program(oni.tensor(array))
    assert_same(program(oni.from_numpy(array)), expected)


@pytest.mark.parametrize(
    ("tensor", "text"),
    [
        (oni.tensor([1.0, 2.0], requires_grad=True), "tensor([1., 2.], requires_grad=True)"),
        (oni.tensor(0.5, requires_grad=True) * 3, "tensor(1.5000, grad_fn=<mul>)"),
        (oni.tensor([[1, 2], [3, 4]]), "tensor([[1, 2],\n        [3, 4]])"),
        (oni.tensor([1e-9, np.nan], dtype=oni.float64), "tensor([1.0000e-09,        nan], dtype=tinygrad_oni.float64)"),
        (oni.zeros(2, 0), "tensor([], size=(2, 0))"),
    ],
)
def test_repr(tensor, text):
    assert repr(tensor) == text


def test_python_protocols():
    x = oni.tensor([1.5, 2.5])
    assert (len(x), [float(v) for v in x], f"{x[0]:.2f}", 2.5 in x, int(x[1])) == (2, [1.5, 2.5], "1.50", True, 2)
    assert "abc"[oni.tensor(1)] == "b"
    assert x not in (None, "x")


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copies_are_independent(duplicate):
    original = oni.nn.Parameter(leaf(3))
    twin = duplicate(original)
    twin.detach().zero_()
    assert (type(twin), twin.requires_grad) == (oni.nn.Parameter, True)
    assert_same(original, random(3))


def test_floating_point_trouble_gives_values_and_no_warning():
    x = oni.tensor([0.0, -1.0], requires_grad=True)
    y = x.log() + 1 / x + x.sqrt() + (x + 1) * 1e38 * 1e38
    y.sum().backward()
    assert not y.isfinite().any()


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda x: x + oni.ones(4), RuntimeError, r"\(2, 3\) and \(4,\) do not broadcast"),
        (lambda x: oni.ones(300, 300) * oni.ones(299), RuntimeError, "do not broadcast"),
        (lambda x: x @ x, RuntimeError, r"\(2, 3\) and \(2, 3\) cannot be multiplied"),
        (lambda x: oni.ones(99, 99) @ oni.ones(98, 99), RuntimeError, "cannot be multiplied"),
        (lambda x: oni.ones(99, 99) @ oni.ones(99, 99).double(), RuntimeError, "float32 and float64"),
        (
            lambda x: oni.nn.functional.linear(oni.ones(99, 99), oni.ones(99, 99), oni.ones(98)),
            RuntimeError,
            "broadcast",
        ),
        (lambda x: x.view(4, -1), RuntimeError, "invalid for a tensor of 6 elements"),
        (lambda x: x.t().view(6), RuntimeError, "use reshape"),
        (lambda x: x.sum(2), IndexError, "dimension 2 is out of range"),
        (lambda x: x[2], IndexError, "out of bounds"),
        (lambda x: x[[0, 5]], IndexError, "out of bounds"),
        (lambda x: x[0.5], IndexError, "indices must be"),
        (lambda x: x.gather(1, oni.tensor([[-1]])), IndexError, "index -1 is out of range"),
        (lambda x: oni.cat([x, x.t()]), RuntimeError, "cannot join shapes"),
        (lambda x: x.long().add_(0.5), RuntimeError, "cannot be written into"),
        (lambda x: x.long() % 0, RuntimeError, "division by zero"),
        (lambda x: x.item(), RuntimeError, "6 elements"),
        (lambda x: x[:0].max(), IndexError, "no elements"),
        (lambda x: x + [1], TypeError, "but got list"),  # noqa: RUF005
        (lambda x: x.sum(out=x), TypeError, "out"),
        (lambda x: x.to("cuda"), RuntimeError, "not available"),
        (lambda x: oni.tensor(["a"]), TypeError, "cannot make a tensor"),
        (lambda x: oni.tensor(np.ones(1, np.float16)), TypeError, "cannot hold float16"),
        (lambda x: oni.zeros(-1), RuntimeError, "negative"),
        (lambda x: oni.zeros(2**30, 2**30), MemoryError, "cannot allocate"),
        (lambda x: oni.nn.functional.cross_entropy(x, oni.tensor([0, 3])), IndexError, "target 3 is out of bounds"),
        (lambda x: oni.nn.functional.cross_entropy(x, oni.tensor([0])), ValueError, r"target of shape \(2,\)"),
    ],
)
def test_bad_input_is_named(mistake, error, message):
    with pytest.raises(error, match=message):
        mistake(oni.ones(2, 3))


@same_as_torch
def test_large_tensors_are_overwritten_in_blocks_with_the_same_result(lib):
    x, counts = lib.randn(3, 700, 600), lib.randint(1, 9, (1100, 1000))
    x.permute(2, 0, 1).mul_(lib.randn(700).double()).clamp_(max=lib.rand(3, 1)).add_(x.permute(2, 0, 1), alpha=2)
    x[:, 1:].sub_(x[:, :-1].clone())
    x /= x[0, 0, 0].clone()
    counts **= 2
    return x[:, ::97], counts[::97], lib.empty(1100, 1000).normal_(1, 2)[::97], lib.randn(70_001)[-99:]


def test_a_large_write_that_is_refused_or_overlaps_loses_nothing():
    counts, x = oni.full((1_200_000,), 6), oni.arange(1_200_000.0)
    with pytest.raises(RuntimeError, match="division by zero"):
        counts //= (oni.arange(1_200_000) < 1_199_999) * 2
    x[1:] -= x[:-1]
    assert ((counts == 6).all().item(), (x[1:] == 1).all().item()) == (True, True)


@pytest.mark.parametrize(("offset", "scale"), [(1e5, 1), (-3e6, 10), (0, 1e19), (0, 1e-25)])
@pytest.mark.parametrize("dim", [0, 1, None])
def test_deviations_at_any_offset_and_scale(offset, scale, dim):
    values = np.float32(offset + scale * np.random.default_rng(0).standard_normal((900, 70)))
    x, exact = oni.tensor(values, requires_grad=True), oni.tensor(values, dtype=oni.float64, requires_grad=True)
    np.testing.assert_allclose(x.std(dim).tolist(), exact.std(dim).tolist(), 1e-5)
    np.testing.assert_allclose(x.var(dim).tolist(), exact.var(dim).float().tolist(), 1e-5)
    gradients = [oni.autograd.grad(y.std(dim).sum(), y)[0].float() for y in (x, exact)]
    assert (gradients[0] - gradients[1]).abs().max() < 1e-4 * gradients[1].abs().max()


@same_as_torch
def test_gradients_at_bounds_and_infinities(lib):
    def gradients(function, *values):
        leaves = [lib.tensor(value, requires_grad=True) for value in values]
        return lib.autograd.grad(function(*leaves).sum(), leaves)

    x, F = [-np.inf, -1.0, 0.0, 1.0, 2.0, np.inf], lib.nn.functional
    functions = [lambda x: x.clamp(0, 1), lambda x: x.clamp(min=0), lambda x: x.clamp_max(1), F.elu, F.relu6]
    triples = list(zip(*itertools.product([0.0, 1.0, 2.0], repeat=3)))
    return [gradients(f, x) for f in functions], gradients(lib.clamp, *triples), gradients(lib.clamp_min, *triples[:2])


@same_as_torch
def test_views_work_after_a_convolution_wherever_they_do_in_pytorch(lib):
    y = lib.nn.functional.conv2d(lib.randn(2, 3, 40, 40), lib.randn(8, 3, 3, 3))
    others = [lib.randn(8, 1, 1).expand_as(y), lib.randn(2, 8, 38, 76)[..., ::2]]
    products = [z.view(2, -1) for other in others for z in (y * other, other * y)]
    return products, (y.mT.contiguous().mT * 2).mT.view(-1)


@pytest.mark.parametrize(
    "call",
    [
        "x.add(x, alpha=t)",
        "x.addcmul(x, x, value=t)",
        "x.addmm(x, x, beta=t)",
        "F.leaky_relu(x, t)",
        "F.softplus(x, t)",
        "F.layer_norm(x, [2], eps=t)",
        "F.batch_norm(x, t.expand(2), oni.ones(2))",
        "F.nll_loss(x, oni.tensor([0, 1]), t.expand(2))",
        "F.scaled_dot_product_attention(x, x, x, scale=t)",
        "oni.full((2,), t)",
    ],
)
def test_a_setting_that_would_get_no_gradient_is_refused(call):
    scope = {"x": oni.ones(2, 2), "t": oni.tensor(1.0, requires_grad=True), "F": oni.nn.functional, "oni": oni}
    with pytest.raises(RuntimeError, match="not differentiable"):
        eval(call, scope)
    assert oni.no_grad()(eval)(call, scope).isfinite().all()


def test_an_attention_mask_of_integers_is_refused():
    x, mask = oni.ones(3, 1, 4), oni.ones(1, 3, dtype=oni.uint8)
    with pytest.raises(RuntimeError, match="bool or float"):
        oni.nn.MultiheadAttention(4, 2)(x, x, x, key_padding_mask=mask)
