"""Jacobians, Hessians and their products with vectors. Inputs and outputs are tensors or tuples of them."""

from collections.abc import Callable, Sequence
from typing import Any

from .. import backend
from ..tensor import Tensor
from .api import as_tuple, grad
from .mode import enable_grad
from .record import record

type Function = Callable[..., Any]


def pull_back(
    outputs: Sequence[Tensor], inputs: Sequence[Tensor], upstream: Sequence[Any], **options: bool
) -> tuple[Tensor, ...]:
    """The inputs' gradients, with zeros for those that the outputs do not depend on."""
    live = [(output, weight) for output, weight in zip(outputs, upstream, strict=True) if output.requires_grad]
    return grad([pair[0] for pair in live], inputs, [pair[1] for pair in live], materialize_grads=True, **options)


def _variables(inputs: Any, create_graph: bool) -> list[Tensor]:
    return [x.clone() if create_graph and x.requires_grad else x.detach().requires_grad_() for x in as_tuple(inputs)]


def _like(model: Any, values: Sequence[Any], create_graph: bool = True) -> Any:
    """A tuple if the model is one."""
    values = values if create_graph else [value.detach() for value in values]
    return values[0] if isinstance(model, Tensor) else tuple(values)


def _vectors(v: Any, models: Sequence[Tensor]) -> Sequence[Tensor]:
    if v is None and [x.numel() for x in models] != [1]:
        raise RuntimeError("v can be left out only where it would have one element")
    return [models[0].new_ones(models[0].shape)] if v is None else as_tuple(v)


@enable_grad()
def vjp(func: Function, inputs: Any, v: Any = None, create_graph: bool = False) -> tuple[Any, Any]:
    """The outputs, and v times the Jacobian."""
    variables = _variables(inputs, create_graph)
    result = func(*variables)
    products = pull_back(as_tuple(result), variables, _vectors(v, as_tuple(result)), create_graph=create_graph)
    return _like(result, as_tuple(result), create_graph), _like(inputs, products)


@enable_grad()
def jvp(func: Function, inputs: Any, v: Any = None, create_graph: bool = False) -> tuple[Any, Any]:
    """The outputs, and the Jacobian times v."""
    variables = _variables(inputs, create_graph)
    result = func(*variables)
    # The gradient is linear in the upstream gradient, so its own gradient there is the Jacobian itself.
    upstream = [output.new_zeros(output.shape, requires_grad=True) for output in as_tuple(result)]
    gradients = pull_back(as_tuple(result), variables, upstream, create_graph=True)
    products = pull_back(gradients, upstream, _vectors(v, variables), create_graph=create_graph)
    return _like(result, as_tuple(result), create_graph), _like(result, products)


def _stacked(rows: Sequence[Tensor]) -> Tensor:
    array = backend.empty((len(rows), *rows[0].shape), rows[0]._array.dtype)
    for number, row in enumerate(rows):
        backend.assign(backend.sliced(array, (number, ...)), row._array)
    return record("stack", array, *[(row, Tensor.select, 0, number) for number, row in enumerate(rows)])


@enable_grad()
def jacobian(func: Function, inputs: Any, create_graph: bool = False) -> Any:
    """For each output and each input, a tensor of shape (*output.shape, *input.shape)."""
    variables = _variables(inputs, create_graph)
    result = func(*variables)

    def blocks(output: Tensor) -> Any:
        units = output.new_ones(output.numel()).diag().view(output.numel(), *output.shape)
        rows = [pull_back([output], variables, [unit], retain_graph=True, create_graph=create_graph) for unit in units]
        stacked = [_stacked(column) for column in zip(*rows)] or [x.new_zeros(0) for x in variables]
        return _like(inputs, [block.view(output.shape + x.shape) for block, x in zip(stacked, variables)])

    return _like(result, [blocks(output) for output in as_tuple(result)])


def _gradient_of(func: Function, inputs: Any, values: list[Tensor]) -> Function:
    def gradient(*variables: Tensor) -> Any:
        values.append(func(*variables))
        if not isinstance(values[-1], Tensor) or values[-1].numel() != 1:
            raise RuntimeError("a Hessian needs a function that returns one tensor of one element")
        return _like(inputs, pull_back(values[-1:], variables, [None], create_graph=True))

    return gradient


def hessian(func: Function, inputs: Any, create_graph: bool = False) -> Any:
    """The Jacobian of a scalar function's gradient."""
    return jacobian(_gradient_of(func, inputs, []), inputs, create_graph)


def hvp(func: Function, inputs: Any, v: Any = None, create_graph: bool = False) -> tuple[Tensor, Any]:
    """A scalar function's value, and its Hessian times v."""
    values: list[Tensor] = []
    products = vjp(_gradient_of(func, inputs, values), inputs, v, create_graph)[1]
    return values[0] if create_graph else values[0].detach(), products


vhp = hvp  # the Hessian is symmetric
