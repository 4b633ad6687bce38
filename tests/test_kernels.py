"""The compiled kernels against NumPy in float64, for every stride and edge tile, between guard pages."""

import numpy as np
import pytest
from guards import guarded, margins_are_intact
from helpers import random
from hypothesis import example, given, strategies as st

import tinygrad_oni as oni
from tinygrad_oni import backend
from tinygrad_oni.backend.expression import RowMath
from tinygrad_oni.testing import broadcastable_shapes, laid_out, shapes
from tinygrad_oni.testing.strategies import LAYOUTS

pytestmark = pytest.mark.usefixtures("guarded_results", "restore_threads")

dtypes = st.sampled_from([np.float32, np.float64])
layouts = st.lists(st.sampled_from(LAYOUTS), min_size=3, max_size=3)
sides = st.integers(1, 70) | st.sampled_from([96, 129, 256, 401, 530])
threads = st.integers(1, 3)
PLAIN = ["contiguous"] * 3


def arrays(sizes, dtype, forms):
    return [guarded(laid_out(random(*shape, seed=i, dtype=dtype), forms[i]).numpy()) for i, shape in enumerate(sizes)]


def check(actual, expected, dtype, scale=None):
    assert (actual.shape, actual.dtype) == (expected.shape, dtype)
    tolerance = 20 * np.finfo(dtype).eps * (scale or np.abs(expected).max(initial=1))
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance, equal_nan=False)
    assert margins_are_intact()


@given(sides, sides, sides, broadcastable_shapes(2, 2, 3), st.integers(0, 3), dtypes, layouts, threads)
@example(1100, 300, 900, ((), ()), 1, np.float32, ["transposed", "contiguous", "contiguous"], 2)
@example(25, 100, 3072, ((), ()), 1, np.float32, ["contiguous", "transposed", "contiguous"], 2)
@example(64, 128, 64, ((9,), (9,)), 2, np.float64, PLAIN, 2)
@example(1, 301, 785, ((), ()), 1, np.float32, ["contiguous", "transposed", "contiguous"], 2)
@example(2, 7, 45, ((3,), (3,)), 2, np.float64, ["contiguous", "transposed", "contiguous"], 1)
def test_matmul(rows, columns, depth, batches, addend_kind, dtype, forms, count):
    oni.set_num_threads(count)
    addend_shape = [(), (columns,), (rows, columns), (rows, 1)][addend_kind]
    a, b, addend = arrays([(*batches[0], rows, depth), (*batches[1], depth, columns), addend_shape], dtype, forms)
    expected = 0.5 * a.astype(float) @ b - (2 * addend if addend_kind else 0)
    check(
        backend.matmul(a, b, addend if addend_kind else None, alpha=0.5, beta=-2.0), expected, dtype, 4 * depth**0.5 + 8
    )


@given(sides, sides, st.sampled_from([(), (1,), (3,)]), dtypes, layouts, threads)
@example(700, 450, (), np.float32, PLAIN, 3)
@example(1, 530, (), np.float32, PLAIN, 1)
@example(1, 530, (3,), np.float64, ["strided", "transposed", "contiguous"], 2)
def test_symmetric_products(order, depth, batch, dtype, forms, count):
    oni.set_num_threads(count)
    x, g = arrays([(*batch, order, depth), (*batch, order, order)], dtype, forms)
    gram = backend.matmul(x, x.mT, guarded(g + g.mT), beta=0.5, form=backend.SYMMETRIC, shift=3.0)
    check(gram, x.astype(float) @ x.mT + 0.5 * (g + g.mT) + 3 * np.eye(order), dtype)
    check(backend.matmul(g, x, form=backend.PLUS_TRANSPOSE), (g + g.mT).astype(float) @ x, dtype, 8 * order**0.5)


FORMULA = backend.Formula(lambda xp, a, b, c: xp.where(a > b, xp.exp(a) * c, xp.sqrt(xp.abs(b)) - a))


@given(broadcastable_shapes(2, 3, 60), dtypes, layouts, threads)
@example(((70, 50, 9), (50, 1)), np.float32, ["transposed", "strided", "contiguous"], 2)
@example(((901, 24), (24,)), np.float32, PLAIN, 2)
@example(((100_003,), (100_003,)), np.float64, ["reversed", "contiguous", "contiguous"], 3)
def test_elementwise(sizes, dtype, forms, count):
    oni.set_num_threads(count)
    a, b = arrays(sizes, dtype, forms)
    check(backend.evaluate(FORMULA, [a, b, 0.5]), np.asarray(FORMULA.function(np, a.astype(float), b, 0.5)), dtype)
    check(backend.apply("subtract", a, b), np.asarray(a - b), dtype)
    assert np.array_equal(backend.apply("less", a, b), a < b)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_tanh_is_accurate_over_its_whole_range(dtype):
    x = np.concatenate([np.linspace(-30, 30, 20_001), np.logspace(-30, 0, 999), [-np.inf, np.inf, np.nan]]).astype(
        dtype
    )
    actual = backend.evaluate(backend.Formula(lambda xp, x: xp.tanh(x)), [x])
    np.testing.assert_allclose(actual, np.tanh(x.astype(np.longdouble)).astype(dtype), rtol=3 * np.finfo(dtype).eps)
    assert oni.tensor(np.full(99, -0.0, dtype)).tanh().reciprocal().amax() == -np.inf


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_exp_is_accurate_over_its_whole_range(dtype):
    x = np.concatenate([np.linspace(-760, 720, 20_001), [-np.inf, np.inf, np.nan]]).astype(dtype)
    with np.errstate(all="ignore"):
        expected = np.exp(x.astype(np.longdouble)).astype(dtype)
    actual = backend.evaluate(backend.Formula(lambda xp, x: xp.exp(x)), [x])
    np.testing.assert_allclose(actual, expected, rtol=2 * np.finfo(dtype).eps, atol=np.finfo(dtype).smallest_subnormal)


@given(shapes(1, 4, max_side=20) | shapes(2, 2, max_side=400), st.integers(0, 15), dtypes, layouts, threads)
@example((3, 20_000), 2, np.float32, PLAIN, 2)
@example((20_000, 70), 1, np.float32, PLAIN, 3)
def test_reductions(shape, axis_bits, dtype, forms, count):
    oni.set_num_threads(count)
    axes = tuple(axis for axis in range(len(shape)) if axis_bits >> axis & 1)
    x, y = arrays([shape, shape], dtype, forms)
    scale = 4 * (x.size / x.sum(axes).size) ** 0.5 + 8
    check(backend.reduce(backend.SUM, x, axes), x.sum(axes, float, keepdims=True), dtype, scale)
    check(backend.reduce(backend.DOT, x, axes, y), (x.astype(float) * y).sum(axes, keepdims=True), dtype, scale)
    x[(-1,) * x.ndim] = np.nan
    np.testing.assert_array_equal(backend.reduce(backend.LARGEST, x, axes), x.max(axes, keepdims=True))
    np.testing.assert_array_equal(backend.reduce(backend.SMALLEST, x, axes), x.min(axes, keepdims=True))


@pytest.mark.parametrize("shape", [(2**24,), (2**22, 3)])
def test_long_float32_sums_stay_accurate(shape):
    assert oni.full(shape, 0.1).sum(0).flatten()[0].item() == pytest.approx(0.1 * shape[0], rel=1e-5)


@given(shapes(1, 3, max_side=70), st.integers(0, 2), dtypes, layouts, threads)
def test_softmax(shape, axis, dtype, forms, count):
    oni.set_num_threads(count)
    axis, (x,) = axis % len(shape), arrays([shape], dtype, forms)
    expected = x - np.logaddexp.reduce(x.astype(float), axis, keepdims=True)
    check(oni.from_numpy(x).log_softmax(axis).numpy(), expected, dtype)
    check(oni.from_numpy(x).softmax(axis).numpy(), np.exp(expected), dtype)


@given(shapes(4, 4, max_side=24), st.permutations(range(4)), dtypes, threads)
@example((3, 17, 17, 70), [0, 3, 1, 2], np.float32, 2)
def test_changes_of_layout(shape, order, dtype, count):
    oni.set_num_threads(count)
    x = arrays([shape], dtype, PLAIN)[0].transpose(order)
    check(backend.row_major_copy(x), x, dtype)


@given(shapes(1, 3, max_side=50), st.integers(0, 2), st.booleans(), dtypes, layouts, threads)
def test_running_sums(shape, axis, backwards, dtype, forms, count):
    oni.set_num_threads(count)
    axis, (x,) = axis % len(shape), arrays([shape], dtype, forms)
    expected = np.flip(np.flip(x, axis).cumsum(axis, float), axis) if backwards else x.cumsum(axis, float)
    check(backend.running(backend.SUM, x, axis, backwards), expected, dtype)


@given(sides, sides, sides, dtypes, layouts, threads)
def test_summing_rows_at_repeated_indices(picks, rows, width, dtype, forms, count):
    oni.set_num_threads(count)
    (values,), indices = arrays([(picks, width)], dtype, forms), np.random.default_rng(0).integers(-rows, rows, picks)
    expected = np.zeros((rows, width))
    np.add.at(expected, indices, values)
    backend.add_at(total := backend.full((rows, width), 0, values.dtype), (indices,), values)
    check(total, expected, dtype, 4 * picks**0.5 + 8)


@pytest.mark.parametrize("step", [2, 3, 4, 5, -1, -3])
@pytest.mark.parametrize("count", [256, 513, 40_000])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_evenly_strided_arrays(step, count, dtype):
    for _ in range(2):  # against the guard page at either end
        x, target = (guarded(random(count * abs(step), dtype=dtype)[::step]) for _ in range(2))
        check(backend.reduce(backend.SUM, x, (0,)), x.sum(dtype=float, keepdims=True), dtype, count**0.5)
        backend.assign(target, backend.apply("negative", x))
        check(backend.evaluate(FORMULA, [x, x, 0.5]), FORMULA.function(np, x.astype(float), x, 0.5), dtype)
        assert np.array_equal(target, -x)
        guarded(x)


def _of_rows(xp, x, y, z, shift):
    centered = x - xp.sum(x * y) * 1e-3
    return centered * xp.log(xp.sum(xp.exp(x - xp.max(x)))) + z, xp.max(centered) + shift, centered * y


ROW_FORMULA = backend.RowFormula(_of_rows, (backend.WHOLE, backend.PER_ROW, backend.PER_COLUMN))


@given(shapes(1, 3, max_side=40), st.integers(0, 2), dtypes, layouts, threads)
@example((200, 70), 1, np.float32, PLAIN, 3)
@example((3, 5001), 0, np.float32, PLAIN, 2)
@example((130, 1), 2, np.float64, PLAIN, 1)
def test_row_formulas(shape, kind, dtype, forms, count):
    oni.set_num_threads(count)
    others = [shape, shape[-1:], (*shape[:-1], 1)]
    operands = arrays([shape, others[kind], others[kind - 1]], dtype, forms)
    xp = RowMath(np, lambda x: x.sum(-1, keepdims=True), lambda x: x.max(-1, keepdims=True))
    whole, by_row, by_column = _of_rows(xp, *[x.astype(float) for x in operands], 0.5)
    expected = whole, by_row, by_column.reshape(-1, shape[-1]).sum(0)
    for actual, wanted in zip(backend.evaluate_rows(ROW_FORMULA, [*operands, 0.5]), expected, strict=True):
        check(actual, wanted, dtype)


def test_a_long_float32_row_stays_accurate():
    assert oni.full((1, 2**22), 0.1).softmax(1).double().sum().item() == pytest.approx(1, rel=1e-5)
    x = oni.tensor(random(1, 2**22, dtype=np.float32)) + 100
    check(
        oni.nn.functional.layer_norm(x, [2**22]).numpy(),
        ((x.double() - x.double().mean()) / x.double().std()).numpy(),
        np.float32,
        200,
    )


@pytest.mark.parametrize("shape", [(300, 301), (7, 1000, 10), (70_000,)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_positions_of_extremes_in_large_strided_arrays(shape, dtype):
    x = random(*shape, dtype=dtype).round()  # with ties, which the first wins
    rows = x.reshape(-1, shape[-1])
    rows[1::5], rows[2::5, 3::4], rows[3::5, 5:] = -np.inf, np.nan, np.inf
    for name in "argmax", "argmin":
        strided = oni.from_numpy(guarded(laid_out(x, "strided").numpy()))
        assert np.array_equal(getattr(strided, name)(-1).numpy(), getattr(x, name)(-1))
    assert margins_are_intact()


@pytest.mark.parametrize("shape", [(2000,), (7, 300), (1500, 1)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64, bool])
def test_large_sorts_are_stable_and_tell_neighbouring_values_apart(shape, dtype):
    rng = np.random.default_rng(0)
    crowded = [0.0, -0.0, np.nan, -np.nan, np.inf, -np.inf, 1, 1 + 2e-16, -1, -1 - 2e-16, 5e-324, -5e-324]
    crowded = crowded if np.dtype(dtype).kind == "f" else [0, -1, 2**62, 2**62 + 1, -(2**62), 1 - 2**62]
    for x in rng.choice(crowded, shape).astype(dtype), (1e4 * rng.standard_normal(shape)).astype(dtype):
        for dim in 0, -1:
            np.testing.assert_array_equal(oni.tensor(x).argsort(dim), x.argsort(dim, kind="stable"))
