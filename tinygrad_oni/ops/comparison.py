"""Comparisons and logic. None of them has a gradient."""

from collections.abc import Callable

from .. import dtypes
from ..backend.types import Elementary
from ..conversion import ndarray, numpy_scalar
from ..registry import method
from ..tensor import Tensor, wrap
from .in_place import in_place
from .pointwise import pointwise
from .promotion import Operand, as_operand, as_tensor_of, promote, promote_to_tensors

__all__ = [
    "allclose", "bitwise_and", "bitwise_not", "bitwise_or", "bitwise_xor", "eq", "equal", "ge", "gt", "isclose",
    "isfinite", "isinf", "isnan", "le", "logical_and", "logical_not", "logical_or", "logical_xor", "lt", "ne",
]  # fmt: skip

type Binary = Callable[[Operand, Operand], Tensor]


def _binary(name: str, function: Elementary, *operators: str, in_place_operators: tuple[str, ...] = ()) -> Binary:
    def op(input: Operand, other: Operand) -> Tensor:
        return pointwise(name, function, promote(input, other))

    def operator(self: Tensor, other: Operand) -> Tensor:
        # Lets `tensor == None` and `tensor in ["a"]` be False.
        return op(self, other) if isinstance(other, (Tensor, int, float, numpy_scalar, ndarray)) else NotImplemented

    op.__name__ = op.__qualname__ = name
    op.__doc__ = f"Elementwise {function}."
    if operators:
        operator.__name__ = operators[0]
        method(*operators)(operator)
    return in_place(*in_place_operators)(method()(op))


def _test(name: str, function: Elementary) -> Callable[[Tensor], Tensor]:
    def op(input: Tensor) -> Tensor:
        return pointwise(name, function, (input,))

    op.__name__ = op.__qualname__ = name
    op.__doc__ = f"Elementwise {name}."
    return method()(op)


eq, ne = _binary("eq", "equal", "__eq__"), _binary("ne", "not_equal", "__ne__")
lt, le = _binary("lt", "less", "__lt__"), _binary("le", "less_equal", "__le__")
gt, ge = _binary("gt", "greater", "__gt__"), _binary("ge", "greater_equal", "__ge__")

logical_and = _binary("logical_and", "logical_and")
logical_or = _binary("logical_or", "logical_or")
logical_xor = _binary("logical_xor", "logical_xor")
logical_not = in_place()(_test("logical_not", "logical_not"))

bitwise_and = _binary("bitwise_and", "bitwise_and", "__and__", "__rand__", in_place_operators=("__iand__",))
bitwise_or = _binary("bitwise_or", "bitwise_or", "__or__", "__ror__", in_place_operators=("__ior__",))
bitwise_xor = _binary("bitwise_xor", "bitwise_xor", "__xor__", "__rxor__", in_place_operators=("__ixor__",))
bitwise_not = method("__invert__")(in_place()(_test("bitwise_not", "invert")))

isfinite, isinf, isnan = _test("isfinite", "isfinite"), _test("isinf", "isinf"), _test("isnan", "isnan")


@method()
def isclose(input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> Tensor:
    """|input - other| <= atol + rtol |other|."""
    if rtol < 0 or atol < 0:
        raise RuntimeError(f"tolerances cannot be negative, but got rtol={rtol} and atol={atol}")
    a, b = (wrap(x._array) for x in promote_to_tensors(input, other, to_float=True))
    close = (((a - b).abs() <= b.abs() * rtol + atol) & isfinite(b)) | (a == b)
    return close | (isnan(a) & isnan(b)) if equal_nan else close


@method()
def allclose(input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> bool:
    return bool(isclose(input, other, rtol, atol, equal_nan).all())


@method()
def equal(input: Tensor, other: Tensor) -> bool:
    """Whether the shapes and all elements are the same."""
    return input.shape == other.shape and not ne(input, other).any()


def as_mask(condition: Operand) -> Tensor:
    mask = as_operand(condition)
    if isinstance(mask, Tensor) and mask.dtype not in (dtypes.bool, dtypes.uint8):
        raise RuntimeError(f"a mask must be a bool tensor, but got {mask.dtype}")
    return as_tensor_of(mask, dtypes.bool.dtype)
