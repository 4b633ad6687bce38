"""Attention."""

import math

import tinygrad_oni as oni
from tinygrad_oni import Tensor
from tinygrad_oni.ops.arguments import setting
from tinygrad_oni.ops.matmul import product

from .dropout import dropout

__all__ = ["scaled_dot_product_attention"]


def as_bias(mask: Tensor, like: Tensor, *, true_blocks: bool) -> Tensor:
    """A mask as numbers to add to the scores."""
    if mask.is_floating_point():
        return mask.to(like.dtype)
    if mask.dtype is not oni.bool:
        raise RuntimeError(f"an attention mask must be bool or float, but is {mask.dtype}: convert it with bool()")
    return like.new_zeros(mask.shape).masked_fill(mask if true_blocks else ~mask, -math.inf)


def causal_bias(queries: int, keys: int, like: Tensor) -> Tensor:
    return like.new_full((queries, keys), -math.inf).triu(1)


def attention_weights(query: Tensor, key: Tensor, bias: Tensor | None, scale: float | None = None) -> Tensor:
    """softmax(scale query @ key.mT + bias). A query that may see no key gets zeros."""
    scale = 1 / math.sqrt(query.shape[-1] or 1) if scale is None else setting("scale", scale)
    blind = None if bias is None else (bias == -math.inf).all(-1, keepdim=True)
    if bias is None or blind is None or not blind.any():
        return product(query, key, bias, flip_b=True, alpha=scale).softmax(-1)
    return (
        attention_weights(query, key, bias.masked_fill(blind, 0), scale).masked_fill(blind, 0)
        if key.shape[-2]
        else query @ key.mT
    )


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """For queries (..., L, E), keys (..., S, E) and values (..., S, V). A bool mask is True where they may meet."""
    if min(query.ndim, key.ndim, value.ndim) < 2 or (is_causal and attn_mask is not None):
        raise RuntimeError(
            "attention needs inputs of at least 2 dimensions, and at most one of attn_mask and is_causal"
        )
    if enable_gqa:
        key, value = (x.repeat_interleave(query.shape[-3] // x.shape[-3], -3) for x in (key, value))
    bias = causal_bias(query.shape[-2], key.shape[-2], query) if is_causal else None
    bias = bias if attn_mask is None else as_bias(attn_mask, query, true_blocks=False)
    return dropout(attention_weights(query, key, bias, scale), dropout_p) @ value
