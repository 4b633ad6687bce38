"""Data loading, checkpointing and files."""
