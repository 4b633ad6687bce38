"""Runs a formula written for arrays on SIMD registers, by emitting one instruction per operator."""

import math
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils

INT32 = ir.IntType(32)


def call_llvm(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def bit_width(vector: Any) -> int:
    return 32 if vector.element == ir.FloatType() else 64


def suffix(vector: Any) -> str:
    return f"v{vector.count}f{bit_width(vector)}"


def shuffle(builder: Any, a: Any, b: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.VectorType(INT32, len(order))(order))


def splat(builder: Any, vector: Any, scalar: Any) -> Any:
    if scalar.type != vector.element:
        convert = builder.fpext if isinstance(scalar.type, ir.FloatType) else builder.fptrunc
        scalar = (builder.sitofp if isinstance(scalar.type, ir.IntType) else convert)(scalar, vector.element)
    first = builder.insert_element(vector(None), scalar, INT32(0))
    return shuffle(builder, first, first, [0] * vector.count)


def _arithmetic(instruction: str, *, reflected: bool = False) -> Callable[[Lanes, Any], Lanes]:
    def apply(self: Lanes, other: Any) -> Lanes:
        a, b = self.value, self.math.lift(other)
        emit = getattr(self.math.builder, instruction)
        return Lanes(self.math, emit(*((b, a) if reflected else (a, b)), flags=["contract"]))

    return apply


def _comparison(relation: str) -> Callable[[Lanes, Any], Any]:
    def apply(self: Lanes, other: Any) -> Lanes:
        builder = self.math.builder
        compare = builder.fcmp_unordered if relation == "!=" else builder.fcmp_ordered
        return Lanes(self.math, compare(relation, self.value, self.math.lift(other)))

    return apply


class Lanes:
    """A register of floats, or of truth values, that a formula can treat as an array."""

    def __init__(self, math: LaneMath, value: Any) -> None:
        self.math, self.value, self.itemsize = math, value, bit_width(math.vector) // 8

    __add__ = __radd__ = _arithmetic("fadd")
    __mul__ = __rmul__ = _arithmetic("fmul")
    __sub__, __rsub__ = _arithmetic("fsub"), _arithmetic("fsub", reflected=True)
    __truediv__, __rtruediv__ = _arithmetic("fdiv"), _arithmetic("fdiv", reflected=True)
    __lt__, __le__, __gt__, __ge__, __eq__, __ne__ = map(_comparison, ["<", "<=", ">", ">=", "==", "!="])

    def __neg__(self) -> Lanes:
        return Lanes(self.math, self.math.builder.fneg(self.value))

    def __and__(self, other: Lanes) -> Lanes:
        return Lanes(self.math, self.math.builder.and_(self.value, other.value))

    def __or__(self, other: Lanes) -> Lanes:
        return Lanes(self.math, self.math.builder.or_(self.value, other.value))


class LaneMath:
    """Stands in for the `numpy` namespace, which formulas receive as `xp`."""

    def __init__(self, builder: Any, vector: Any) -> None:
        self.builder, self.vector = builder, vector

    def lift(self, operand: Any) -> Any:
        """An IR vector from Lanes, a Python number or an IR value."""
        if isinstance(operand, Lanes):
            return operand.value
        if isinstance(operand, int | float):
            return self.vector([self.vector.element(float(operand))] * self.vector.count)
        return operand if operand.type == self.vector else splat(self.builder, self.vector, operand)

    def wrap(self, operand: Any) -> Lanes:
        return Lanes(self, self.lift(operand))

    def _call(self, name: str, x: Any) -> Lanes:
        return Lanes(self, call_llvm(self.builder, f"llvm.{name}.{suffix(self.vector)}", self.vector, self.lift(x)))

    def abs(self, x: Lanes) -> Lanes:
        return self._call("fabs", x)

    def sqrt(self, x: Lanes) -> Lanes:
        return self._call("sqrt", x)

    def where(self, condition: Lanes, a: Any, b: Any) -> Lanes:
        return Lanes(self, self.builder.select(condition.value, self.lift(a), self.lift(b)))

    def maximum(self, a: Lanes, b: Any) -> Lanes:
        return self.where((a > b) | (a != a), a, b)

    def minimum(self, a: Lanes, b: Any) -> Lanes:
        return self.where((a < b) | (a != a), a, b)

    def exp(self, x: Lanes) -> Lanes:
        n, excess = self._reduced_exp(x, 105.0 if x.itemsize == 4 else 750.0)
        half = self._round(n * 0.5)  # 2^n alone would leave the range before the result does
        return (excess + 1) * self._power_of_two(half) * self._power_of_two(n - half)

    def tanh(self, x: Lanes) -> Lanes:
        n, excess = self._reduced_exp(2 * x, 40.0)
        scale = self._power_of_two(n)
        less_one = scale * excess + (scale - 1)  # exp(2 x) - 1, without cancelling near 0
        return self.where(x == 0, x, less_one / (less_one + 2))  # -0 keeps its sign

    def _reduced_exp(self, x: Lanes, limit: float) -> tuple[Lanes, Lanes]:
        """exp(x) = 2^n exp(r) with |r| <= ln(2) / 2, where a short Taylor series is exact. Gives n and exp(r) - 1."""
        terms = 7 if x.itemsize == 4 else 13
        x = self.where(x < -limit, -limit, self.where(x > limit, limit, x))
        n = self._round(x * math.log2(math.e))
        # ln(2) in two pieces, the first short enough that its product with n is exact.
        r = x - n * 0.693145751953125 - n * 1.42860682030941723212e-6
        series = self.wrap(1 / math.factorial(terms))
        for power in reversed(range(1, terms)):
            series = series * r + 1 / math.factorial(power)
        return n, series * r

    def _round(self, x: Lanes) -> Lanes:
        shifter = 1.5 * 2.0**self._mantissa_bits
        return (x + shifter) - shifter

    def _power_of_two(self, n: Lanes) -> Lanes:
        bits, mantissa = bit_width(self.vector), self._mantissa_bits
        integers = ir.VectorType(ir.IntType(bits), self.vector.count)
        exponent_bias = 2 ** (bits - mantissa - 2) - 1
        low_bits = self.builder.bitcast((n + (2.0**mantissa + exponent_bias)).value, integers)
        exponent = self.builder.shl(low_bits, integers([mantissa] * integers.count))
        return Lanes(self, self.builder.bitcast(exponent, self.vector))

    @property
    def _mantissa_bits(self) -> int:
        return 23 if bit_width(self.vector) == 32 else 52
