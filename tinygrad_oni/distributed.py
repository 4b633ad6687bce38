"""Communication between the processes that `mpiexec` starts. Needs the `mpi` extra."""

import array
import atexit
import contextlib
import enum
import importlib.util
import os
import sys
import time
from types import TracebackType
from typing import Any, NoReturn

from . import backend
from .arrays import are_equal
from .autograd.mode import no_grad
from .backend.types import INDEX
from .ops.arguments import expect_choice
from .tensor import Tensor, wrap

_yield_core = getattr(os, "sched_yield", lambda: time.sleep(0))
_FAREWELL = 1  # the tag of the message in which a rank that exits says how many collectives it has done


class ReduceOp(enum.Enum):
    SUM, AVG, PRODUCT, MIN, MAX = range(5)


class _Group:
    def __init__(self) -> None:
        try:
            from mpi4py import MPI
        except (ImportError, RuntimeError) as error:
            raise RuntimeError(
                f'running on several processes needs the extra: pip install ".[mpi]" ({error})'
            ) from None
        self.world = MPI.COMM_WORLD.Dup()
        self.rank, self.size = self.world.rank, self.world.size
        if self.size == 1 and (launched := _launched_size() or 1) > 1:
            raise RuntimeError(
                f"mpiexec started {launched} processes, but they run alone: it is from another MPI than mpi4py's"
            )
        self.operations = dict(zip(ReduceOp, (MPI.SUM, MPI.SUM, MPI.PROD, MPI.MIN, MPI.MAX)))
        self.in_place, self.done, self.departed = MPI.IN_PLACE, 0, dict[int, int]()
        self._share_cores(self.world.Split_type(MPI.COMM_TYPE_SHARED))

    @staticmethod
    def _share_cores(host: Any) -> None:
        """The launcher may have given each rank cores of its own already."""
        cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else {0}
        rivals = sum(not cores.isdisjoint(theirs) for theirs in host.allgather(cores))
        if backend.requested_threads() is None:
            backend.set_num_threads(max(1, backend.get_num_threads() // rivals))

    def wait(self, request: Any) -> None:
        """Polls, so that Ctrl-C works and a rank that has left is noticed."""
        self.done += 1
        while not request.Test():
            while message := self.world.improbe(tag=_FAREWELL):
                self.departed.update(message.recv())
            if gone := [rank for rank, done in self.departed.items() if done < self.done]:
                raise RuntimeError(f"rank {gone[0]} has exited, so rank {self.rank} would wait for it forever")
            _yield_core()

    def leave(self) -> None:
        for rank in set(range(self.size)) - {self.rank}:
            self.world.send({self.rank: self.done}, rank, _FAREWELL)
        while len(self.departed) < self.size - 1:
            if message := self.world.improbe(tag=_FAREWELL):
                self.departed.update(message.recv())
            else:
                time.sleep(0.005)


_group: _Group | None = None


def _current() -> _Group:
    if _group is None:
        raise RuntimeError("call distributed.init_process_group() first")
    return _group


def _launched_size() -> int | None:
    """The number of processes by the launcher's word. It is None if that tells MPI alone, through a connection."""
    sizes = [int(os.environ[name]) for name in ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE") if name in os.environ]
    return sizes[0] if sizes else None if os.environ.keys() & {"PMI_PORT", "PMI_FD", "PMIX_RANK"} else 1


def launched_with_others() -> bool:
    """Whether a launcher may have started this process as one of several."""
    return _launched_size() != 1


def init_process_group(backend: str | None = None) -> None:
    """Join the other ranks, share the host's cores with those on it, and make an uncaught exception end them all."""
    global _group
    expect_choice("backend", backend, None, "mpi")
    if _group is not None:
        raise RuntimeError("the process group is initialised already")
    _group, report = _Group(), sys.excepthook

    def report_and_abort(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        report(kind, error, trace)
        if _group is not None and _group.size > 1:
            abort()

    sys.excepthook = report_and_abort
    atexit.register(destroy_process_group)


def destroy_process_group() -> None:
    """Waits for the other ranks to do the same. It also happens at exit."""
    global _group
    group, _group = _group, None
    if group is not None:
        group.leave()


def abort(status: int = 1) -> NoReturn:
    """End every rank at once."""
    for stream in sys.stdout, sys.stderr:
        with contextlib.suppress(OSError):
            stream.flush()
    time.sleep(0.2)  # the launcher drops output that it has not passed on yet
    _current().world.Abort(status)
    raise SystemExit(status)


def is_available() -> bool:
    return importlib.util.find_spec("mpi4py") is not None


def is_initialized() -> bool:
    return _group is not None


def get_rank() -> int:
    return int(_current().rank)


def get_world_size() -> int:
    return int(_current().size)


def barrier() -> None:
    _current().wait(_current().world.Ibarrier())


def _check_agreement(tensor: Tensor) -> None:
    """MPI would read or write past the end of a buffer if the ranks disagreed on its size."""
    group, code = _current(), tensor.numel() * 256 + ord(tensor._array.dtype.char)
    extremes = array.array("q", [code, -code])
    group.wait(group.world.Iallreduce(group.in_place, extremes, group.operations[ReduceOp.MAX]))
    if extremes[0] != -extremes[1]:
        raise RuntimeError(
            f"the ranks' tensors differ in size or dtype: rank {group.rank} has {tensor.dtype} {tensor.shape}"
        )


@no_grad()
def all_reduce(tensor: Tensor, op: ReduceOp = ReduceOp.SUM) -> None:
    """Overwrite the tensor on every rank with the combination of all of them."""
    _check_agreement(tensor)
    group, values = _current(), backend.row_major_copy(tensor._array)
    values = backend.copy(values, INDEX) if values.dtype == bool else values
    group.wait(group.world.Iallreduce(group.in_place, backend.to_numpy(values), group.operations[op]))
    tensor.copy_(wrap(values) / group.size if op is ReduceOp.AVG else wrap(values))


@no_grad()
def broadcast(tensor: Tensor, src: int) -> None:
    """Overwrite the tensor on every rank with that of rank `src`."""
    group, values = _current(), backend.row_major_copy(tensor._array)
    if not 0 <= src < group.size:
        raise ValueError(f"there is no rank {src} among {group.size}")
    _check_agreement(tensor)
    group.wait(group.world.Ibcast(backend.to_numpy(values), src))
    if not are_equal(values, tensor._array):  # a needless write would spoil graphs that saved the tensor
        tensor.copy_(wrap(values))
