"""The gradient tester must find planted faults, and must not cry wolf."""

import numpy as np
import pytest
from helpers import leaf
from hypothesis import given

import tinygrad_oni as oni
from tinygrad_oni import nn, testing
from tinygrad_oni.nn import functional as F
from tinygrad_oni.testing import GradcheckError, check_gradients


def planted(forward, backward):
    """A Function whose backward is `backward(grad, *inputs)`."""

    class Planted(oni.autograd.Function):
        @staticmethod
        def setup_context(ctx, inputs, output):
            ctx.save_for_backward(*inputs)

        @staticmethod
        def backward(ctx, grad):
            return backward(grad, *ctx.saved_tensors)

    Planted.forward = staticmethod(forward)
    return Planted


FIRST_ORDER = {
    "a sign": (lambda x: x.cos(), lambda g, x: g * x.sin()),
    "a factor": (lambda x: x**3, lambda g, x: 2 * g * x**2),
    "a tenth of a percent": (lambda x: x.exp(), lambda g, x: 1.001 * g * x.exp()),
    "a forgotten upstream gradient": (lambda x: x.sum(), lambda g, x: oni.ones_like(x)),
    "the upstream gradient's size": (lambda x: 2 * x, lambda g, x: 2 * g.abs()),
    "a transpose": (lambda x: x @ x, lambda g, x: g @ x + x @ g),
    "a missing transpose": (lambda a, b: a.mm(b), lambda g, a, b: (g @ b, a.T @ g)),
    "swapped gradients": (lambda a, b: a * b, lambda g, a, b: (g * a, g * b)),
    "a missing gradient": (lambda a, b: a - b, lambda g, a, b: (g, None)),
    "a missed broadcast": (lambda a, b: a + b, lambda g, a, b: (g, g.flatten()[: b.numel()].view(b.shape))),
    "a mean for a sum": (lambda a, b: a + b, lambda g, a, b: (g, g.sum_to_size(b.shape) * b.numel() / g.numel())),
    "only at negative inputs": (lambda x: F.leaky_relu(x, 0.1), lambda g, x: g * (x > 0)),
    "only at large inputs": (lambda x: x * x, lambda g, x: 2 * g * x.clamp(-10, 10)),
    "only in a narrow band": (lambda x: x * x, lambda g, x: 2 * g * x.masked_fill((x > 1) & (x < 1.4), 1)),
    "only outside a clamp": (lambda x: x.clamp(-1, 1), lambda g, x: g),
    "only in the last element": (
        lambda x: x * 3,
        lambda g, x: (3 * g).flatten().index_add(0, oni.tensor([x.numel() - 1]), g.new_ones(1)).view(x.shape),
    ),
    "only with three dimensions": (lambda x: x.flip(-1), lambda g, x: g.flip(min(1, x.ndim - 1)) if x.ndim else g),
    "only on strided inputs": (lambda x: x * x, lambda g, x: 2 * g * (x if x.is_contiguous() else x.flip(0))),
    "a softmax without its cross terms": (
        lambda x: x.softmax(-1),
        lambda g, x: g * x.softmax(-1) * (1 - x.softmax(-1)),
    ),
    "a cumsum in the wrong direction": (lambda x: x.cumsum(0), lambda g, x: g.cumsum(0)),
    "a repeated index": (lambda x: x[[0, 0]], lambda g, x: oni.cat([g[:1], oni.zeros_like(x[1:])])),
    "a NaN at a smooth point": (lambda x: x * x, lambda g, x: 2 * g * x * x / x),
    "a NaN from the other branch": (lambda x: x.relu() ** 1.5, lambda g, x: 1.5 * g * x.sqrt() * (x > 0)),
}
SECOND_ORDER = {
    "a detached input": (lambda x: x.sin(), lambda g, x: g * x.detach().cos()),
    "a detached upstream gradient": (lambda x: 2 * x, lambda g, x: 2 * g.detach()),
    "a detour through NumPy": (lambda x: x.tanh(), lambda g, x: g * np.asarray(1 - np.tanh(x.detach().numpy()) ** 2)),
    "another gradient under create_graph": (lambda x: x.exp(), lambda g, x: g * x.exp() * (1 + oni.is_grad_enabled())),
    "half of a product detached": (lambda x: x**3, lambda g, x: 3 * g * x * x.detach()),
}


@pytest.mark.parametrize("fault", FIRST_ORDER)
def test_a_wrong_first_derivative_is_found(fault):
    with pytest.raises(GradcheckError, match="The first derivative of Planted is wrong"):
        check_gradients(planted(*FIRST_ORDER[fault]), order=1)


@pytest.mark.parametrize("fault", SECOND_ORDER)
def test_a_wrong_second_derivative_is_found(fault):
    function = planted(*SECOND_ORDER[fault])
    check_gradients(function, order=1)
    with pytest.raises(GradcheckError, match="The second derivative"):
        check_gradients(function)
    assert testing.gradcheck(function.apply, leaf(3))
    assert not testing.gradgradcheck(function.apply, leaf(3), raise_exception=False)


def test_the_report_is_shrunk_and_its_code_reproduces_the_fault():
    function = planted(*FIRST_ORDER["only at negative inputs"])
    with pytest.raises(GradcheckError) as failure:
        check_gradients(function)
    finding, code = str(failure.value).split("To reproduce:")
    assert all(
        text in finding for text in ["input 0, element [], whose value is -", "expected:  0.1 ", "actual:    0 "]
    )
    with pytest.raises(GradcheckError, match=r"expected:  0\.1 "):
        exec(code, {"Planted": function})


def test_a_modules_parameter_is_named_and_the_module_is_left_alone():
    class Faulty(nn.Linear):
        def forward(self, x):
            return super().forward(x) + (self.bias * self.bias.detach()).sum()

    module, state = Faulty(5, 2), oni.get_rng_state()
    with pytest.raises(GradcheckError, match="parameter bias"):
        check_gradients(module)
    assert (module.bias.dtype, module.bias.grad, oni.equal(state, oni.get_rng_state())) == (oni.float32, None, True)


@pytest.mark.parametrize(
    "subject",
    [
        lambda x: x.relu() - (-x).relu(),
        lambda x: x.abs().amax() + x.round() * x,
        lambda x: x.flatten().sort().values.cumprod(0),
        lambda x: (x + 1e7).sin() * 1e3,
        lambda x: (3 * x).exp(),
        lambda x: x.float().tanh(),
        lambda a, b: oni.maximum(a, b).log(),
        nn.Sequential(nn.Conv2d(3, 2, 3), nn.BatchNorm2d(2), nn.ReLU(), nn.Dropout(), nn.MaxPool2d(2)),
        nn.utils.spectral_norm(nn.Linear(3, 2)).eval(),
        nn.GRU(3, 2),
    ],
)
def test_kinks_rounding_and_randomness_raise_no_alarm(subject):
    check_gradients(subject, max_examples=10 if isinstance(subject, nn.Module) else 25)


def test_a_check_that_could_not_fail_is_refused():
    with pytest.raises(ValueError, match="nothing was checked"):
        check_gradients(lambda x: x.argmax(), (3,))
    with pytest.raises(ValueError, match="found no inputs that work"):
        check_gradients(lambda x: x.view(97))


def test_gradcheck_moves_a_computed_input_itself_and_leaves_its_graph_sound():
    x = leaf(3)
    computed, wrong = x.exp(), planted(*FIRST_ORDER["a sign"]).apply
    assert testing.gradcheck(lambda _: computed.cos(), computed)
    assert not testing.gradcheck(lambda _: wrong(computed), computed, raise_exception=False)
    computed.sum().backward()
    assert oni.equal(x.grad, computed)


def test_gradcheck_names_the_entry():
    with pytest.raises(GradcheckError, match=r"output 0\[0\] with respect to input 1\[0\] is 0 by backward, but -1 by"):
        testing.gradcheck(planted(*FIRST_ORDER["a missing gradient"]).apply, (leaf(2), leaf(2)))


@given(
    testing.tensors(domain=(2, 3), dtype=oni.float32), testing.tensor_tuples(testing.matmul_shapes(), domain="nonzero")
)
def test_strategies_keep_their_promises(x, pair):
    assert x.dtype is oni.float32
    assert ((x >= 2) & (x <= 3)).all()
    assert (pair[0].abs() @ pair[1].abs() > 0).all()


def test_assert_close():
    testing.assert_close({"a": oni.ones(2)}, {"a": oni.ones(2) + 1e-6})
    for other in oni.ones(2) + 1e-3, oni.ones(1), oni.ones(2).double():
        with pytest.raises(AssertionError):
            testing.assert_close(oni.ones(2), other)
