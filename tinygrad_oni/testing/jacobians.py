"""`gradcheck`: whole Jacobians against finite differences, at one point."""

import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from .. import backend
from ..autograd.api import as_tuple
from ..autograd.functional import pull_back
from ..autograd.mode import enable_grad
from ..autograd.record import tensors_in
from ..backend.cpu.quiet import quietly
from ..backend.types import NDArray
from ..tensor import Tensor

type Function = Callable[..., Any]
_UPSTREAM = -0.75  # not 1, which would hide a backward that ignores its gradient or its sign


class GradcheckError(RuntimeError, AssertionError):
    """A derivative does not match its function."""


def float_outputs(result: Any) -> list[Tensor]:
    return [output for output in tensors_in(result) if output.dtype.is_floating_point]


def flat_values(result: Any) -> NDArray:
    return np.concatenate([backend.read(output._array).ravel() for output in float_outputs(result)] + [np.zeros(0)])


def _pieces(flat: NDArray, models: Sequence[Tensor]) -> list[NDArray]:
    ends = itertools.accumulate([x._array.size for x in models])
    return [flat[end - x._array.size : end].reshape(x._array.shape) for x, end in zip(models, ends)]


def split_like(flat: NDArray, models: Sequence[Tensor], requires_grad: bool = False) -> list[Tensor]:
    return [x.new_tensor(piece, requires_grad=requires_grad) for piece, x in zip(_pieces(flat, models), models)]


def _overwrite(tensors: Sequence[Tensor], values: Sequence[NDArray]) -> None:
    for x, value in zip(tensors, values):
        backend.assign(x._array, backend.from_numpy(value))
        x._own_storage().mark_written()


@contextlib.contextmanager
def displaced(inputs: Sequence[Tensor], offset: NDArray) -> Iterator[None]:
    """Move the tensors in place, so that they keep their strides and a module sees its parameters move."""
    originals, stamps = [backend.read(x._array).copy() for x in inputs], [x._own_storage().written for x in inputs]
    try:
        _overwrite(inputs, [np.asarray(x + shift) for x, shift in zip(originals, _pieces(offset, inputs))])
        yield
    finally:
        _overwrite(inputs, originals)
        for x, stamp in zip(inputs, stamps):  # graphs that saved them before are sound again
            x._own_storage().written = stamp


def recorded_form_differs(outputs: Sequence[Tensor], variables: Sequence[Tensor], upstream: NDArray) -> str | None:
    """Rules may take another way under `create_graph`. This says where the two gradients differ, if they do."""
    fast, recorded = (
        flat_values(pull_back(outputs, variables, split_like(upstream, outputs), retain_graph=True, create_graph=mode))
        for mode in (False, True)
    )
    is_coarse = any(x._array.dtype == np.float32 for x in (*outputs, *variables))
    size = np.abs(fast[np.isfinite(fast)]).max(initial=0) + np.abs(upstream).max(initial=0)
    wrong = np.flatnonzero(~quietly(np.isclose, recorded, fast, 0, size * (1e-3 if is_coarse else 1e-7), True))
    if not len(wrong):
        return None
    number, element = locate(wrong[0], variables)
    return (
        f"the gradient of variable {number}{list(element)} is {fast[wrong[0]]:.6g}, "
        f"but {recorded[wrong[0]]:.6g} with create_graph=True"
    )


def one_hot(size: int, position: int, value: float = 1.0) -> NDArray:
    return np.where(np.arange(size) == position, value, 0.0)


def locate(position: int, tensors: Sequence[Tensor]) -> tuple[int, tuple[int, ...]]:
    """Which tensor a flat position falls in, and where."""
    for number, x in enumerate(tensors):
        if position < x.numel():
            return number, tuple(map(int, np.unravel_index(position, x.shape)))
        position -= x.numel()
    raise IndexError(position)


def differentiable(inputs: Sequence[Any]) -> list[Tensor]:
    return list(dict.fromkeys(x for x in inputs if isinstance(x, Tensor) and x.requires_grad))


@enable_grad()
def gradcheck(
    func: Function,
    inputs: Any,
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
) -> bool:
    """Check every entry of the Jacobian of `func(*inputs)`, for the float64 inputs that require grad."""
    arguments = as_tuple(inputs)
    variables = differentiable(arguments)
    if any(0 in x._array.strides and x.numel() > 1 and not x.is_contiguous() for x in variables):
        raise RuntimeError("gradcheck cannot move one element of an expanded input alone: clone() it")
    if not variables:
        raise ValueError("gradcheck needs at least one input that requires grad")
    outputs = float_outputs(func(*arguments))
    if not outputs:
        raise ValueError("gradcheck needs a function that returns a float tensor")
    height, width = flat_values(outputs).size, flat_values(variables).size
    analytic, numeric = np.zeros((height, width)), np.zeros((height, width))
    for row in range(height):
        upstream = split_like(one_hot(height, row, _UPSTREAM), outputs)
        analytic[row] = flat_values(pull_back(outputs, variables, upstream, retain_graph=True)) / _UPSTREAM
    for column in range(width):
        for sign in (1, -1):
            with displaced(variables, one_hot(width, column, sign * eps)):
                numeric[:, column] = quietly(
                    np.add, numeric[:, column], sign / (2 * eps) * flat_values(func(*arguments))
                )
    wrong = np.argwhere(~quietly(np.isclose, analytic, numeric, rtol, atol))
    if len(wrong) and raise_exception:
        (output, at), (number, element) = locate(wrong[0][0], outputs), locate(wrong[0][1], variables)
        hint = (
            "" if all(x._array.dtype == np.float64 for x in variables) else " Finite differences need float64 inputs."
        )
        position = next(i for i, x in enumerate(arguments) if x is variables[number])
        raise GradcheckError(
            f"the derivative of output {output}{list(at)} with respect to input {position}{list(element)} is "
            f"{analytic[*wrong[0]]:z.6g} by backward, but {numeric[*wrong[0]]:.6g} by finite differences "
            f"({len(wrong)} of {analytic.size} entries differ).{hint}"
        )
    return not len(wrong)


@enable_grad()
def gradgradcheck(func: Function, inputs: Any, grad_outputs: Any = None, **options: Any) -> bool:
    """`gradcheck` for the gradient of `func`, as a function of the inputs and of the upstream gradients."""
    arguments = as_tuple(inputs)
    if grad_outputs is None:
        outputs = float_outputs(func(*arguments))
        grad_outputs = split_like(
            np.random.default_rng(0).uniform(-1, 1, flat_values(outputs).size), outputs, requires_grad=True
        )

    outputs, upstream = float_outputs(func(*arguments)), flat_values(as_tuple(grad_outputs))
    if finding := recorded_form_differs(outputs, differentiable(arguments), upstream):
        if options.get("raise_exception", True):
            raise GradcheckError(finding)
        return False

    def gradient(*values: Any) -> tuple[Tensor, ...]:
        own, upstream = values[: len(arguments)], values[len(arguments) :]
        return pull_back(float_outputs(func(*own)), differentiable(own), upstream, create_graph=True)

    return gradcheck(gradient, (*arguments, *as_tuple(grad_outputs)), **options)
