"""The backward pass: its order, its modes, what it frees and what it refuses."""

import gc
import threading
import weakref

import numpy as np
import pytest
from helpers import assert_same, leaf, same_as_torch

import tinygrad_oni as oni
from tinygrad_oni import backend
from tinygrad_oni.autograd import grad


def test_derivatives_of_any_order():
    x = oni.tensor(0.7, dtype=oni.float64, requires_grad=True)
    y = (2 * x).sin()
    for order in range(1, 7):
        (y,) = grad(y, x, create_graph=True)
        assert y.item() == pytest.approx(2**order * np.sin(1.4 + order * np.pi / 2))


def test_a_deep_graph_needs_no_recursion():
    x = oni.ones(1, dtype=oni.float64, requires_grad=True)
    y = x
    for _ in range(100_000):
        y = y * 1.00001
    y.backward()
    del y
    assert x.grad.item() == pytest.approx(1.00001**100_000)


def test_a_shared_node_is_visited_once():
    x = oni.ones((), dtype=oni.float64, requires_grad=True)
    y = x
    for _ in range(200):
        y = y + y
    y.backward()
    assert x.grad.item() == 2.0**200


@same_as_torch
def test_gradients_accumulate_and_are_never_shared(lib):
    a, b, upstream = leaf(3, lib=lib), leaf(3, lib=lib, seed=1), leaf(3, lib=lib, seed=2).detach()
    for _ in range(2):
        (a + b).backward(upstream)
        a.grad.mul_(3)
    a.sum().backward()
    return a.grad, b.grad, upstream


@same_as_torch
def test_retain_grad_hooks_and_inputs(lib):
    x, w = leaf(3, lib=lib), leaf(3, lib=lib, seed=1)
    h = x * w
    h.retain_grad()
    h.register_hook(lambda g: g * 2)
    w.register_hook(lambda g: g * 100).remove()
    (h * h).sum().backward(retain_graph=True)
    first = x.grad.clone()
    h.sum().backward(inputs=[w])
    return first, x.grad, w.grad, h.is_leaf, x.is_leaf


@same_as_torch
def test_grad_of_several_outputs_and_of_an_intermediate(lib):
    x, unused = leaf(3, lib=lib), leaf(2, lib=lib)
    h = x.exp()
    found = lib.autograd.grad([h.sum(), (h * x).sum(), h], [x, h, unused], [None, None, h.detach()], allow_unused=True)
    return found, x.grad


def test_gradients_that_nobody_needs_are_not_computed():
    a, b = leaf(2), leaf(2)
    branch = b.exp()
    branch.register_hook(lambda _: pytest.fail("this branch does not lead to a"))
    assert_same(grad((a * branch).sum(), a)[0], branch)


def test_a_second_backward_needs_retain_graph():
    x = leaf(2)
    y = x.exp().sum()
    y.backward(retain_graph=True)
    y.backward()
    assert_same(x.grad, 2 * x.exp())
    with pytest.raises(RuntimeError, match="retain_graph=True"):
        y.backward()


def test_saved_values_and_graphs_are_freed_without_the_collector():
    gc.disable()
    try:
        h = leaf(3).exp()
        loss, saved = (h * h).sum(), weakref.ref(h._array)
        del h
        assert saved() is not None
        loss.backward()
        assert saved() is None
        node = weakref.ref(loss.grad_fn)
        del loss
        assert node() is None
    finally:
        gc.enable()


@pytest.mark.parametrize(
    "change",
    [
        lambda w: w.detach().add_(1),
        lambda w: w.data.zero_(),
        lambda w: w.detach()[0].mul_(2),
        lambda w: w.detach().__setitem__([0], 1.0),
        lambda w: setattr(w, "data", w.data + 1),
        lambda w: oni.optim.SGD([w], 0.1).step(),
    ],
)
def test_backward_refuses_a_saved_value_that_changed(change):
    w = leaf(2)
    w.grad = oni.ones_like(w)
    loss = w.sin().sum()
    change(w)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_only_values_that_are_needed_are_guarded():
    x = leaf(2)
    h = x + 1
    loss = (h * 3).sum()
    h.mul_(5)
    loss.backward()
    assert x.grad.tolist() == [3, 3]
    y = x.exp()
    y += 1
    with pytest.raises(RuntimeError, match="exp saved"):
        y.sum().backward()


def test_grad_mode_is_per_thread():
    x, seen = leaf(1), []
    with oni.no_grad():
        thread = threading.Thread(target=lambda: seen.append((x * 2).requires_grad))
        thread.start()
        thread.join()
        seen.append((x * 2).requires_grad)
    assert seen == [True, False]


def test_grad_mode_nests_decorates_and_survives_errors():
    @oni.no_grad()
    def modes():
        yield oni.is_grad_enabled()
        with oni.enable_grad():
            inner = oni.is_grad_enabled()
        yield inner

    assert [(inside, oni.is_grad_enabled()) for inside in modes()] == [(False, True), (True, True)]
    assert oni.no_grad(oni.is_grad_enabled)() is False
    with pytest.raises(KeyError), oni.set_grad_enabled(False):
        raise KeyError
    assert oni.is_grad_enabled()


def test_threads_may_share_a_parameter():
    w = oni.ones(200, 200, requires_grad=True)

    def work():
        for _ in range(50):
            (w * 2).sum().backward()

    threads = [threading.Thread(target=work) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (w.grad == 400).all()


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda x: (x * 2).backward(), "only for scalar outputs"),
        (lambda x: (x * 2).backward(oni.ones(3)), r"shape \(3,\) does not match"),
        (lambda x: x.detach().sum().backward(), "does not require grad"),
        (lambda x: grad(x.sum(), leaf(1)), "allow_unused"),
        (lambda x: x.add_(1), "leaf tensor"),
        (lambda x: x[0].zero_(), "leaf tensor"),
        (lambda x: x.numpy(), r"detach\(\)"),
        (lambda x: (x * 1).requires_grad_(False), "only a leaf"),
        (lambda x: x.long().requires_grad_(), "only float"),
        (lambda x: setattr(x, "grad", oni.ones(5)), "cannot take"),
        (lambda x: (x * 1).expand(3, 2).add_(1), "share one memory location"),
        (lambda x: oni.no_grad()(lambda y: y[0])(x * 1).add_(1), "made under no_grad"),
    ],
)
def test_misuse_is_named(mistake, message):
    with pytest.raises(RuntimeError, match=message):
        mistake(leaf(2))


def test_a_node_keeps_its_scalar_value_but_not_the_memory_around_it():
    x = oni.ones(1000, requires_grad=True)
    total, first = x.sum(), (x * 3)[0]
    node = total.grad_fn
    total.copy_(first)
    assert (node.value, total.grad_fn.value, first.grad_fn.value) == (1000, 3, 3)
    assert not np.shares_memory(first.detach().numpy(), backend.read(first.grad_fn.scalar))
