"""Data loading, checkpointing and files."""

from typing import TYPE_CHECKING

from .._lazy import lazy_attributes

if TYPE_CHECKING:
    from . import checkpoint as checkpoint, data as data

__getattr__, __dir__ = lazy_attributes(__name__, {}, ["checkpoint", "data"])
