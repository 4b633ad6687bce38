"""`check_gradients`: a search for inputs at which a derivative is wrong."""

import copy
import functools
from collections.abc import Callable
from typing import Any

import hypothesis
import numpy as np
from hypothesis import strategies as st

from .. import backend
from ..autograd.function import Function
from ..autograd.functional import pull_back
from ..autograd.mode import enable_grad, no_grad
from ..backend.types import NDArray
from ..generator import default_generator
from ..nn import Module
from ..tensor import Size, Tensor
from .guessing import guess_inputs, input_count
from .jacobians import (
    GradcheckError,
    differentiable,
    flat_values,
    float_outputs,
    locate,
    recorded_form_differs,
    split_like,
)
from .slopes import Mismatch, Slopes
from .strategies import tensors

FLOAT32_TOLERANCE = 1e-3
_ORDINALS = {1: "first", 2: "second", 3: "third"}


class _Subject:
    """A function, a Function or a Module, made to give the same float64 result on every call."""

    def __init__(self, subject: Any) -> None:
        owner = getattr(subject, "__self__", subject)
        self.name = (
            "module"
            if isinstance(subject, Module)
            else getattr(owner if isinstance(owner, type) else subject, "__name__", "fn")
        )
        self.parameters: dict[str, Tensor] = {}
        self.buffers: list[tuple[Tensor, Tensor]] = []
        self.function: Any = subject.apply if isinstance(subject, type) and issubclass(subject, Function) else subject
        if isinstance(subject, Module):
            self.function = module = copy.deepcopy(subject).double()
            self.parameters = {name: value for name, value in module.named_parameters() if value.requires_grad}
            self.buffers = [(buffer, buffer.clone()) for buffer in module.buffers()]
        self.random_state = default_generator.get_state()

    def __call__(self, *arguments: Any) -> Any:
        default_generator.set_state(self.random_state)
        with no_grad():
            for buffer, original in self.buffers:
                buffer.copy_(original)
        return self.function(*arguments)

    def likely_widths(self) -> list[int]:
        weights = list(self.parameters.values())[:2]
        groups = [getattr(module, "in_channels", None) for module in self.function.modules()] if weights else []
        return list(
            dict.fromkeys([*filter(None, groups[:2]), *[size for x in weights for size in reversed(x.shape[:2])]])
        )


class _Search:
    def __init__(self, subject: _Subject, order: int, rtol: float, atol: float, guessed: bool) -> None:
        self.subject, self.order, self.tolerances, self.guessed = subject, order, (rtol, atol), guessed
        self.conclusive = False

    def check(self, arguments: tuple[Any, ...], seed: int) -> None:
        try:
            outputs = float_outputs(self.subject(*arguments))
        except Exception:
            hypothesis.assume(not self.guessed)
            raise
        names = {x: f"input {place}" for place, x in enumerate(arguments) if differentiable([x])}
        names |= {x: f"parameter {name}" for name, x in self.subject.parameters.items()}
        hypothesis.assume(names and outputs and np.isfinite(flat_values(outputs)).all())
        evaluate: Callable[[], Any] = functools.partial(self.subject, *arguments)
        rng, weights = np.random.default_rng(seed), []
        coarse = any(output._array.dtype == np.float32 for output in outputs)
        tolerances = [max(tolerance, FLOAT32_TOLERANCE * coarse) for tolerance in self.tolerances]
        for order in range(1, self.order + 1):
            # Each order is the first derivative of the one before, in the inputs and in the upstream gradient.
            upstream = _upstream(flat_values(outputs).size, seed, rng)
            weights.append(upstream)
            slopes = Slopes(evaluate, list(names), upstream, *tolerances)
            try:
                mismatch = slopes.find_mismatch(rng)
                if order < self.order and not mismatch:  # the next order starts from the recorded gradient
                    difference = recorded_form_differs(float_outputs(evaluate()), list(names), upstream)
            except Exception as error:
                finding = [f"backward raised {type(error).__name__}: {error}"]
                raise GradcheckError(self._report(order, finding, arguments)) from error
            self.conclusive |= slopes.conclusive
            if mismatch:
                raise GradcheckError(self._report(order, _describe(mismatch, names, weights), arguments))
            if order < self.order:
                if difference:
                    raise GradcheckError(self._report(order + 1, [difference], arguments))
                given = split_like(upstream, outputs, requires_grad=True)
                evaluate = functools.partial(_gradient, evaluate, list(names), given)
                names |= {x: f"the upstream gradient of output {place}" for place, x in enumerate(given)}
                outputs = float_outputs(evaluate())

    def _report(self, order: int, finding: list[str], arguments: tuple[Any, ...]) -> str:
        name = self.subject.name if self.subject.name.isidentifier() else "fn"
        call = ", ".join([name, *[f"x{place}" for place in range(len(arguments))], f"order={order}"])
        code = [
            "import tinygrad_oni as torch",
            "from tinygrad_oni import inf, nan, testing",
            *[f"x{place} = {_as_code(x)}" for place, x in enumerate(arguments)],
            f"testing.check_gradients({call})",
        ]
        title = f"The {_ORDINALS.get(order, f'{order}th')} derivative of {name} is wrong."
        return "\n".join([title, *[f"  {line}" for line in finding], "", "To reproduce:", "", *code])


def _upstream(size: int, seed: int, rng: np.random.Generator) -> NDArray:
    """Ones for seed 0, to which Hypothesis shrinks."""
    return np.round(rng.choice([-1, 1], size) * rng.uniform(0.3, 2, size), 2) if seed else np.ones(size)


def _gradient(evaluate: Callable[[], Any], variables: list[Tensor], upstream: list[Tensor]) -> tuple[Tensor, ...]:
    outputs = float_outputs(evaluate())
    if [x.shape for x in outputs] != [x.shape for x in upstream]:
        return ()
    return pull_back(outputs, variables, upstream, create_graph=True)


def _describe(mismatch: Mismatch, names: dict[Tensor, str], weights: list[NDArray]) -> list[str]:
    place = "along a random direction"
    if mismatch.position is not None:
        number, element = locate(mismatch.position, list(names))
        variable = list(names)[number]
        place = (
            f"{names[variable]}, element {list(element)}, whose value is {backend.read(variable._array)[element]:.6g}"
        )
    upstream = "; then ".join(np.array2string(x, separator=", ", threshold=20) for x in weights)
    return [
        f"where:     {place}",
        f"expected:  {mismatch.expected:.6g} (finite differences)",
        f"actual:    {mismatch.actual:.6g} (backward)",
        f"upstream:  {upstream}",
    ]


def _as_code(value: Any) -> str:
    if not isinstance(value, Tensor):
        return repr(value)
    array, ending = backend.read(value._array), ".requires_grad_()" if value.requires_grad else ""
    if array.flags.c_contiguous:
        return f"torch.tensor({array.tolist()}, dtype=torch.{array.dtype}){ending}"
    return f"testing.laid_out(torch.tensor({array.tolist()}, dtype=torch.{array.dtype}), {_layout_of(array)!r}){ending}"


def _layout_of(array: NDArray) -> str:
    return "transposed" if array.flags.f_contiguous else "reversed" if min(array.strides) < 0 else "strided"


def _strategy_for(description: Any) -> st.SearchStrategy[Any]:
    if isinstance(description, st.SearchStrategy):
        return description
    if isinstance(description, Size) or (
        isinstance(description, tuple) and all(type(size) is int for size in description)
    ):
        return tensors(description)
    if isinstance(description, Tensor) and description.dtype.is_floating_point:
        same = description.is_leaf and description._array.dtype == np.float64
        description = (
            description if same else description.detach().double().clone().requires_grad_(description.requires_grad)
        )
    return st.just(description)


@enable_grad()
def check_gradients(
    fn: Any, *inputs: Any, order: int = 2, max_examples: int = 50, seed: int = 0, rtol: float = 1e-5, atol: float = 1e-6
) -> None:
    """Search for inputs at which a derivative of a function, Function or Module is wrong, up to `order`.

    Each input is a strategy, a shape, or a value to pass as it is. A lone strategy may draw a tuple of all inputs.
    With none, shapes and values are found by trial, and each kind of shapes that works gets `max_examples`.
    A Module is checked as a float64 copy, in its parameters too. Raises GradcheckError with a shrunk example.
    """
    if order < 1:
        raise ValueError(f"order must be at least 1, but got {order}")
    subject = _Subject(fn)
    search = _Search(subject, order, rtol, atol, guessed=not inputs)
    try:
        if inputs:
            drawn = st.tuples(*map(_strategy_for, inputs))
            strategies = [
                drawn.map(lambda values: values[0] if len(values) == 1 and type(values[0]) is tuple else values)
            ]
        else:
            strategies = guess_inputs(subject, input_count(fn), subject.likely_widths())
        for strategy in strategies:
            _run(search, strategy, max_examples, seed)
    finally:
        default_generator.set_state(subject.random_state)
    if not search.conclusive:
        raise ValueError(
            "nothing was checked: no example had an input that requires grad and finite, smooth float outputs"
        )


def _run(search: _Search, arguments: st.SearchStrategy[tuple[Any, ...]], max_examples: int, seed: int) -> None:
    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=max_examples,
        deadline=None,
        database=None,
        report_multiple_bugs=False,
        verbosity=hypothesis.Verbosity.quiet,
        suppress_health_check=list(hypothesis.HealthCheck),
        phases=[hypothesis.Phase.generate, hypothesis.Phase.shrink],
    )
    @hypothesis.given(arguments, st.integers(0, 2**16))
    def run(values: tuple[Any, ...], upstream_seed: int) -> None:
        search.check(values, upstream_seed)

    try:
        run()
    except hypothesis.errors.Unsatisfiable:
        pass  # the caller notices if nothing at all was checked
    except GradcheckError as error:
        raise GradcheckError(str(error)) from error.__cause__
