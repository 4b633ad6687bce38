"""Limiting gradients before a step."""

from collections.abc import Iterable

import tinygrad_oni as oni
from tinygrad_oni import Tensor, no_grad
from tinygrad_oni.autograd.api import as_tuple


def _gradients(parameters: Tensor | Iterable[Tensor]) -> list[Tensor]:
    return [parameter.grad for parameter in as_tuple(parameters) if parameter.grad is not None]


@no_grad()
def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor], max_norm: float, norm_type: float = 2.0, error_if_nonfinite: bool = False
) -> Tensor:
    """Scale all gradients alike, so that their joint norm is at most `max_norm`. Returns the norm from before."""
    gradients, order = _gradients(parameters), float(norm_type)
    total = oni.stack([gradient.norm(order) for gradient in gradients]).norm(order) if gradients else oni.tensor(0.0)
    if error_if_nonfinite and not total.isfinite():
        raise RuntimeError(f"the gradients' norm is {total.item()}, so they cannot be clipped")
    factor = (max_norm / (total + 1e-6)).item()
    for gradient in () if factor >= 1 else gradients:
        gradient.mul_(factor)
    return total


@no_grad()
def clip_grad_value_(parameters: Tensor | Iterable[Tensor], clip_value: float) -> None:
    """Clamp each element of each gradient to [-clip_value, clip_value]."""
    for gradient in _gradients(parameters):
        gradient.clamp_(-clip_value, clip_value)
