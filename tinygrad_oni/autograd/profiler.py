"""The time that each op takes, and the memory that it keeps for backward."""

import weakref
from collections import defaultdict
from dataclasses import astuple, dataclass
from time import perf_counter
from typing import Any, Self

from ..backend.types import Array
from ..tensor import Tensor
from .node import Node, is_leaf
from .observers import Observer, note


@dataclass
class Cost:
    calls: int = 0
    forward: float = 0.0  # seconds
    backward: float = 0.0
    saved: int = 0  # bytes


def format_seconds(seconds: float) -> str:
    return (
        f"{seconds:.2f} s"
        if seconds >= 1
        else f"{1e3 * seconds:.2f} ms"
        if seconds >= 1e-3
        else f"{1e6 * seconds:.0f} µs"
    )


def format_bytes(size: float) -> str:
    return f"{size / 1e6:.1f} MB" if size >= 1e6 else f"{size / 1e3:.1f} kB" if size >= 1e3 else f"{size:.0f} B"


def saved_tensors(node: Node) -> list[Tensor]:
    return [value for step in node.steps() for value in step.saved if isinstance(value, Tensor)]


class profile(Observer):
    """Measures the recorded ops in a `with` block. `costs` holds a Cost for each kind of op.

    An op's forward time runs from the previous op's end, so it includes the Python before it.
    A tensor that several ops save counts for the first, and a parameter for none.
    """

    def __init__(self) -> None:
        self.costs: defaultdict[str, Cost] = defaultdict(Cost)
        self._counted: weakref.WeakValueDictionary[int, Array] = weakref.WeakValueDictionary()
        self._newest: Node | None = None  # it may not have all of its saved values yet
        self._since = 0.0

    def __enter__(self) -> Self:
        self._restart()
        return super().__enter__()

    def __exit__(self, *exception: object) -> None:
        self._restart()
        super().__exit__()

    def _restart(self, newest: Node | None = None) -> None:
        if self._newest is not None:
            arrays = {id(x._array): x._array for x in saved_tensors(self._newest) if not is_leaf(x._node)}
            size = sum(array.size * array.dtype.itemsize for key, array in arrays.items() if key not in self._counted)
            self._counted.update(arrays)
            self.costs[self._newest.name].saved += size
            note(self._newest, saved=size)
        self._newest, self._since = newest, perf_counter()

    def recorded(self, node: Node, result: Array) -> None:
        seconds, cost = perf_counter() - self._since, self.costs[node.name]
        cost.calls, cost.forward = cost.calls + 1, cost.forward + seconds
        note(node, forward=seconds)
        self._restart(node)

    def entering(self, node: Node, grad: Any) -> None:
        self._restart()

    def leaving(self, node: Node, totals: list[Any]) -> None:
        if node.edges:
            seconds = perf_counter() - self._since
            self.costs[node.name].backward += seconds
            note(node, backward=seconds)
        self._restart()

    def table(self, sort_by: str = "time", row_limit: int | None = None) -> str:
        """One row for each kind of op, with the largest "time" or "memory" first."""
        if sort_by not in ("time", "memory"):
            raise ValueError(f"sort_by must be one of 'time', 'memory', but got {sort_by!r}")
        ranked = sorted(
            self.costs.items(), key=lambda x: -(x[1].saved if sort_by == "memory" else x[1].forward + x[1].backward)
        )
        total = Cost(*map(sum, zip(*[astuple(cost) for _, cost in ranked])))
        rows = [("op", "calls", "forward", "backward", "saved")]
        for name, cost in [*ranked[:row_limit], ("total", total)]:
            rows.append(
                (
                    name,
                    str(cost.calls),
                    format_seconds(cost.forward),
                    format_seconds(cost.backward),
                    format_bytes(cost.saved),
                )
            )
        width = max(len(row[0]) for row in rows)
        return "\n".join(name.ljust(width) + "".join(cell.rjust(12) for cell in cells) for name, *cells in rows)

    __str__ = table
