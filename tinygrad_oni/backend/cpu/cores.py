"""How many threads this process should compute with."""

import contextlib
import math
import os
from collections.abc import Iterator
from pathlib import Path


def requested_threads() -> int | None:
    """By OMP_NUM_THREADS, which lists one count for each level of nesting."""
    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return int(outermost) or None if outermost.isdecimal() else None


def available_cores(root: Path = Path("/")) -> int:
    """Those that the process may run on, or fewer if a container gives it less time than they have."""
    return min([os.process_cpu_count() or 1, *[math.ceil(quota) for quota in _quotas(root)]])


def _quotas(root: Path) -> Iterator[float]:
    """The limits of this process's control group on Linux, and of those around it, in cores."""
    for folder, files in _control_groups(root):
        with contextlib.suppress(OSError, ValueError):  # no such file, or "max"
            quota, period = map(int, " ".join([(folder / name).read_text() for name in files]).split())
            if quota > 0:
                yield quota / period


def _control_groups(root: Path) -> Iterator[tuple[Path, list[str]]]:
    listing = root / "proc/self/cgroup"
    for line in os.fsdecode(listing.read_bytes()).splitlines() if os.access(listing, os.R_OK) else ():
        _, controllers, path = line.split(":", 2)
        if not controllers or "cpu" in controllers.split(","):
            files = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]  # version 1 or 2
            group = Path(path.lstrip("/"))
            for level in group, *group.parents:
                yield root / "sys/fs/cgroup" / controllers / level, files
