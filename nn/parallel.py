"""Training one model on several processes."""

import contextlib
from collections.abc import Iterator
from typing import Any

import tinygrad_oni as oni
from tinygrad_oni import Tensor, distributed, no_grad
from tinygrad_oni.autograd.mode import state
from tinygrad_oni.autograd.record import tensors_in

from .module import Module


class DistributedDataParallel(Module):
    """Starts every rank from rank 0's weights, and averages the gradients over the ranks at the end of backward.

    A parameter that some ranks do not use counts as having zero gradient there, and one that none use keeps
    `grad=None`. That is always so, whatever `find_unused_parameters` says.
    """

    def __init__(
        self,
        module: Module,
        *,
        broadcast_buffers: bool = True,
        bucket_cap_mb: float = 25,
        find_unused_parameters: bool = True,
    ) -> None:
        self.module, self.broadcast_buffers, self.bucket_bytes = module, broadcast_buffers, bucket_cap_mb * 2**20
        self.require_backward_grad_sync = True
        for tensor in *module.parameters(), *module.buffers():
            distributed.broadcast(tensor, 0)

    @contextlib.contextmanager
    def no_sync(self) -> Iterator[None]:
        """Gradients of forward passes in this block add up locally, and are averaged with the next one outside it."""
        before, self.require_backward_grad_sync = self.require_backward_grad_sync, False
        try:
            yield
        finally:
            self.require_backward_grad_sync = before

    def forward(self, *arguments: Any, **options: Any) -> Any:
        # Without gradients nothing is exchanged, so one rank can evaluate alone.
        synchronised = self.require_backward_grad_sync and oni.is_grad_enabled()
        for buffer in self.module.buffers() if synchronised and self.broadcast_buffers else ():
            distributed.broadcast(buffer, 0)
        output = self.module(*arguments, **options)
        for tensor in tensors_in(output) if synchronised else ():
            if tensor.requires_grad:
                tensor.register_hook(lambda _: state.after_backward.update({id(self): self._average_gradients}))
        return output

    def _buckets(self, parameters: list[Tensor]) -> Iterator[list[Tensor]]:
        bucket, size = list[Tensor](), 0
        for parameter in parameters:
            if bucket and (
                size + parameter._array.nbytes > self.bucket_bytes or parameter.dtype is not bucket[0].dtype
            ):
                yield bucket
                bucket, size = [], 0
            bucket.append(parameter)
            size += parameter._array.nbytes
        yield from [bucket] if bucket else []

    @no_grad()
    def _average_gradients(self) -> None:
        for bucket in self._buckets([parameter for parameter in self.module.parameters() if parameter.requires_grad]):
            used = bucket[0].new_tensor([parameter.grad is not None for parameter in bucket])
            flat = oni.cat([used, *[(oni.zeros_like(p) if p.grad is None else p.grad).flatten() for p in bucket]])
            distributed.all_reduce(flat, distributed.ReduceOp.AVG)
            used, *pieces = oni.split(flat, [len(bucket), *[parameter.numel() for parameter in bucket]])
            for parameter, piece, share in zip(bucket, pieces, used.tolist()):
                parameter.grad = piece.view(parameter.shape).clone() if share else None
