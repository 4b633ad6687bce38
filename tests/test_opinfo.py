"""PyTorch's own float64 samples for each operator: values, shapes, dtypes and gradients."""

from collections import Counter
from operator import attrgetter

import pytest
from helpers import assert_same, plain, random

import tinygrad_oni as oni

TENSOR_OPS = """
T mT __getitem__ __radd__ __rsub__ __rmul__ __rpow__ __rmatmul__
abs acos asin atan atan2 ceil cos cosh erf exp expm1 floor log log10 log1p log2 neg reciprocal round rsqrt sigmoid sign
sin sinh sqrt square tan tanh nan_to_num add sub mul div pow remainder maximum minimum logaddexp lerp addcmul addcdiv
clamp where masked_fill eq ne lt le gt ge logical_and logical_or logical_not isfinite isinf isnan isclose allclose
sum mean prod var std amax amin max min argmax argmin any all logsumexp cumsum cumprod norm softmax log_softmax sort
argsort topk matmul mm bmm mv dot outer addmm baddbmm einsum tensordot trace diag diagonal tril triu view view_as
reshape flatten unflatten squeeze unsqueeze permute transpose t movedim expand expand_as broadcast_to repeat
repeat_interleave tile flip roll narrow select cat stack split chunk unbind clone contiguous gather scatter scatter_add
index_select index_add masked_select nonzero meshgrid
"""
LINALG = "norm vector_norm matrix_norm matrix_power inv solve det slogdet cholesky qr eigh eigvalsh svd svdvals"
FUNCTIONAL = """
relu relu6 leaky_relu prelu elu gelu silu softplus logsigmoid hardtanh linear embedding one_hot normalize
cosine_similarity scaled_dot_product_attention conv1d conv2d conv_transpose1d conv_transpose2d max_pool1d max_pool2d
avg_pool1d avg_pool2d adaptive_avg_pool1d adaptive_avg_pool2d pad unfold pixel_shuffle batch_norm layer_norm group_norm
instance_norm rms_norm cross_entropy nll_loss mse_loss l1_loss smooth_l1_loss huber_loss kl_div binary_cross_entropy
binary_cross_entropy_with_logits
"""
NAMES = [
    *TENSOR_OPS.split(),
    *[f"linalg.{x}" for x in LINALG.split()],
    *[f"nn.functional.{x}" for x in FUNCTIONAL.split()],
]
REFUSALS = TypeError, ValueError, RuntimeError, IndexError


def translated(value, lib, torch):
    """A fresh copy of a sample's argument for either library."""
    if isinstance(value, torch.Tensor):
        return lib.tensor(value.detach().to_dense().numpy(), requires_grad=value.requires_grad)
    if isinstance(value, torch.dtype):
        return getattr(lib, str(value).removeprefix("torch."), value)
    if isinstance(value, dict):
        return {key: translated(item, lib, torch) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(translated(item, lib, torch) for item in value)
    return value


def tensors_in(value):
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else None
    return [x for item in items for x in tensors_in(item)] if items is not None else [value] * hasattr(value, "detach")


def call(name, lib, first, arguments, options):
    if name in ("T", "mT"):
        return getattr(first, name)
    if name in ("where", "einsum", "nn.functional.embedding"):  # their samples put the differentiable argument first
        first, arguments = arguments[0], (first, *arguments[1:])
    if "." in name or hasattr(lib, name):
        return attrgetter(name)(lib)(first, *arguments, **options)
    return getattr(first, name)(*arguments, **options)


def unique_part(name, result):
    """Eigenvectors and singular vectors have no fixed sign, and those beyond the rank no fixed direction."""
    if name == "linalg.svd":
        rank = result.S.shape[-1]
        return result.U[..., :rank].abs(), result.S, result.Vh[..., :rank, :].abs()
    return (result[0], result[1].abs()) if name == "linalg.eigh" else result


def outcome(name, sample, lib, torch):
    lib.manual_seed(0)
    first, arguments, options = given = translated((sample.input, sample.args, sample.kwargs), lib, torch)
    result = unique_part(name, call(name, lib, first, arguments, options))
    inputs, outputs = ([x for x in tensors_in(group) if x.requires_grad] for group in (given, result))
    upstream = [lib.tensor(random(*y.shape, seed=place)).to(y.dtype) for place, y in enumerate(reversed(outputs))][::-1]
    try:
        gradients = lib.autograd.grad(outputs, inputs, upstream, materialize_grads=True) if outputs else ()
    except RuntimeError:
        gradients = "not differentiable"
    return plain([result, gradients, tensors_in(given)])


@pytest.mark.filterwarnings("ignore::UserWarning")  # PyTorch's, about its own samples
def test_pytorchs_samples(torch):
    pytest.importorskip("expecttest")
    from torch.testing._internal.common_methods_invocations import op_db

    records = [
        op for op in op_db if op.name in NAMES and {torch.float64, torch.int64} & set(op.supported_dtypes("cpu"))
    ]
    assert {op.name for op in records} == set(NAMES)
    total, refused, wrong = 0, Counter(), Counter()
    for op in records:
        dtype = torch.float64 if torch.float64 in op.supported_dtypes("cpu") else torch.int64
        for sample in op.sample_inputs("cpu", dtype, requires_grad=op.supports_autograd and dtype.is_floating_point):
            total += 1
            expected = outcome(op.name, sample, torch, torch)
            try:
                actual = outcome(op.name, sample, oni, torch)
            except REFUSALS as error:
                refused[f"{op.name}: {error}"] += 1
                continue
            try:
                assert_same(actual, expected, 1e-6)
            except AssertionError as error:
                wrong[f"{op.name} {sample.summary()[:300]}: {' '.join(str(error).split())[:300]}"] += 1
    print(f"{total} samples, {refused.total()} refused, {wrong.total()} wrong", *refused.items(), *wrong, sep="\n")
    assert not wrong
    assert total > 3000
    assert refused.total() <= total // 100


def test_each_operator_has_the_forms_that_pytorch_gives_it(torch):
    def forms(lib):
        places = [(lib, ""), (lib.Tensor, ""), (lib.Tensor, "_")]
        return {
            (name + ending, place is lib)
            for name in TENSOR_OPS.split()
            for place, ending in places
            if hasattr(place, name + ending)
        }

    assert forms(torch) - forms(oni) == set()
