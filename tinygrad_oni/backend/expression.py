"""Formulas, and the same as plain data: expressions, which can be compared, hashed and printed."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from .types import DType

WHOLE, PER_ROW, PER_COLUMN = range(3)  # the kinds of a RowFormula's results

type Operand = int | str  # the number of an input or of an earlier step, or the text of a constant

_OPERATORS = {"add": "+", "sub": "-", "mul": "*", "truediv": "/", "and": "&", "or": "|"}
_COMPARISONS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}
_FUNCTIONS = "abs", "sqrt", "exp", "tanh", "where", "maximum", "minimum", "sum", "max", "log"


class Step(NamedTuple):
    operation: str  # an operator's sign, or the name of a function of `xp`
    operands: tuple[Operand, ...]

    def __str__(self) -> str:
        names = [_name(operand) for operand in self.operands]
        if self.operation in _FUNCTIONS:
            return f"xp.{self.operation}({', '.join(names)})"
        return f" {self.operation} ".join(names) if len(names) == 2 else f"-{names[0]}"


def _name(operand: Operand) -> str:
    return operand if isinstance(operand, str) else f"v{operand}"


class Expression(NamedTuple):
    """Values are numbered: first the inputs, then one for each step. No step occurs twice."""

    inputs: int
    steps: tuple[Step, ...]
    results: tuple[Operand, ...]

    def __str__(self) -> str:
        """As a Python function, which returns a tuple."""
        lines = [f"v{number} = {step}" for number, step in enumerate(self.steps, self.inputs)]
        head = f"def formula(xp, {', '.join(map(_name, range(self.inputs)))}):"
        return "\n    ".join([head, *lines, f"return {', '.join(map(_name, self.results))},"])


@functools.cache
def as_function(expression: Expression) -> Callable[..., tuple[Any, ...]]:
    """`function(xp, *values)`, for any values that have the operators and a namespace that has the functions."""
    scope: dict[str, Any] = {"inf": float("inf"), "nan": float("nan")}
    exec(str(expression), scope)
    function: Callable[..., tuple[Any, ...]] = scope["formula"]
    return function


class _Symbol:
    """Stands for an array while a formula is written down."""

    def __init__(self, writer: _Writer, number: int) -> None:
        self.writer, self.number, self.itemsize = writer, number, writer.itemsize

    def __neg__(self) -> _Symbol:
        return self.writer.step("-", self)

    def __bool__(self) -> bool:
        raise TypeError("a formula cannot branch on a value: use xp.where")


for _method, _sign in (_OPERATORS | _COMPARISONS).items():
    setattr(_Symbol, f"__{_method}__", lambda a, b, sign=_sign: a.writer.step(sign, a, b))
for _method, _sign in _OPERATORS.items():
    setattr(_Symbol, f"__r{_method}__", lambda b, a, sign=_sign: b.writer.step(sign, a, b))


def _operand(value: Any) -> Operand:
    return value.number if isinstance(value, _Symbol) else repr(float(value))


class _Writer:
    """The `xp` of symbols."""

    def __init__(self, inputs: int, itemsize: int) -> None:
        self.inputs, self.itemsize, self.steps = inputs, itemsize, dict[Step, int]()

    def step(self, operation: str, *operands: Any) -> _Symbol:
        step = Step(operation, tuple(map(_operand, operands)))
        return _Symbol(self, self.steps.setdefault(step, self.inputs + len(self.steps)))

    def __getattr__(self, name: str) -> Callable[..., _Symbol]:
        if name not in _FUNCTIONS:
            raise AttributeError(f"a formula can use {', '.join(_FUNCTIONS)}, but not {name}")
        return functools.partial(self.step, name)


class Formula:
    """`function(xp, *values)`, which is compiled into one pass over memory.

    The function may use arithmetic, comparisons, and `abs`, `sqrt`, `exp`, `tanh`, `where`, `maximum` and `minimum`
    from `xp`. It may look at a value's `itemsize`, to choose a precision. What else it reads must never change.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.compiled: dict[Any, Any] = {}  # where a backend finds its code again without hashing an expression

    def expression(self, dtype: DType, inputs: int) -> Expression:
        writer = _Writer(inputs, dtype.itemsize)
        values = self.function(writer, *[_Symbol(writer, number) for number in range(inputs)])
        results = tuple(map(_operand, values if isinstance(values, tuple) else [values]))
        return Expression(inputs, tuple(writer.steps), results)


class RowFormula(Formula):
    """A formula that may also take `xp.sum` and `xp.max` along the last axis, and `xp.log` of what they give.

    `xp.max` may overlook a NaN. Each result is WHOLE, or one value PER_ROW, or is summed to one PER_COLUMN.
    Those of the last kind come last. The last `numbers` operands are always Python numbers, so that what depends
    only on them and on sums is computed once per row.
    """

    def __init__(self, function: Callable[..., Any], results: tuple[int, ...] = (WHOLE,), numbers: int = 0) -> None:
        super().__init__(function)
        self.results, self.numbers = results, numbers


class RowMath:
    """The namespace `xp`, with `sum` and `max` along the last axis."""

    def __init__(self, xp: Any, sum: Callable[[Any], Any], max: Callable[[Any], Any]) -> None:
        self._xp, self.sum, self.max = xp, sum, max

    def __getattr__(self, name: str) -> Any:
        return getattr(self._xp, name)
