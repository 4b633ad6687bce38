"""Training one model on several processes."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

import tinygrad_oni as oni
from tinygrad_oni import Tensor, distributed, no_grad
from tinygrad_oni.autograd.mode import state
from tinygrad_oni.autograd.record import tensors_in

from .module import Module


class DistributedDataParallel(Module):
    """Starts every rank from rank 0's weights, and averages the gradients over the ranks at the end of backward.

    A parameter that some ranks do not use counts as having zero gradient there, and one that none use keeps
    `grad=None`. That is always so, which serves any value of `find_unused_parameters` and `static_graph`.
    """

    def __init__(
        self,
        module: Module,
        device_ids: None = None,
        output_device: None = None,
        dim: int = 0,
        broadcast_buffers: bool | None = None,
        init_sync: bool = True,
        process_group: None = None,
        bucket_cap_mb: float | None = None,
        find_unused_parameters: bool = False,
        *,
        gradient_as_bucket_view: bool = False,
        static_graph: bool = False,
        forward_sync_buffers: bool | None = None,
    ) -> None:
        """`broadcast_buffers=False` never shares the buffers, and `forward_sync_buffers=False` only now."""
        if device_ids or output_device is not None or dim or process_group is not None:
            raise ValueError(
                "a model on the CPU takes no device_ids, output_device or dim, and there is one process group"
            )
        shares_buffers = broadcast_buffers is None or broadcast_buffers
        self.module, self.bucket_bytes = module, (bucket_cap_mb or 25) * 2**20
        self.broadcast_buffers = shares_buffers if forward_sync_buffers is None else forward_sync_buffers
        self.gradient_as_bucket_view, self.require_backward_grad_sync = gradient_as_bucket_view, True
        self.parameters_to_ignore = set(getattr(module, "_ddp_params_and_buffers_to_ignore", ()))
        if init_sync:
            buffers = module.named_buffers() if shares_buffers or self.broadcast_buffers else ()
            for tensor in self._shared([*module.named_parameters(), *buffers]):
                distributed.broadcast(tensor, 0)

    def _shared(self, named: Iterable[tuple[str, Tensor]]) -> list[Tensor]:
        return [tensor for name, tensor in named if name not in self.parameters_to_ignore]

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
        for buffer in self._shared(self.module.named_buffers()) if synchronised and self.broadcast_buffers else ():
            distributed.broadcast(buffer, 0)
        output = self.module(*arguments, **options)
        if synchronised and not (tensors := tensors_in(output)):
            raise TypeError(
                f"found no tensor in the module's {type(output).__name__}, so no gradient would be averaged"
            )
        for tensor in tensors if synchronised else ():
            if tensor.requires_grad:
                tensor.register_hook(lambda _: state.after_backward.update({id(self): self._average_gradients}))
        return output

    def _buckets(self, parameters: list[Tensor]) -> Iterator[list[Tensor]]:
        bucket, size = list[Tensor](), 0
        for parameter in parameters:
            if bucket and (
                size + parameter.numel() * parameter.element_size() > self.bucket_bytes
                or parameter.dtype is not bucket[0].dtype
            ):
                yield bucket
                bucket, size = [], 0
            bucket.append(parameter)
            size += parameter.numel() * parameter.element_size()
        yield from [bucket] if bucket else []

    @no_grad()
    def _average_gradients(self) -> None:
        for bucket in self._buckets([x for x in self._shared(self.module.named_parameters()) if x.requires_grad]):
            used = bucket[0].new_tensor([parameter.grad is not None for parameter in bucket])
            flat = oni.cat([used, *[(oni.zeros_like(p) if p.grad is None else p.grad).flatten() for p in bucket]])
            distributed.all_reduce(flat, distributed.ReduceOp.AVG)
            used, *pieces = oni.split(flat, [len(bucket), *[parameter.numel() for parameter in bucket]])
            for parameter, piece, share in zip(bucket, pieces, used.tolist()):
                grad = piece.view(parameter.shape)
                parameter.grad = None if not share else grad if self.gradient_as_bucket_view else grad.clone()
