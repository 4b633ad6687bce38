"""An op with a hand-written backward, under test."""

from typing import Any

import tinygrad_oni as torch  # or: import torch


class Swish(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: torch.Tensor, beta: torch.Tensor) -> torch.Tensor:
        ctx.save_for_backward(x, beta)
        return x * torch.sigmoid(beta * x)

    @staticmethod
    def backward(ctx: Any, grad: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        x, beta = ctx.saved_tensors
        gate = torch.sigmoid(beta * x)
        slope = gate * (1 - gate) * x
        return grad * (gate + beta * slope), grad * x * slope


torch.manual_seed(0)
inputs = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in [(2, 3), (3,)]]
print("first derivative:", torch.autograd.gradcheck(Swish.apply, inputs))
print("second derivative:", torch.autograd.gradgradcheck(Swish.apply, inputs))

if hasattr(torch.testing, "check_gradients"):  # searches shapes, values and layouts, and raises at a fault
    torch.testing.check_gradients(Swish)
