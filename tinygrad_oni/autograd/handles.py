"""Hooks are kept in dicts, in the order of their calls. A handle takes one out again."""

from typing import Any, Self

from .node import tick


class RemovableHandle:
    """For the hook that is stored under `id`. It goes through `remove()`, or at the end of a `with` block."""

    def __init__(self, hooks_dict: dict[int, Any], *, extra_dict: Any = None) -> None:
        extras = [extra_dict] if isinstance(extra_dict, dict) else extra_dict or []
        self.id, self._dicts = tick(), [hooks_dict, *extras]
        while self.id in hooks_dict:  # the hooks may come from another process
            self.id = tick()

    def remove(self) -> None:
        for entries in self._dicts:
            entries.pop(self.id, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()


def add_hook(hooks: dict[int, Any], hook: Any, prepend: bool = False, extra_dict: Any = None) -> RemovableHandle:
    handle = RemovableHandle(hooks, extra_dict=extra_dict)
    hooks[handle.id] = hook
    for earlier in list(hooks)[:-1] if prepend else ():
        hooks[earlier] = hooks.pop(earlier)
    return handle
