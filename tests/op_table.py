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


def well_conditioned(lib, x):
    """With a rising diagonal that keeps the singular values apart."""
    return x + lib.eye(*x.shape[-2:], dtype=x.dtype) * (5 * lib.arange(1, x.shape[-1] + 1))


def decomposing(name, unique_part=lambda result: result, shape=(3, 3), symmetric=False):
    def call(lib, x):
        return unique_part(getattr(lib.linalg, name)(well_conditioned(lib, (x + x.mT) / 2 if symmetric else x)))

    return Op(f"linalg.{name} {shape}", one((2, *shape), domain="unit"), call)


def assigned(x, index, value):
    y = x * 1
    y[index] = value
    return y


UNARY = {
    "any": "abs atan ceil cos cosh exp expm1 floor neg relu round sigmoid sign sin sinh square tanh trunc "
    "clone nan_to_num erf",
    "positive": "log log10 log1p log2 rsqrt sqrt",
    "nonzero": "reciprocal",
    "unit": "acos asin tan",
}
MATRIX, CUBE, IMAGES = (3, 4), (2, 3, 4), (2, 2, 4, 5)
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
    Op(
        "sort, vectorised",
        given((40, 30), st.integers(0, 1), st.booleans()),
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
    # Rearranging
    Op("flip", given(CUBE, [0, -1])),
    Op("roll", given(CUBE, [1, -5], [0, 2])),
    Op("tile", given(MATRIX, [2, 1, 2])),
    Op("repeat_interleave", given(MATRIX, indices((3,), 3), 0)),
    Op("meshgrid", given((2,), (3,)), lambda lib, a, b: lib.meshgrid(a, b, indexing="xy")),
    *[Op(name, given(MATRIX, st.integers(-3, 3))) for name in ["diag", "diagonal", "diag_embed", "tril", "triu"]],
    # Scans, norms and linear algebra
    *[Op(name, along_dim(min_dims=0)) for name in ["cumsum", "cumprod", "prod"]],
    Op("norm", given(CUBE, st.sampled_from([1, 2, 3, float("inf")]), st.sampled_from([0, [1, 2]]))),
    Op("einsum", given(CUBE, (4, 4), (3,)), lambda lib, *x: lib.einsum("...ij,jj,i->...j", *x)),
    Op("tensordot", given(CUBE, (4, 3), [[1, 2], [1, 0]])),
    *[decomposing(name) for name in ["inv", "det", "qr", "svdvals"]],
    decomposing("slogdet", lambda result: result[1]),
    decomposing("qr", shape=(3, 5)),
    decomposing("svd", lambda result: (result.U[..., :3].square(), result.S, result.Vh.square()), shape=(4, 3)),
    decomposing("eigh", lambda result: (result[0], result[1].square()), symmetric=True),
    decomposing("cholesky", symmetric=True),
    Op(
        "solve",
        given(tensors((2, 3, 3), domain="unit"), (3, 2)),
        lambda lib, a, b: lib.linalg.solve(well_conditioned(lib, a), b),
    ),
    Op(
        "matrix_power",
        given(tensors((3, 3), domain="unit"), st.integers(-2, 5)),
        lambda lib, a, n: lib.linalg.matrix_power(well_conditioned(lib, a), n),
    ),
    # Layers
    *[F(name, one()) for name in ["relu6", "leaky_relu", "elu", "gelu", "silu", "softplus", "logsigmoid", "hardtanh"]],
    *[F(name, one((9, 11))) for name in ["leaky_relu", "gelu", "silu", "softplus", "sigmoid", "tanh", "relu"]],
    F("gelu", one((9, 11)), approximate="tanh"),
    F("softplus", one(), beta=3, threshold=6),
    F("prelu", given(CUBE, (3,))),
    F("embedding", given(indices((2, 3), 3), MATRIX)),
    Op("rows, compiled", given((7, 37), indices((3, 4), 7, -7)), lambda lib, x, i: x[i]),
    F("normalize", one(MATRIX, domain="nonzero")),
    F("cosine_similarity", given(tensors(MATRIX, domain="nonzero"), tensors((4,), domain="nonzero"))),
    F("scaled_dot_product_attention", given(CUBE, (2, 5, 4), (2, 5, 2), mask((3, 5)))),
    F("scaled_dot_product_attention", given(CUBE, CUBE, CUBE), is_causal=True, scale=0.3),
    F("dropout", one(CUBE, layouts=["contiguous"]), p=0.3),
    F("dropout2d", one(IMAGES), p=0.4),
    F("conv1d", given(CUBE, (2, 3, 2), (2,)), padding=1, dilation=2),
    F("conv_transpose1d", given(CUBE, (3, 2, 3), (2,)), stride=2, output_padding=1),
    F("max_pool1d", one(CUBE), kernel_size=2, stride=1, return_indices=True),
    F("max_pool2d", one(IMAGES), kernel_size=3, stride=2, padding=1, ceil_mode=True),
    F("avg_pool2d", one(IMAGES), kernel_size=3, stride=2, padding=1, ceil_mode=True, count_include_pad=False),
    *[F("adaptive_avg_pool2d", one(IMAGES), output_size=size) for size in [1, (2, 5), (3, 2)]],
    *[F("pad", one(IMAGES), pad=(2, 1, -1, 3), mode=mode) for mode in ["constant", "reflect", "replicate", "circular"]],
    F("unfold", one(IMAGES), kernel_size=2, padding=1, stride=(1, 2)),
    F("pixel_shuffle", one((8, 2, 1)), upscale_factor=2),
    F("interpolate", one(IMAGES), scale_factor=1.7),
    *[F("interpolate", one(IMAGES), size=(7, 3), mode="bilinear", align_corners=flag) for flag in (False, True)],
    F("batch_norm", given(IMAGES, None, None, (2,), (2,)), training=True, eps=0.1),
    Op(
        "batch_norm, evaluating",
        given(MATRIX, (4,), (4,)),
        lambda lib, x, w, b: lib.nn.functional.batch_norm(x, x.new_ones(4), x.new_full((4,), 2), w, b),
    ),
    F("instance_norm", given(CUBE, None, None, (3,), (3,)), eps=0.1),
    F("group_norm", given((2, 4, 3), 2, (4,), (4,)), eps=0.1),
    F("layer_norm", given(CUBE, [3, 4], MATRIX, MATRIX), eps=0.1),
    F("rms_norm", given(CUBE, [4], (4,)), eps=0.1),
    F("layer_norm", given((5, 19), [19], (19,), (19,)), eps=0.1),
    F("rms_norm", given((2, 3, 17), [17]), eps=0.1),
    *[F(name, one((5, 4, 6)), dim=dim) for name in ["softmax", "log_softmax"] for dim in (0, 2)],
    # Losses
    *[
        F(name, given((9, 8), indices((9,), 8)), **options)
        for name in ["cross_entropy", "nll_loss"]
        for options in [{}, {"ignore_index": 7, "reduction": "sum"}]
    ],
    *[F(name, given(MATRIX, MATRIX)) for name in ["mse_loss", "l1_loss", "huber_loss", "smooth_l1_loss"]],
    F("kl_div", given(MATRIX, tensors(MATRIX, domain="probability")), reduction="batchmean"),
    F("binary_cross_entropy", given(*[tensors(MATRIX, domain="probability")] * 2)),
    F("binary_cross_entropy_with_logits", given(MATRIX, tensors(MATRIX, domain="probability"))),
    *[
        F(name, SCORES, reduction=reduction)
        for name in ["cross_entropy", "nll_loss"]
        for reduction in ["mean", "sum", "none"]
    ],
    F("cross_entropy", given(CUBE, indices((2, 4), 3)), label_smoothing=0.2, reduction="none", ignore_index=1),
    F("cross_entropy", given(MATRIX, tensors(MATRIX, domain="probability")), label_smoothing=0.1),
]
