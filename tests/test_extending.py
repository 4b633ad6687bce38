"""Custom Functions, functional derivatives and grad modes."""

import pytest
from helpers import assert_same, leaf, same_as_torch

import tinygrad_oni as oni
from tinygrad_oni.autograd.function import once_differentiable


@same_as_torch
def test_a_function_with_several_outputs_differentiates_twice(lib):
    class Several(lib.autograd.Function):
        @staticmethod
        def forward(ctx, x, power, y):
            grown, rank = x.exp(), x.argsort().double()
            ctx.save_for_backward(grown, y)
            ctx.mark_non_differentiable(rank)
            ctx.power = power
            return grown, "text", y**power, rank, x * 0

        @staticmethod
        def backward(ctx, first, _text, second, _rank, unused):
            grown, y = ctx.saved_tensors
            assert ctx.needs_input_grad == (True, False, True)
            return first * grown + unused, None, second * ctx.power * y ** (ctx.power - 1)

    x, y = leaf(3, lib=lib), leaf(2, lib=lib)
    grown, text, cubed, rank, _ = Several.apply(x, 3, y)
    first = lib.autograd.grad(grown.sum() * cubed.sum(), [x, y], create_graph=True)
    return text, rank.requires_grad, first, lib.autograd.grad(first[0].sum() + first[1].sum(), [x, y])


@same_as_torch
def test_functions_that_return_or_overwrite_their_input(lib):
    class Reverse(lib.autograd.Function):
        forward = staticmethod(lambda ctx, x: x)
        backward = staticmethod(lambda ctx, grad: -grad)

    class Double(lib.autograd.Function):
        forward = staticmethod(lambda ctx, x: ctx.mark_dirty(x) or x.mul_(2))
        backward = staticmethod(lambda ctx, grad: 2 * grad)

    x = leaf(2, 3, lib=lib)
    base = x * 1
    Double.apply(base[0])
    (Reverse.apply(x) * base).sum().backward()
    return base, x.grad, x.is_leaf


def function_with(backward):
    forward = staticmethod(lambda ctx, x: ctx.save_for_backward(x) or x * x)
    return type("Custom", (oni.autograd.Function,), {"forward": forward, "backward": staticmethod(backward)}).apply


@pytest.mark.parametrize(
    ("backward", "message"),
    [
        (lambda ctx, g: (g, g), "2 gradients for 1 inputs"),
        (lambda ctx, g: g[:2], "broadcast"),
        (lambda ctx, g: 1.0, "not float"),
    ],
)
def test_a_bad_backward_is_named(backward, message):
    with pytest.raises((RuntimeError, TypeError), match=message):
        function_with(backward)(leaf(3)).sum().backward()


def test_once_differentiable_refuses_a_second_derivative():
    x = leaf(3)
    y = function_with(once_differentiable(lambda ctx, g: 2 * g * ctx.saved_tensors[0]))(x)
    (first,) = oni.autograd.grad(y.sum(), x, create_graph=True)
    assert_same(first, 2 * x)
    with pytest.raises(RuntimeError, match="once_differentiable"):
        first.sum().backward()


@same_as_torch
def test_functional_derivatives(lib):
    derive, inputs = lib.autograd.functional, (leaf(2, 3, lib=lib), leaf(3, lib=lib, seed=1))

    def pair(a, b):
        return (a @ b).tanh(), b.exp()

    def scalar(a, b):
        return pair(a, b)[0].prod()

    inner = derive.jacobian(lambda b: b**3, inputs[1], create_graph=True)
    return [
        [derive.jacobian(pair, inputs), derive.hessian(scalar, inputs), derive.hessian(lambda x: x.sum(), inputs[1])],
        [derive.vjp(pair, inputs, pair(*inputs)), derive.jvp(pair, inputs, inputs), derive.hvp(scalar, inputs, inputs)],
        lib.autograd.grad(inner.sum(), inputs[1]),
    ]


@same_as_torch
def test_the_other_forms_of_a_function(lib):
    class Power(lib.autograd.Function):
        boxed_grads_call = clear_saved_tensors_on_access = True

        @staticmethod
        def forward(x, power=3, shift=0.0):
            return x**power + shift

        @staticmethod
        def setup_context(ctx, inputs, output):
            ctx.save_for_backward(inputs[0])
            ctx.save_for_forward(inputs[0])
            ctx.power = inputs[1]

        @staticmethod
        def vjp(ctx, grads):
            return grads[0] * ctx.power * ctx.saved_tensors[0] ** (ctx.power - 1), None, None

    x = leaf(3, lib=lib)
    return lib.autograd.grad((Power.apply(x) * Power.apply(x, shift=2.0)).sum(), x)


def test_a_function_outside_the_graph_still_counts_as_a_write_and_gives_constants():
    class Clear(oni.autograd.Function):
        @staticmethod
        def forward(ctx, x, other):
            x.numpy()[:] = 0
            ctx.mark_dirty(x)
            return x, other

    x, w = oni.ones(3, dtype=oni.float64), leaf(3)
    loss = (x * w).sum()
    with oni.no_grad():
        assert not Clear.apply(x, w)[1].requires_grad
    with pytest.raises(RuntimeError, match="modified"):
        loss.backward()


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # PyTorch's own
@same_as_torch
def test_a_generator_keeps_its_grad_mode_through_throw_and_close(lib):
    @lib.no_grad()
    def steps():
        try:
            yield
        except KeyError:
            seen.append((yield lib.is_grad_enabled()))
            yield
        finally:
            seen.append(lib.is_grad_enabled())

    generator, seen = steps(), []
    next(generator)
    seen += [generator.throw(KeyError), lib.is_grad_enabled(), generator.send("sent"), generator.close()]
    return seen
