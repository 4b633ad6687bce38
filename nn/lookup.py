"""Layers whose one parameter is a table: of vectors, or of slopes."""

import tinygrad_oni as oni
from tinygrad_oni import Tensor
from tinygrad_oni.devices import DeviceLike
from tinygrad_oni.dtypes import DTypeLike

from . import functional as F, init
from .module import Module
from .parameter import Parameter


class Embedding(Module):
    """Indices (...) to vectors (..., embedding_dim). The row `padding_idx` starts at zero and is not trained."""

    _printed = "num_embeddings", "embedding_dim", "padding_idx"

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        *,
        device: DeviceLike = None,
        dtype: DTypeLike | None = None,
        _weight: Tensor | None = None,
    ) -> None:
        self.num_embeddings, self.embedding_dim, self.padding_idx = num_embeddings, embedding_dim, padding_idx
        self.max_norm, self.norm_type, self.scale_grad_by_freq = max_norm, norm_type, scale_grad_by_freq
        self.weight = Parameter(
            oni.empty(num_embeddings, embedding_dim, device=device, dtype=dtype) if _weight is None else _weight
        )
        if _weight is None:
            self.reset_parameters()

    @classmethod
    def from_pretrained(cls, embeddings: Tensor, freeze: bool = True, padding_idx: int | None = None) -> Embedding:
        rows, columns = embeddings.shape
        return cls(rows, columns, padding_idx, _weight=embeddings).requires_grad_(not freeze)

    def reset_parameters(self) -> None:
        init.normal_(self.weight)
        if self.padding_idx is not None:
            self.weight.detach()[self.padding_idx] = 0

    def forward(self, input: Tensor) -> Tensor:
        return F.embedding(input, self.weight, self.padding_idx, self.max_norm, self.norm_type, self.scale_grad_by_freq)


class PReLU(Module):
    """A leaky ReLU that learns one slope, or one for each channel."""

    _printed = ("num_parameters",)

    def __init__(
        self, num_parameters: int = 1, init: float = 0.25, device: DeviceLike = None, dtype: DTypeLike | None = None
    ) -> None:
        self.num_parameters, self.init = num_parameters, init
        self.weight = Parameter(oni.empty(num_parameters, device=device, dtype=dtype))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        init.constant_(self.weight, self.init)

    def forward(self, input: Tensor) -> Tensor:
        return F.prelu(input, self.weight)
