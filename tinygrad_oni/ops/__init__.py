"""The primitives, one file per family, each forward beside its derivative."""
