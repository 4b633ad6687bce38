"""Multi-head attention, and the transformer encoder."""

import copy
from collections.abc import Callable

import tinygrad_oni as oni
from tinygrad_oni import Tensor
from tinygrad_oni.devices import DeviceLike
from tinygrad_oni.dtypes import DTypeLike
from tinygrad_oni.ops.arguments import expect_choice

from . import functional as F, init
from .containers import ModuleList
from .functional.attention import as_bias, attention_weights, causal_bias
from .linear import Linear
from .module import Module
from .normalization import LayerNorm
from .parameter import Parameter
from .stateless import Dropout


class MultiheadAttention(Module):
    """Attention from queries (L, N, embed_dim) to keys (S, N, kdim) and values (S, N, vdim).

    N comes first with `batch_first`, and may be left out. Bool masks are True where attention is not allowed.
    """

    _printed = "embed_dim", "num_heads", "dropout", "batch_first"

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        *,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        device: DeviceLike = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        if num_heads < 1 or embed_dim % num_heads:
            raise ValueError(f"embed_dim {embed_dim} cannot be divided among {num_heads} heads")
        self.embed_dim, self.num_heads, self.head_dim = embed_dim, num_heads, embed_dim // num_heads
        self.kdim, self.vdim, self.dropout, self.batch_first = (
            kdim or embed_dim,
            vdim or embed_dim,
            dropout,
            batch_first,
        )
        sizes = {f"{name}_proj_weight": size for name, size in zip("qkv", (embed_dim, self.kdim, self.vdim))}
        separate = {name: (embed_dim, size) for name, size in sizes.items()}
        shapes = {"in_proj_weight": (3 * embed_dim, embed_dim)} if len(set(sizes.values())) == 1 else separate
        for name in "in_proj_weight", *separate:
            self.register_parameter(name, Parameter(oni.empty(shapes[name], dtype=dtype)) if name in shapes else None)
        self.register_parameter("in_proj_bias", Parameter(oni.empty(3 * embed_dim, dtype=dtype)) if bias else None)
        self.out_proj = Linear(embed_dim, embed_dim, bias, device, dtype)
        self._reset_parameters()

    def _reset_parameters(self) -> None:
        for weight in self.in_proj_weight, self.q_proj_weight, self.k_proj_weight, self.v_proj_weight:
            if weight is not None:
                init.xavier_uniform_(weight)
        for bias in self.in_proj_bias, self.out_proj.bias:
            if bias is not None:
                init.zeros_(bias)

    def _heads(self, query: Tensor, key: Tensor, value: Tensor) -> list[Tensor]:
        """The projections, each as (N, heads, length, head_dim)."""
        weight, bias = self.in_proj_weight, self.in_proj_bias
        if weight is not None and query is key is value:
            projections = oni.chunk(F.linear(query, weight, bias), 3, -1)
        else:
            weights = (
                [getattr(self, f"{name}_proj_weight") for name in "qkv"] if weight is None else oni.chunk(weight, 3)
            )
            projections = tuple(
                map(F.linear, (query, key, value), weights, [None] * 3 if bias is None else oni.chunk(bias, 3))
            )
        split = [x.unflatten(-1, (self.num_heads, self.head_dim)) for x in projections]
        return [
            x.transpose(0, 1)[None] if x.ndim == 3 else x.permute((0, 2, 1, 3) if self.batch_first else (1, 2, 0, 3))
            for x in split
        ]

    def _bias(
        self, q: Tensor, k: Tensor, attn_mask: Tensor | None, padding_mask: Tensor | None, is_causal: bool
    ) -> Tensor | None:
        (batch, heads, queries, _), keys = q.shape, k.shape[2]
        bias = causal_bias(queries, keys, q) if is_causal else None
        if attn_mask is not None:
            if attn_mask.shape not in ((queries, keys), (batch * heads, queries, keys)):
                raise RuntimeError(
                    f"attn_mask must be {queries, keys} or {batch * heads, queries, keys}, but is {attn_mask.shape}"
                )
            bias = as_bias(
                attn_mask if attn_mask.ndim == 2 else attn_mask.unflatten(0, (batch, heads)), q, true_blocks=True
            )
        if padding_mask is None:
            return bias
        if padding_mask.shape[-1:] != (keys,) or padding_mask.numel() != batch * keys:
            raise RuntimeError(f"key_padding_mask must be {batch, keys}, but is {padding_mask.shape}")
        padding = as_bias(padding_mask.reshape(batch, 1, 1, keys), q, true_blocks=True)
        return padding if bias is None else bias + padding

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        if not (query.ndim == key.ndim in (2, 3) and key.shape[:-1] == value.shape[:-1]):
            raise RuntimeError(f"cannot attend from shape {query.shape} to keys {key.shape} and values {value.shape}")
        q, k, v = self._heads(query, key, value)
        weights = attention_weights(q, k, self._bias(q, k, attn_mask, key_padding_mask, is_causal))
        weights = F.dropout(weights, self.dropout, self.training)
        merged = (weights @ v).permute((0, 2, 1, 3) if self.batch_first else (2, 0, 1, 3)).reshape(query.shape)
        if not need_weights:
            return self.out_proj(merged), None
        weights = weights.mean(1) if average_attn_weights else weights
        return self.out_proj(merged), weights if query.ndim == 3 else weights.squeeze(0)


class TransformerEncoderLayer(Module):
    """Self-attention and a two-layer network, each with a residual connection and a LayerNorm after it, or before."""

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str | Callable[[Tensor], Tensor] = "relu",
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        device: DeviceLike = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        if isinstance(activation, str):
            expect_choice("activation", activation, "relu", "gelu")
        self.self_attn = MultiheadAttention(
            d_model, nhead, dropout, bias, batch_first=batch_first, device=device, dtype=dtype
        )
        self.linear1, self.dropout = Linear(d_model, dim_feedforward, bias, device, dtype), Dropout(dropout)
        self.linear2 = Linear(dim_feedforward, d_model, bias, device, dtype)
        self.norm1, self.norm2 = (LayerNorm(d_model, layer_norm_eps, bias=bias, dtype=dtype) for _ in range(2))
        self.dropout1, self.dropout2, self.norm_first = Dropout(dropout), Dropout(dropout), norm_first
        self.activation = getattr(F, activation) if isinstance(activation, str) else activation

    def forward(
        self,
        src: Tensor,
        src_mask: Tensor | None = None,
        src_key_padding_mask: Tensor | None = None,
        is_causal: bool = False,
    ) -> Tensor:
        def attend(x: Tensor) -> Tensor:
            return self._sa_block(x, src_mask, src_key_padding_mask, is_causal=is_causal)

        for block, norm in (attend, self.norm1), (self._ff_block, self.norm2):
            src = src + block(norm(src)) if self.norm_first else norm(src + block(src))
        return src

    def _sa_block(
        self, x: Tensor, attn_mask: Tensor | None, key_padding_mask: Tensor | None, is_causal: bool = False
    ) -> Tensor:
        masks = {"attn_mask": attn_mask, "key_padding_mask": key_padding_mask, "is_causal": is_causal}
        attended: Tensor = self.dropout1(self.self_attn(x, x, x, need_weights=False, **masks)[0])
        return attended

    def _ff_block(self, x: Tensor) -> Tensor:
        transformed: Tensor = self.dropout2(self.linear2(self.dropout(self.activation(self.linear1(x)))))
        return transformed


class TransformerEncoder(Module):
    """Copies of one layer in turn, and then `norm`. Padded positions are computed like any others."""

    def __init__(
        self, encoder_layer: Module, num_layers: int, norm: Module | None = None, enable_nested_tensor: bool = False
    ) -> None:
        if enable_nested_tensor:
            raise ValueError("there are no nested tensors: leave enable_nested_tensor out")
        self.layers, self.num_layers, self.norm = (
            ModuleList(copy.deepcopy(encoder_layer) for _ in range(num_layers)),
            num_layers,
            norm,
        )

    def forward(
        self,
        src: Tensor,
        mask: Tensor | None = None,
        src_key_padding_mask: Tensor | None = None,
        is_causal: bool | None = None,
    ) -> Tensor:
        for layer in self.layers:
            src = layer(src, src_mask=mask, src_key_padding_mask=src_key_padding_mask, is_causal=bool(is_causal))
        return src if self.norm is None else self.norm(src)
