"""Subclasses of Tensor and Parameter, and copies of tensors."""

import copy
import pickle

import pytest
from helpers import leaf, same_as_torch

import tinygrad_oni as oni


def kinds(values):
    return [type(value).__name__ for value in values]


@same_as_torch
def test_results_have_the_subclass_wherever_it_stands(lib):
    class Image(lib.Tensor):
        pass

    class Photo(Image):
        pass

    source, plain = leaf(2, 2, lib=lib).float(), lib.ones(2, 2)
    source.retain_grad()
    image, photo, layer = source.as_subclass(Image), Photo(plain), lib.nn.Linear(2, 2)
    results = [
        *[plain.add(image), 1 - image, plain @ image, image.T, image[0], image.detach(), image * photo, image == 0],
        *[lib.cat([plain, image]), lib.add(plain, other=image), image.max(0).values, *image.unbind(), layer(image)],
        *[lib.nn.functional.softplus(image), lib.linalg.inv(image), lib.zeros_like(image), layer.weight * 2, plain],
    ]
    layer(image).square().sum().backward()
    return kinds([*results, layer.weight.grad]), results, source.grad


@same_as_torch
def test_a_subclass_can_replace_a_function_and_sees_only_the_call_itself(lib):
    seen = []

    class Masked(lib.Tensor):
        def __new__(cls, data, mask):
            self = lib.Tensor._make_subclass(cls, data)
            self.mask = mask
            return self

        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            seen.append(func.__name__)
            if func is lib.mean:
                return args[0].as_subclass(lib.Tensor)[args[0].mask].mean()
            return NotImplemented if func is lib.exp else super().__torch_function__(func, types, args, kwargs)

    x, w = Masked(lib.tensor([[1.0, 5.0]]), lib.tensor([[True, False]])), lib.ones(1, 2, requires_grad=True)
    mean, loss = lib.mean(x), lib.nn.functional.mse_loss(x, w).as_subclass(lib.Tensor)
    loss.backward()
    with pytest.raises(TypeError, match="exp"):
        lib.exp(x)
    return mean, w.grad, [name for name in seen if name != "__get__"]


def test_what_cannot_be_honoured_is_refused():
    with pytest.raises(TypeError, match="__torch_dispatch__"):
        type("Low", (oni.Tensor,), {"__torch_dispatch__": classmethod(lambda *_: None)})
    with pytest.raises(TypeError, match="drop the class"):
        oni.nn.Parameter(type("Image", (oni.Tensor,), {})([1.0]))


class Tagged(oni.nn.Parameter):
    def __new__(cls, data, tag):
        self = super().__new__(cls, data)
        self.tag = tag
        return self


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_parameter_subclass_is_copied_with_its_attributes(duplicate):
    twin = duplicate(Tagged(oni.ones(2), "norm"))
    assert (type(twin), twin.tag, twin.requires_grad, type(twin * 2)) == (Tagged, "norm", True, oni.Tensor)


@same_as_torch
def test_deep_copies_share_what_their_originals_share(lib):
    flat = lib.arange(12.0)
    originals = [flat[4:].view(2, 4).t(), flat[1::2].detach(), flat[:1].expand(3), flat.clone(), lib.nn.Parameter(flat)]
    twins = copy.deepcopy(originals)
    twins[0].data.neg_()
    copy.copy(originals[3]).add_(1)
    return twins, originals, [twin.stride() for twin in twins]


def test_a_deep_copy_of_numpys_reversed_memory():
    x = oni.from_numpy(oni.arange(12.0).view(3, 4).numpy()[::-1, ::-2])
    whole, row = copy.deepcopy([x, x[1]])
    row.zero_()
    assert (whole.tolist(), x[1].tolist()) == ([[11, 9], [0, 0], [3, 1]], [7, 5])


def test_public_functions_can_be_pickled():
    functions = [oni.sin, oni.clip, oni.nn.functional.gelu, oni.nn.functional.max_pool2d, oni.linalg.norm]
    assert pickle.loads(pickle.dumps(functions)) == functions
