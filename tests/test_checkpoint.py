"""`checkpoint` saves memory, and gives the plain gradient or an error."""

import contextlib
import weakref

import numpy as np
import pytest
from helpers import assert_same, leaf, same_as_torch

import tinygrad_oni as oni
from tinygrad_oni import nn
from tinygrad_oni.utils.checkpoint import CheckpointError, checkpoint


@same_as_torch
def test_checkpoint_gives_the_same_derivatives(lib):
    checkpointing = __import__(f"{lib.__name__}.utils.checkpoint").utils.checkpoint
    layer, x = lib.nn.Linear(3, 3, dtype=lib.float64), leaf(4, 3, lib=lib)
    outside = layer.weight.exp()  # used within, and itself computed from something used within

    def block(x, scale):
        return lib.nn.functional.dropout(layer(x).tanh()) @ outside * scale, x

    y, same = checkpointing.checkpoint(block, x * 2, scale=3, use_reentrant=False)
    y = checkpointing.checkpoint_sequential([layer, lib.sin, layer, lib.tanh], 2, y + same, use_reentrant=False)
    first = lib.autograd.grad(y.square().sum(), [x, layer.weight], create_graph=True)
    (first[0].sum() + first[1].square().sum()).backward()
    return first, x.grad, layer.weight.grad, layer.bias.grad, lib.rand(1)


def test_side_results_nesting_and_any_layer():
    layers = (
        nn.Conv1d(2, 3, 1),
        nn.BatchNorm1d(3),
        nn.ReLU(True),
        nn.ONILinear(4, 4),
        nn.TransformerEncoderLayer(4, 2, 3),
    )
    body, recurrent = nn.Sequential(*layers), nn.LSTM(4, 2)

    def gradients(run):
        def block(x):
            hidden = run(body, x)
            extras.append(hidden.exp().mean())  # as a router keeps its balancing loss
            return {"nested": [recurrent(hidden)[0]]}

        oni.manual_seed(0)
        extras, x = [], leaf(3, 2, 4, dtype=np.float32)
        loss = run(block, x)["nested"][0].sum() + extras[0]
        first = oni.autograd.grad(loss, x, create_graph=True)[0]
        return first, oni.autograd.grad(loss + first.square().sum(), [x, *body.parameters(), *recurrent.parameters()])

    assert_same(gradients(checkpoint), gradients(lambda function, x: function(x)))


def test_it_holds_neither_activations_nor_after_backward_its_arguments():
    def block(x):
        hidden = x.exp()
        arrays.append(weakref.ref(hidden._array))
        return hidden.sin().sum()

    x = leaf(3) * 2
    arrays = [weakref.ref(x._array)]
    loss = checkpoint(block, x)
    del x
    assert [array() is None for array in arrays] == [False, True]
    loss.backward()
    assert [array() is None for array in arrays] == [True] * 3


@pytest.mark.parametrize("change", ["weight", "argument", "closure", "mode", "numpy"])
def test_a_function_that_would_run_otherwise_is_refused(change):
    weight, x, offset, rng = leaf(30), oni.ones(30), oni.zeros(30), np.random.default_rng(0)
    dropout = nn.Dropout()

    def block(x):
        return dropout(x + weight + offset + (rng.random() if change == "numpy" else 0)).sin().sum()

    loss = checkpoint(block, x)
    {"weight": weight.data, "argument": x, "closure": offset}.get(change, oni.ones(1)).add_(0.01)
    dropout.train(change != "mode")
    with pytest.raises(CheckpointError, match=r"modified|other values"):
        loss.backward()


def test_the_decorator_and_its_options():
    entered, x, factor = [], leaf(3), [1]

    @contextlib.contextmanager
    def noting(name):
        entered.append(name)
        yield

    @checkpoint(context_fn=lambda: (noting("first"), noting("again")), determinism_check="none", early_stop=False)
    def block(x, function):
        return function(x + factor[0])

    loss = block(x, function=oni.sin).sum()
    factor[0] = 2
    loss.backward()
    assert_same([x.grad, entered], [(x + 2).cos(), ["first", "again"]])
