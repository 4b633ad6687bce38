"""Inputs for a function or a module whose user has not described them."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from hypothesis import strategies as st

from ..autograd.function import Function
from ..backend.types import Shape
from ..ops.creation import tensor
from .jacobians import flat_values
from .strategies import DOMAINS, Domain, broadcastable_shapes, matmul_shapes, shapes, tensor_tuples

WIDE_DOMAIN = -32, 32


def input_count(subject: Any) -> int:
    """How many positional arguments have no default."""
    owner = getattr(subject, "__self__", subject)  # Function.apply is a bound method
    is_function = isinstance(owner, type) and issubclass(owner, Function)
    parameters = inspect.signature(
        owner.forward if is_function else getattr(subject, "forward", subject)
    ).parameters.values()
    required = [
        p for p in parameters if p.default is p.empty and p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)
    ]
    return max(1, len(required) - (is_function and owner.setup_context is None))


def _families(count: int, sizes: list[int]) -> list[tuple[tuple[Shape, ...], st.SearchStrategy[Any]]]:
    """Kinds of related shapes, each with a telling sample."""

    def alike(sample: Shape, strategy: st.SearchStrategy[Shape]) -> Any:
        return (sample,) * count, strategy.map(lambda shape: (shape,) * count)

    def with_size(sample: Shape, axis: int, size: int) -> Any:
        others = st.tuples(*[st.integers(max(1, side - 2), side + 1) for side in sample])
        return alike(
            (*sample[:axis], size, *sample[axis:]), others.map(lambda rest: (*rest[:axis], size, *rest[axis:]))
        )

    families = [alike((2, 3, 4)[:ndim], shapes(ndim, ndim)) for ndim in range(4)]
    families.append(alike((3, 3), st.integers(1, 4).map(lambda side: (side, side))))
    if count > 1:
        families.append((((2, 3), (3,), *[(2, 1)] * (count - 2)), broadcastable_shapes(count)))
    if count == 2:
        families.append((((2, 3), (3, 4)), matmul_shapes(0, vectors=False)))
    for size in sizes:
        families += [
            with_size(sample, axis, size) for sample, axis in [((3,), 1), ((3, 2), 2), ((2, 7), 1), ((2, 7, 8), 1)]
        ]
    return families


def guess_inputs(call: Callable[..., Any], count: int, sizes: list[int]) -> list[st.SearchStrategy[tuple[Any, ...]]]:
    """A strategy for each kind of shapes on which a sample call works. `sizes` are a module's likely widths."""
    rng, strategies, failure = np.random.default_rng(0), [], "its outputs were not finite floats"
    domains: list[Domain] = ["any", WIDE_DOMAIN, "positive", "unit", "probability"]
    for sample, family in _families(count, sizes):
        working = []
        for domain in domains:
            low, high = DOMAINS[domain] if isinstance(domain, str) else domain
            try:
                values = flat_values(
                    call(*[tensor(rng.uniform(low, high, shape), requires_grad=True) for shape in sample])
                )
            except Exception as error:
                failure = f"it raised {type(error).__name__}: {error}"
                continue
            if values.size and np.isfinite(values).all():
                working.append(domain)
        if working:
            strategies.append(
                st.one_of([tensor_tuples(family | st.just(sample), domain=domain) for domain in working[:2]])
            )
    if not strategies:
        raise ValueError(f"found no inputs that work ({failure}). Pass a shape, a tensor or a strategy for each input")
    return strategies
