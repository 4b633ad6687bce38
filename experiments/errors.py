"""The error that the `oni` command shows as one line, without a traceback."""


class RunError(Exception):
    """Something that the user can put right: a path, a file or a setting."""
