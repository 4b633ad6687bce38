"""From examples to a batch."""

import copy
from collections.abc import Mapping, MutableMapping, MutableSequence, Sequence
from typing import Any

import numpy as np

from ... import dtypes
from ...ops.creation import as_tensor, tensor
from ...ops.pieces import stack
from ...overrides import overridable
from ...tensor import Tensor

_stack = overridable(stack)


def _mapping_like(model: Mapping[Any, Any], entries: dict[Any, Any]) -> Any:
    """Of the model's class, and with its attributes, where that can be done."""
    if isinstance(model, MutableMapping):
        twin = copy.copy(model)
        twin.update(entries)
        return twin
    try:
        return type(model)(entries)  # type: ignore[call-arg]
    except TypeError:
        return entries


def _sequence_like(model: Sequence[Any], items: list[Any]) -> Any:
    """The same for a sequence. A plain tuple becomes a list."""
    if isinstance(model, tuple):
        return type(model)(*items) if hasattr(model, "_fields") else items
    if isinstance(model, MutableSequence):
        twin = copy.copy(model)
        for place, item in enumerate(items):
            twin[place] = item
        return twin
    try:
        return type(model)(items)  # type: ignore[call-arg]
    except TypeError:
        return items


def default_collate(batch: Sequence[Any]) -> Any:
    """Stack the examples' tensors, arrays and numbers, and keep the containers around them."""
    first = batch[0]
    if isinstance(first, Tensor):
        return _stack(list(batch))
    if isinstance(first, str | bytes):
        return batch
    if isinstance(first, np.ndarray):
        if len({np.shape(example) for example in batch}) > 1:
            raise RuntimeError("the arrays of a batch differ in shape: pass a collate_fn that pads them")
        return as_tensor(np.array(batch))
    if isinstance(first, np.generic | int | float):
        return tensor(list(batch), dtype=dtypes.float64 if type(first) is float else None)
    if isinstance(first, Mapping):
        return _mapping_like(first, {key: default_collate([example[key] for example in batch]) for key in first})
    if isinstance(first, Sequence):
        if len({len(example) for example in batch}) > 1:
            raise RuntimeError("the examples of a batch differ in length: pass a collate_fn that pads them")
        return _sequence_like(first, [default_collate(field) for field in zip(*batch)])
    raise TypeError(f"cannot batch examples of type {type(first).__name__}: convert them, or pass a collate_fn")


def default_convert(data: Any) -> Any:
    """One example, with its arrays of numbers as tensors."""
    if isinstance(data, np.ndarray | np.generic):
        return as_tensor(data) if data.dtype.kind in "biuf" else data
    if isinstance(data, Mapping):
        return _mapping_like(data, {key: default_convert(item) for key, item in data.items()})
    if isinstance(data, Sequence) and not isinstance(data, str | bytes):
        return _sequence_like(data, [default_convert(item) for item in data])
    return data
