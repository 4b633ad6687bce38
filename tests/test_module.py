"""Module, its containers and the initialisers."""

import copy
import pickle

import pytest
from helpers import assert_same, same_as_torch

import tinygrad_oni as oni
from tinygrad_oni import nn


def network(lib):
    class Network(lib.nn.Module):
        def __init__(self):
            super().__init__()
            self.body = lib.nn.Sequential(lib.nn.Linear(3, 4), lib.nn.ReLU(), lib.nn.Linear(4, 4, bias=False))
            self.offset = lib.nn.Parameter(lib.zeros(4))
            self.heads = lib.nn.ModuleDict({"a": lib.nn.Linear(4, 2), "again": self.body[2]})
            self.extra = lib.nn.ParameterList([lib.nn.Parameter(lib.ones(1))])
            self.stack = lib.nn.ModuleList([lib.nn.Identity()]).append(lib.nn.Linear(1, 1))
            self.register_buffer("count", lib.tensor(3))
            self.register_buffer("scratch", lib.ones(2), persistent=False)

        def forward(self, x):
            return self.heads["a"](self.heads["again"](self.body(x)) + self.offset)

    return Network()


@same_as_torch
def test_names_order_and_initial_values(lib):
    model = network(lib)
    names = [
        [name for name, _ in named] for named in (model.named_modules(), model.named_buffers(), model.named_children())
    ]
    return names, dict(model.named_parameters()), dict(model.state_dict()), dict(model.body[1:].state_dict())


@same_as_torch
def test_a_training_loop(lib):
    model = network(lib)
    optimizer = lib.optim.Adam(model.parameters(), 0.01)
    model.double()
    for _ in range(3):
        model.zero_grad()
        lib.nn.CrossEntropyLoss()(model(lib.randn(5, 3).double()), lib.randint(2, (5,))).backward()
        optimizer.step()
    return [p.float() for p in model.parameters()], model.count, model.scratch


@same_as_torch
def test_hooks(lib):
    model, seen = network(lib), []
    model.body.register_forward_pre_hook(lambda _, args: args[0] * 2)
    model.body[0].register_forward_hook(lambda _, args, output: output + 1)
    model.body[2].register_full_backward_hook(lambda _, gin, gout: seen.append([gin, gout]) or (gin[0] * 3,))
    model.register_forward_hook(lambda *_: 0).remove()
    x = lib.randn(2, 3, requires_grad=True)
    model(x).sum().backward()
    return seen, x.grad


@pytest.mark.parametrize(
    "call",
    [
        "uniform_(w, -2, 1)",
        "normal_(w, 1, 2)",
        "trunc_normal_(w, 0, 1, -1, 1)",
        "trunc_normal_(w, 0, 1, 1, 2)",
        "xavier_uniform_(w, 2)",
        "xavier_normal_(w)",
        "kaiming_uniform_(w, 0.2)",
        "kaiming_normal_(w, mode='fan_out', nonlinearity='relu')",
        "orthogonal_(w, 2)",
        "orthogonal_(w[:, 0, :2])",
        "eye_(w[0])",
        "constant_(w, calculate_gain('tanh'))",
    ],
)
def test_initialisers_match_pytorch(call, torch):
    torch.manual_seed(0)
    assert_same(*[eval(call, vars(lib.nn.init) | {"w": lib.nn.Parameter(lib.zeros(5, 4, 3))}) for lib in (oni, torch)])


def test_a_state_dict_that_does_not_fit_changes_nothing():
    model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 3))
    before = copy.deepcopy(model.state_dict())
    other = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 4, bias=False)).state_dict() | {"stray": oni.ones(1)}
    with pytest.raises(
        RuntimeError, match=r"(?s)missing keys: 1.bias.*unexpected keys: stray.*size mismatch for 1.weight"
    ):
        model.load_state_dict(other)
    assert_same(model.state_dict(), before)
    assert model.load_state_dict({"stray": oni.ones(1)}, strict=False).unexpected_keys == ["stray"]


def test_a_parameter_cannot_be_replaced_by_a_plain_tensor():
    layer = nn.Linear(2, 2)
    with pytest.raises(TypeError, match="holds a Parameter"):
        layer.weight = layer.weight * 2


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copies_keep_ties_and_are_independent(duplicate):
    model, x = nn.Sequential(nn.Linear(2, 2), nn.Softmax(dim=1), nn.Linear(2, 2)).eval(), oni.randn(3, 2)
    model[2].weight = model[0].weight
    twin, expected = duplicate(model), model(x)
    nn.init.zeros_(model[0].weight)
    assert (twin[2].weight is twin[0].weight, twin[1].training) == (True, False)
    assert_same(twin(x), expected)


def test_editing_a_list_keeps_its_order():
    a, b, c = nn.ReLU(), nn.Tanh(), nn.Sigmoid()
    model = nn.Sequential(a, b)
    model.insert(1, c)
    del model[0]
    assert list(model.append(a).named_children()) == [("0", c), ("1", b), ("2", a)]


def test_repr():
    assert repr(nn.Sequential(nn.Linear(2, 3, bias=False), nn.Sequential(nn.Flatten()))).splitlines() == [
        "Sequential(",
        "  (0): Linear(in_features=2, out_features=3, bias=False)",
        "  (1): Sequential(",
        "    (0): Flatten(start_dim=1, end_dim=-1)",
        "  )",
        ")",
    ]
