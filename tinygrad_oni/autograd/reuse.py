"""Computing a function of parameters once for as long as they stay the same, with or without a graph."""

from collections.abc import Callable, Sequence
from typing import Any

from .. import backend
from ..arrays import are_equal
from ..backend.types import Array
from ..tensor import Tensor
from .engine import modified_error
from .mode import state
from .node import Node
from .observers import Observer
from .record import Absent, is_recorded


def _refuse(node: Node) -> Tensor:
    raise modified_error(node, "a weight")


OUTDATED = Absent(_refuse)


class _Fingerprint:
    """Tells whether a tensor still holds what it held."""

    def __init__(self, tensor: Tensor) -> None:
        self.tensor, self.array, self.storage = tensor, tensor._array, tensor._own_storage()
        self.written, self.node = self.storage.written, tensor._current_node()
        # Writes through NumPy leave no trace, so then the values themselves have to be compared.
        self.values = backend.copy(self.array) if self.storage.seen_by_numpy else None

    def matches(self, tensor: Tensor) -> bool:
        if tensor._array is not self.array or tensor._current_node() is not self.node or self.was_written():
            return False
        return not self.storage.seen_by_numpy or (self.values is not None and are_equal(self.array, self.values))

    def was_written(self) -> bool:
        return self.storage.written != self.written


class _Entry(Observer):
    def __init__(self, key: Any, sources: Sequence[Tensor], compute: Callable[[], Sequence[Any]]) -> None:
        self.key, self.nodes = key, list[Node]()
        with self:
            self.results = compute()
        self.sources = [_Fingerprint(source) for source in sources]
        self.outputs = [_Fingerprint(result) for result in self.results if result is not None]

    def recorded(self, node: Node, result: Array) -> None:
        self.nodes.append(node)

    def share_graph(self) -> bool:
        """Keep backward from freeing it, now that a second graph builds on it. Says if that was still possible."""
        if self.nodes and not self.nodes[0].is_reused:
            if any(type(saved) is Absent for node in self.nodes for edge in node.edges for saved in edge.saved):
                return False
            for node in self.nodes:
                node.is_reused = True
        return True

    def serves(self, key: Any, sources: Sequence[Tensor]) -> bool:
        same_sources = len(sources) == len(self.sources) and all(map(_Fingerprint.matches, self.sources, sources))
        return key == self.key and same_sources and all(output.matches(output.tensor) for output in self.outputs)

    def release(self) -> None:
        """Once the weight has changed, backward would refuse this graph, which a stored loss may keep alive."""
        for node in self.nodes if self.nodes and self.nodes[0].is_reused and self.sources[0].was_written() else ():
            for edge in node.edges:
                if any(isinstance(saved, Tensor) for saved in edge.saved):
                    edge.saved = (OUTDATED,)


class Reused:
    """Remembers one result. A copy starts empty."""

    _entry: _Entry | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Reused, ()

    def get(self, settings: Any, sources: Sequence[Tensor], compute: Callable[[], Sequence[Any]]) -> Sequence[Any]:
        """`compute()`, whose tensors depend only on the settings and the sources, the first of which it saves."""
        recorded, entry = is_recorded(*sources), self._entry
        if recorded and state.observers:  # a checkpoint or a profiler must see the same ops on every call
            return compute()
        if entry is None or not (entry.serves((settings, recorded), sources) and entry.share_graph()):
            self._entry = None
            if entry is not None:
                entry.release()
            del entry  # so that its memory can be used again
            entry = self._entry = _Entry((settings, recorded), sources, compute)
        return entry.results
