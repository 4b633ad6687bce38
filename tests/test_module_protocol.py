"""The ways in which users extend Module, against PyTorch."""

import collections
import copy
import io
import pickle

import pytest
from helpers import assert_same, leaf, same_as_torch

import tinygrad_oni as oni
from tinygrad_oni import nn


@same_as_torch
def test_writes_to_the_registries_are_what_runs(lib):
    model, x = lib.nn.Sequential(lib.nn.Linear(2, 2, bias=False), lib.nn.BatchNorm1d(2)).eval(), lib.ones(1, 2)
    fast = model[0].weight * 3  # as in meta-learning: a computed tensor in a parameter's place
    model[0]._parameters.update(weight=fast, bias=lib.nn.Parameter(lib.ones(2)))
    model[1]._buffers["running_mean"] = lib.full((2,), 5.0)
    model[1]._non_persistent_buffers_set.add("running_var")
    model._modules = collections.OrderedDict([("first", lib.nn.Tanh()), *model._modules.items()])
    handle = model.register_forward_hook(lambda *_: 0)
    del model._forward_hooks[handle.id]
    return model(x), list(model.state_dict()), model[1].weight is fast


@same_as_torch
def test_attributes_move_between_registries(lib):
    module = lib.nn.Module()
    module.a, module.b, module.c = lib.ones(1), lib.nn.Buffer(lib.ones(1), persistent=False), lib.nn.Identity()
    module.a, module.b, module.c = lib.nn.Parameter(lib.ones(1)), lib.zeros(2), None
    module.register_buffer("d", None)
    module.d = lib.ones(3)
    module.set_submodule("e", lib.nn.Linear(1, 1))
    del module.e.bias
    registries = [list(x) for x in (module._parameters, module._buffers, module._modules)]
    return registries, dict(module.state_dict()), module.get_buffer("b"), "d" in dir(module), hasattr(module.e, "bias")


@same_as_torch
def test_traversal_goes_through_overrides(lib):
    class Sealed(lib.nn.Sequential):
        def named_modules(self, memo=None, prefix="", remove_duplicate=True):
            yield prefix, self

    class Delegating(lib.nn.Module):
        def __getattr__(self, name):
            try:
                return super().__getattr__(name)
            except AttributeError:
                return getattr(self.inner, name)

    class Reversed(lib.nn.Sequential):
        def __iter__(self):
            return reversed(self._modules.values())

    outer = Delegating()
    outer.inner, outer.sealed = lib.nn.Linear(3, 1), Sealed(lib.nn.Linear(1, 1))
    chain = Reversed(lib.nn.ReLU(), lib.nn.Hardtanh(-3, -2), lib.nn.Identity())
    return list(dict(outer.named_parameters())), outer.in_features, chain(lib.ones(1)), type(chain[1:]).__name__


@same_as_torch
def test_layers_call_the_steps_that_subclasses_override(lib):
    class Centred(lib.nn.Conv1d):
        def _conv_forward(self, input, weight, bias):
            return super()._conv_forward(input, weight - weight.mean(), bias)

    class AnyRank(lib.nn.BatchNorm2d):
        def _check_input_dim(self, input):
            pass

        def reset_parameters(self):
            lib.nn.init.constant_(self.weight, 3)
            lib.nn.init.constant_(self.bias, 1)

    class Gated(lib.nn.TransformerEncoderLayer):
        def _ff_block(self, x):
            return super()._ff_block(x) * x.sigmoid()

        def _sa_block(self, x, *masks, **options):
            return 2 * super()._sa_block(x, *masks, **options)

        def _call_impl(self, x):
            return super()._call_impl(x + 1)

    return lib.nn.Sequential(Centred(2, 3, 2), AnyRank(3), Gated(4, 2, 5, 0.0))(lib.randn(3, 2, 5))


@same_as_torch
def test_hooks_with_options(lib):
    class Scaled(lib.nn.Module):
        def forward(self, x, by=1):
            return x * by

    module, x, seen = Scaled(), leaf(3, lib=lib), []
    module.register_forward_pre_hook(lambda _, args, kwargs: (args, {"by": kwargs["by"] + 1}), with_kwargs=True)
    module.register_forward_pre_hook(lambda _, args: args[0] + 1, prepend=True)
    module.register_forward_hook(lambda _, args, kwargs, out: out + kwargs["by"], with_kwargs=True)
    module.register_forward_hook(lambda _, args, out: seen.append(out is None), prepend=True, always_call=True)
    module.register_full_backward_pre_hook(lambda _, grads: (grads[0] * 10,))
    module.register_full_backward_hook(lambda _, inputs, outputs: seen.append([inputs, outputs]))
    (y := module(x, by=2)).sum().backward()
    with pytest.raises(RuntimeError):
        module(x, by=lib.ones(2))
    return y, x.grad, seen


def renamed_once(lib):
    class Renamed(lib.nn.Module):
        _version = 2

        def __init__(self):
            super().__init__()
            self.gain = lib.nn.Parameter(lib.ones(2))

        def _save_to_state_dict(self, destination, prefix, keep_vars):
            super()._save_to_state_dict(destination, prefix, keep_vars)
            destination[f"{prefix}note"] = lib.tensor(7)

        def _load_from_state_dict(self, state, prefix, metadata, *rest):
            self.note = state.pop(f"{prefix}note").item()
            if metadata.get("version", 1) < 2:
                state[f"{prefix}gain"] = state[f"{prefix}gain"].exp()
            super()._load_from_state_dict(state, prefix, metadata, *rest)

    return lib.nn.Sequential(Renamed(), lib.nn.Linear(1, 1))


@same_as_torch
def test_saving_and_loading_go_through_overrides_and_hooks(lib):
    model, seen = renamed_once(lib), []
    model[1].register_state_dict_pre_hook(lambda _, prefix, keep: seen.append(prefix))
    model[1].register_state_dict_post_hook(lambda _, state, prefix, __: state.__delitem__(f"{prefix}bias"))
    model[1].register_load_state_dict_pre_hook(lambda _, state, prefix, *__: seen.append(list(state)))
    model.register_load_state_dict_post_hook(lambda _, keys: keys.missing_keys.clear())
    file = io.BytesIO()
    lib.save(model.state_dict(), file)
    model.load_state_dict(lib.load(io.BytesIO(file.getvalue())))
    versioned, state = model[0].gain.clone(), dict(model.state_dict())
    keys = model.load_state_dict(state | {"1.weight.stray": 0, "2.weight": 0}, strict=False)
    return seen, versioned, model[0].gain, model[0].note, list(state), sorted(keys.unexpected_keys)


@same_as_torch
def test_assign_takes_the_tensors(lib):
    layer, state = lib.nn.Linear(2, 2), lib.nn.Linear(2, 2, dtype=lib.float64).state_dict()
    layer.bias.requires_grad_(False).data.zero_()
    layer.load_state_dict(state, assign=True)
    state["weight"].fill_(2)
    return layer.weight, layer.bias, layer.weight.requires_grad, layer.bias.requires_grad


def test_a_load_that_fails_after_an_override_has_run_is_undone():
    model = renamed_once(oni)
    before, weight = copy.deepcopy(model.state_dict()), model[1].weight
    state = {name: value + 1 for name, value in before.items()} | {"1.bias": oni.ones(5)}
    for assign in False, True:
        with pytest.raises(RuntimeError, match=r"size mismatch for 1\.bias"):
            model.load_state_dict(state, assign=assign)
        assert_same(model.state_dict(), before)
        assert (hasattr(model[0], "note"), model[1].weight is weight) == (False, True)


@same_as_torch
def test_conversion_keeps_parameters_and_spares_what_buffers_came_from(lib):
    source, model = lib.ones(2), lib.nn.Linear(2, 1)
    model.register_buffer("table", source)
    model(source).backward()
    weight, grad = model.weight, model.weight.grad
    model.to(lib.float64)
    return model.weight is weight, model.weight.grad is grad, str(weight.dtype)[-7:], grad, source, model.table


@pytest.mark.parametrize(
    ("mistake", "error"),
    [
        (lambda layer: setattr(layer, "forward", nn.ReLU()), KeyError),
        (lambda layer: layer.register_buffer("weight", oni.ones(1)), KeyError),
        (lambda layer: layer.register_buffer("mean", oni.ones(1)) or setattr(layer, "mean", 3), TypeError),
        (lambda layer: nn.Module(3), TypeError),
        (lambda layer: nn.ModuleList([layer, 3]), TypeError),
        (lambda layer: layer.set_submodule("weight", layer), AttributeError),
    ],
)
def test_what_would_be_ignored_raises(mistake, error):
    with pytest.raises(error):
        mistake(nn.Linear(1, 1))


def test_a_failing_property_keeps_its_message():
    class Broken(nn.Module):
        size = property(lambda self: self.mispelt)

    with pytest.raises(AttributeError, match="mispelt"):
        Broken().size  # noqa: B018


def parametrize_of(lib):
    return __import__(f"{lib.__name__}.nn.utils.parametrize").nn.utils.parametrize


@same_as_torch
def test_parametrizations_chain_cache_and_go(lib):
    class Positive(lib.nn.Module):
        calls = 0

        def forward(self, x):
            self.calls += 1
            return x.exp()

        def right_inverse(self, x):
            return x.abs().log()

    class RankOne(lib.nn.Module):
        def forward(self, column, row):
            return column * row

        def right_inverse(self, x):
            return x[:, :1].clone(), x[:1].clone()

    parametrize, layer, seen = parametrize_of(lib), lib.nn.Linear(3, 2), []
    bias, positive = layer.bias, Positive()
    parametrize.register_parametrization(layer, "bias", positive)
    parametrize.register_parametrization(layer, "weight", RankOne())
    parametrize.register_parametrization(layer, "weight", lib.nn.Tanh())
    layer.bias, positive.calls = lib.tensor([2.0, 3.0]), 0
    with parametrize.cached():
        (layer(lib.ones(3)) * layer(lib.ones(3))).sum().backward()
    seen += [positive.calls, {name: p.grad for name, p in layer.named_parameters()}, copy.deepcopy(layer).weight]
    with pytest.raises(RuntimeError, match="right_inverse"):
        layer.weight = lib.ones(2, 3)
    parametrize.remove_parametrizations(layer, "weight")
    parametrize.remove_parametrizations(layer, "bias", leave_parametrized=False)
    return seen, dict(layer.named_parameters()), layer.bias is bias, parametrize.is_parametrized(layer)


def test_a_parametrization_that_does_not_fit_changes_nothing():
    layer = nn.Linear(3, 2)
    before = copy.deepcopy(layer.state_dict())
    with pytest.raises(ValueError, match="Flatten must give"):
        nn.utils.parametrize.register_parametrization(layer, "weight", nn.Flatten(0))
    assert_same(layer.state_dict(), before)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("kind", ["weight_norm", "spectral_norm"])
def test_the_older_norms_can_be_initialised_penalised_and_removed(kind, torch):
    def program(lib):
        lib.manual_seed(0)
        layer = getattr(lib.nn.utils, kind)(lib.nn.Linear(3, 2))
        if kind == "spectral_norm":
            lib.nn.init.normal_(layer.weight.data, std=5)
        (layer(lib.ones(3)).sum() + layer.weight.sin().sum()).backward()
        grads = {name: p.grad for name, p in layer.named_parameters()}
        return grads, dict(getattr(lib.nn.utils, f"remove_{kind}")(layer).state_dict()), layer(lib.ones(3))

    assert_same(program(oni), program(torch))


@pytest.mark.parametrize("home", [nn.utils, nn.utils.parametrizations])
@pytest.mark.parametrize("kind", ["weight_norm", "spectral_norm"])
@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_normed_layers_can_be_copied_in_training(home, kind, duplicate):
    layer, x = getattr(home, kind)(nn.Linear(3, 2)), oni.ones(3)
    layer(x)
    twin, expected = duplicate(layer), layer(x)
    for parameter in layer.parameters():
        nn.init.ones_(parameter)
    assert_same(twin(x), expected)


def test_weight_norm_loads_the_older_forms_keys():
    old, new = nn.utils.weight_norm(nn.Linear(3, 2)), nn.utils.parametrizations.weight_norm(nn.Linear(3, 2))
    new.load_state_dict(old.state_dict())
    assert_same(new.weight, old.weight)
