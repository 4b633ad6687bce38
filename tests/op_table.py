"""One record per op. `test_ops.py` checks each one's derivatives, and its agreement with PyTorch."""

from collections.abc import Callable
from dataclasses import dataclass
from operator import attrgetter

from hypothesis import strategies as st

import tinygrad_oni as oni
from tinygrad_oni.testing import broadcastable_shapes, matmul_shapes, shapes, tensor_tuples, tensors


@dataclass
class Op:
    name: str
    inputs: st.SearchStrategy  # of argument tuples
    call: Callable | None = None  # (library, *arguments); by default the library's function of that name
    differentiable: bool = True
    kinked: bool = False  # ties and zeros may get another of the valid subgradients than PyTorch's

    def __call__(self, lib, *arguments):
        return self.call(lib, *arguments) if self.call else attrgetter(self.name)(lib)(*arguments)


def one(shape=None, **options):
    return st.tuples(tensors(shape, **options))


def given(*items):
    """Tuples are shapes of tensors, strategies are drawn from, and anything else is passed as it is."""
    return st.tuples(
        *[tensors(x) if type(x) is tuple else x if isinstance(x, st.SearchStrategy) else st.just(x) for x in items]
    )


def broadcasting(count=2, **options):
    return tensor_tuples(broadcastable_shapes(count), **options)


def along_dim(*rest, min_dims=1, **options):
    def with_dim(x):
        return st.tuples(st.just(x), st.integers(-max(1, x.ndim), max(1, x.ndim) - 1), *rest)

    return tensors(shapes(min_dims), **options).flatmap(with_dim)


def indices(shape, size, low=0):
    return tensors(shape, dtype=oni.int64, domain=(low, size - 1))


def mask(shape):
    return tensors(shape, dtype=oni.bool)


def F(name, inputs, **options):
    """A function of nn.functional, with fixed keywords."""
    label = ", ".join(f"{key}={value}" for key, value in options.items())
    return Op(
        f"F.{name}({label})", inputs, lambda lib, *arguments: getattr(lib.nn.functional, name)(*arguments, **options)
    )


def method(name, inputs, **flags):
    return Op(f"Tensor.{name}", inputs, lambda lib, x, *arguments: getattr(x, name)(*arguments), **flags)


def written(name, inputs):
    """An in-place method, applied to a view of a computed tensor."""

    def call(lib, x, *arguments):
        base = lib.stack([x, 2 * x])
        getattr(base[1], name)(*arguments)
        return base

    return Op(f"Tensor.{name}", inputs, call)


def assigned(x, index, value):
    y = x * 1
    y[index] = value
    return y


UNARY = {
    "any": "abs atan ceil cos cosh exp expm1 floor neg relu round sigmoid sign sin sinh square tanh trunc "
    "clone nan_to_num",
    "positive": "log log10 log1p log2 rsqrt sqrt",
    "nonzero": "reciprocal",
    "unit": "acos asin tan",
}
MATRIX, CUBE = (3, 4), (2, 3, 4)
SCORES = given((4, 3), indices((4,), 3))

OPS = [
    *[Op(name, one(domain=domain)) for domain, names in UNARY.items() for name in names.split()],
    *[Op(name, broadcasting()) for name in ["add", "sub", "mul", "maximum", "minimum", "logaddexp"]],
    *[Op(name, broadcasting(domain="nonzero")) for name in ["div", "atan2", "remainder", "fmod"]],
    *[Op(name, broadcasting(domain="positive")) for name in ["pow", "xlogy"]],
    *[Op(name, broadcasting(3, domain="nonzero")) for name in ["addcmul", "addcdiv", "lerp"]],
    Op("clamp", given(MATRIX, (4,), (3, 1))),
    *[Op(name, broadcasting(), differentiable=False) for name in ["eq", "ne", "lt", "le", "gt", "ge", "isclose"]],
    *[Op(f"logical_{name}", broadcasting(), differentiable=False) for name in ["and", "or", "xor"]],
    *[Op(name, one(), differentiable=False) for name in ["isnan", "isinf", "isfinite", "logical_not", "nonzero"]],
    Op("add alpha", broadcasting(), lambda lib, a, b: lib.add(a, b, alpha=-2.5)),
    Op("numbers on the left", one(domain="nonzero"), lambda lib, x: (2 - x) * (3 / x) + 1.5**x),
    Op("whole powers", given(tensors(), st.integers(0, 4)), lambda lib, x, n: x**n),
    Op("real powers", given(tensors(domain="positive"), st.sampled_from([-2, -0.5, 0.5, 1.7])), lambda lib, x, p: x**p),
    Op("clamp numbers", one(), lambda lib, x: x.clamp(-1, 2) + x.clamp(min=0.5) * x.clamp(max=0)),
    Op("where", given(mask(MATRIX), MATRIX, (4,))),
    method("masked_fill", given(MATRIX, mask((4,)), 0.5)),
    # Reductions
    *[
        Op(name, along_dim(st.booleans(), min_dims=0))
        for name in ["sum", "mean", "amax", "amin", "max", "min", "logsumexp"]
    ],
    *[
        Op(f"{name} of all", one(), lambda lib, x, name=name: getattr(x, name)())
        for name in ["sum", "mean", "max", "min"]
    ],
    *[Op(name, along_dim(st.booleans()), differentiable=False) for name in ["argmax", "argmin", "any", "all"]],
    *[Op(name, given(CUBE, st.sampled_from([0, -1, (0, 2)]), st.booleans())) for name in ["var", "std"]],
    *[Op(name, along_dim(min_dims=0)) for name in ["softmax", "log_softmax"]],
    Op(
        "sort",
        along_dim(st.booleans()),
        lambda lib, x, dim, descending: x.sort(dim=dim, descending=descending, stable=True),
    ),
    Op("topk", one(MATRIX), lambda lib, x: x.topk(2).values, kinked=True),
    # Products
    Op("matmul", tensor_tuples(matmul_shapes())),
    Op("matmul, compiled", tensor_tuples(matmul_shapes(1, max_side=24)), lambda lib, a, b: a @ b),
    Op("mv", given(MATRIX, (4,))),
    Op("dot", given((4,), (4,))),
    Op("outer", given((3,), (4,))),
    Op(
        "addmm",
        given(tensors(st.sampled_from([(), (2,), (3, 1), (3, 2)])), MATRIX, (4, 2)),
        lambda lib, *x: lib.addmm(*x, beta=0.5, alpha=2),
    ),
    Op("baddbmm", given((3, 2), CUBE, (2, 4, 2))),
    F("linear", given(tensors(st.sampled_from([(4,), MATRIX, CUBE])), (2, 4), (2,))),
    # Shapes
    Op("reshape", given(CUBE, st.sampled_from([[-1], [4, 6], [2, -1, 2]]))),
    Op("flatten", given(CUBE, st.integers(0, 1))),
    Op("unflatten", given(CUBE, -1, [2, -1])),
    Op("squeeze", along_dim()),
    Op("unsqueeze", along_dim()),
    Op("permute", given(CUBE, st.permutations([0, 1, 2]))),
    Op("transpose", along_dim(st.just(0))),
    Op("movedim", along_dim(st.just(-1))),
    method("expand", given((3, 1), [2, -1, 4])),
    Op("narrow", given(CUBE, 2, st.integers(0, 2), 2)),
    Op("select", along_dim(st.just(-1))),
    Op("split", given(CUBE, st.sampled_from([3, [1, 3]]), -1)),
    Op("chunk", given(CUBE, st.integers(1, 5), 2)),
    Op("unbind", along_dim()),
    Op("cat", given(MATRIX, (3, 2)), lambda lib, a, b: lib.cat([a, b, a], 1)),
    Op("stack", given(MATRIX, MATRIX, st.integers(-3, 2)), lambda lib, a, b, dim: lib.stack([a, b], dim)),
    # Indexing
    Op("slices", one(CUBE), lambda lib, x: (x[1], x[..., 1::2, None], x[:, -1, :3], x[0, 0, 0])),
    Op(
        "index arrays",
        given(CUBE, indices((5,), 2, -2)),
        lambda lib, x, i: (x[i], x[0, :, i], x[i, :, i], x[..., i[:, None], i]),
    ),
    Op("index masks", given(CUBE, mask((2, 3))), lambda lib, x, m: (x[m], x[:, m[0]], x[m, 1:])),
    Op("assign slice", given(MATRIX, (2,)), lambda lib, x, v: assigned(x, (slice(1, None), slice(None, None, 2)), v)),
    Op("assign rows", given(MATRIX, (2, 4)), lambda lib, x, v: assigned(x, [2, 0], v)),
    Op("assign mask", given(MATRIX, mask(MATRIX), ()), lambda lib, x, m, v: assigned(x, m, v)),
    Op("gather", given(MATRIX, 1, indices((2, 5), 4))),
    Op("scatter", given(MATRIX, MATRIX), lambda lib, x, v: x.scatter(1, lib.tensor([[3, 0, 1, 2]] * 3), v)),
    Op("scatter_add", given(MATRIX, 0, indices((2, 4), 3), (2, 4))),
    Op("index_select", given(CUBE, 1, indices((4,), 3))),
    Op("index_add", given(MATRIX, 0, indices((4,), 3), (4, 4))),
    Op("masked_select", given(MATRIX, mask((4,)))),
    *[
        written(name, given(MATRIX, tensors((4,), domain="nonzero")))
        for name in ["add_", "sub_", "mul_", "div_", "copy_"]
    ],
    *[written(name, one(MATRIX)) for name in ["relu_", "tanh_", "sin_", "zero_"]],
    # Classification
    *[
        F(name, SCORES, reduction=reduction)
        for name in ["cross_entropy", "nll_loss"]
        for reduction in ["mean", "sum", "none"]
    ],
    F("cross_entropy", given(CUBE, indices((2, 4), 3)), label_smoothing=0.2, reduction="none", ignore_index=1),
    F("cross_entropy", given(MATRIX, tensors(MATRIX, domain="probability")), label_smoothing=0.1),
]
