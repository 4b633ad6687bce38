"""Data loading, checkpointing and files."""

lazy from . import checkpoint as checkpoint, data as data
