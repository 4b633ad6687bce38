"""Every record of the op table, against finite differences and against PyTorch."""

import functools
import os

import numpy as np
import pytest
from helpers import assert_both_forms_agree, assert_same, plain, random
from hypothesis import given, settings, strategies as st
from op_table import OPS

import tinygrad_oni as oni
from tinygrad_oni import testing

SEED = int(os.environ.get("GRADIENT_SEED", "0"))


def each(ops):
    return pytest.mark.parametrize("op", ops, ids=lambda op: op.name)


@each([op for op in OPS if op.differentiable])
def test_first_and_second_derivatives(op):
    testing.check_gradients(functools.partial(op, oni), op.inputs, max_examples=15, seed=SEED)


def converted(value, lib, dtype):
    if not isinstance(value, oni.Tensor):
        return value
    if lib is oni and value.dtype is dtype:
        return value  # with its strides
    array = plain(value)
    return lib.tensor(array.astype(dtype) if array.dtype.kind == "f" else array, requires_grad=value.requires_grad)


def outputs_and_gradients(op, lib, arguments, dtype):
    lib.manual_seed(0)
    arguments = [converted(x, lib, dtype) for x in arguments]
    result = op(lib, *arguments)
    outputs = list(result) if isinstance(result, tuple | list) else [result]
    live = [y for y in outputs if y.requires_grad]
    inputs = [x for x in arguments if getattr(x, "requires_grad", False)]
    if not (op.differentiable and live) or op.kinked:
        return outputs
    upstream = [lib.tensor(random(*y.shape, seed=place, dtype=dtype)) for place, y in enumerate(live)]
    return outputs, lib.autograd.grad(live, inputs, upstream, materialize_grads=True)


@each(OPS)
@given(data=st.data())
def test_agrees_with_pytorch(op, data, torch):
    arguments, dtype = data.draw(op.inputs), data.draw(st.sampled_from([oni.float64, oni.float32]))
    assert_same(outputs_and_gradients(op, oni, arguments, dtype), outputs_and_gradients(op, torch, arguments, dtype))


@each([op for op in OPS if op.differentiable])
@settings(max_examples=settings().max_examples // 3)
@given(data=st.data())
def test_the_recorded_gradient_is_the_fast_one(op, data):
    dtype = data.draw(st.sampled_from([oni.float64, oni.float32]))
    arguments = [converted(x, oni, dtype) for x in data.draw(op.inputs)]
    assert_both_forms_agree(op(oni, *arguments), [x for x in arguments if getattr(x, "requires_grad", False)])


DTYPES = ["bool", "uint8", "int32", "int64", "float32", "float64"]


@pytest.mark.parametrize("name", ["add", "mul", "div", "maximum", "pow", "eq"])
def test_promotion_matches_pytorch(name, torch):
    def operands(lib):
        return [lib.tensor(np.ones(shape, dtype)) for dtype in DTYPES for shape in [(), (2,)]]

    def dtypes(lib):
        left, right = operands(lib), operands(lib) + ([] if name == "maximum" else [True, 2, 2.5])
        pairs = [(a, b) for a in left for b in right if not (name == "pow" and a.dtype == lib.bool)]
        return [plain(getattr(lib, name)(a, b)) for a, b in pairs]

    assert_same(dtypes(oni), dtypes(torch))
