"""One training step on each engine. Each `Engine` imports its library only when it is made."""

import math

import numpy as np
from workloads import ITERATIONS

LEARNING_RATE = {
    "sgd": 1e-3,
    "momentum": 1e-4,
    "adam": 1e-5,
}  # small, so that the work stays the same as the loss falls
SCALE = math.sqrt(2)


def paper_form(xp, z):
    """ONI as Huang et al. write it, with the first step simplified."""
    z = z - z.mean(1, keepdims=True)
    s = z @ z.T
    size = xp.sqrt((s * s).sum())
    s = s / size
    b = 1.5 * xp.eye(len(s)) - 0.5 * s
    for _ in range(ITERATIONS - 1):
        b = 1.5 * b - 0.5 * (b @ b @ b @ s)
    return b @ z / xp.sqrt(size)


def our_form(xp, z):
    """The arrangement in `F.orthogonalize`, as far as general matrix products can follow it."""

    def steps(x, s, count):
        if count == 1:
            return 1.5 * x - 0.5 * (s @ x)
        p = s @ s / 4 - 9 / 8 * s + 27 / 32 * xp.eye(len(s))
        b = p @ p - 69 / 128 * s + 1575 / 1024 * xp.eye(len(s))
        return (b if count == 2 else steps(b, b @ b @ s, count - 2)) @ x

    x = z - z.mean(1, keepdims=True)
    s = x @ x.T
    size = xp.sqrt((s * s).sum())
    x, s = x / xp.sqrt(size), s / size
    at_once = 6 if x.shape[1] >= 1.75 * x.shape[0] else 2
    for done in range(0, ITERATIONS, at_once):
        x = steps(x, x @ x.T if done else s, min(at_once, ITERATIONS - done))
    return x


def logits(xp, relu, linear, convolve, form, layers, strides, x):
    for depth, (layer, stride) in enumerate(zip(layers, strides)):
        x, weight = relu(x) if depth else x, layer["weight"]
        if "gain" in layer:
            weight = (form(xp, weight.reshape(len(weight), -1)) * (SCALE * layer["gain"][:, None])).reshape(
                weight.shape
            )
        if stride:
            x = convolve(x, weight, layer["bias"], stride, 1)
        else:
            x = linear(x.mean((2, 3)) if x.ndim == 4 else x, weight, layer["bias"])
    return x


class Eager:
    """What tinygrad_oni and PyTorch have in common, given `layers` and a `loss` function."""

    def prepare(self, torch, workload, layers, loss, **optimizer_options):
        self.layers, self.loss = layers, loss
        self.x, self.y = map(torch.tensor, workload.data())
        optimizer = torch.optim.Adam if workload.optimizer == "adam" else torch.optim.SGD
        optimizer_options |= {"momentum": 0.9} if workload.optimizer == "momentum" else {}
        parameters = [parameter for layer in layers for parameter in layer.values()]
        self.optimizer = optimizer(parameters, LEARNING_RATE[workload.optimizer], **optimizer_options)

    def loss_and_gradients(self):
        self.optimizer.zero_grad()
        loss = self.loss(self.x, self.y)
        loss.backward()
        return loss.item(), [{name: p.grad.numpy().copy() for name, p in layer.items()} for layer in self.layers]

    def step(self):
        self.optimizer.zero_grad()
        loss = self.loss(self.x, self.y)
        loss.backward()
        self.optimizer.step()
        return loss.item()


class Ours(Eager):
    def __init__(self, workload):
        import tinygrad_oni as oni
        from tinygrad_oni import nn

        model, layers = nn.Sequential(), []
        for values, stride in zip(workload.parameters(), workload.strides()):
            outputs, inputs, *_ = values["weight"].shape
            layer = nn.Conv2d(inputs, outputs, 3, stride, 1) if stride else nn.Linear(inputs, outputs)
            layer = nn.to_oni(layer, iterations=ITERATIONS, scale=SCALE, center=True) if "gain" in values else layer
            layer.load_state_dict({name: oni.tensor(value) for name, value in values.items()})
            pooling = [nn.AdaptiveAvgPool2d(1), nn.Flatten()] if workload.image and not stride else []
            model.extend([*([nn.ReLU()] if layers else []), *pooling, layer])
            layers.append(dict(layer.named_parameters()))
        self.prepare(oni, workload, layers, lambda x, y: nn.functional.cross_entropy(model(x), y))


class PyTorch(Eager):
    def __init__(self, workload, compiled=False, channels_last=False, form=paper_form):
        import torch
        from torch.nn import functional as F

        layers = [
            {name: torch.tensor(v, requires_grad=True) for name, v in layer.items()} for layer in workload.parameters()
        ]

        strides = workload.strides()

        def loss(x, y):
            return F.cross_entropy(logits(torch, F.relu, F.linear, F.conv2d, form, layers, strides, x), y)

        self.prepare(torch, workload, layers, torch.compile(loss) if compiled else loss, fused=True)
        if channels_last:
            self.x = self.x.contiguous(memory_format=torch.channels_last)


class Jax:
    """The whole step, update included, is one jitted function that reuses its buffers."""

    def __init__(self, workload, form=paper_form):
        import jax
        import jax.numpy as jnp

        rate, each = LEARNING_RATE[workload.optimizer], jax.tree.map

        def convolve(x, weight, bias, stride, padding):
            return (
                jax.lax.conv_general_dilated(x, weight, (stride, stride), [(padding, padding)] * 2)
                + bias[:, None, None]
            )

        def loss(layers, x, y):
            scores = logits(
                jnp, jax.nn.relu, lambda x, w, b: x @ w.T + b, convolve, form, layers, workload.strides(), x
            )
            return -jnp.take_along_axis(jax.nn.log_softmax(scores), y[:, None], 1).mean()

        def sgd(state, grads):
            return (each(lambda w, g: w - rate * g, state[0], grads),)

        def momentum(state, grads):
            velocity = each(lambda v, g: 0.9 * v + g, state[1], grads)
            return *sgd(state, velocity), velocity

        def adam(state, grads):
            layers, m, v, t = state
            m, v = (
                each(lambda m, g: 0.9 * m + 0.1 * g, m, grads),
                each(lambda v, g: 0.999 * v + 0.001 * g * g, v, grads),
            )
            step, spread = rate / (1 - 0.9**t), 1 / (1 - 0.999**t)
            return each(lambda w, m, v: w - step * m / (jnp.sqrt(v * spread) + 1e-8), layers, m, v), m, v, t + 1

        def step(state, x, y):
            value, grads = self.differentiate(state[0], x, y)
            return {"sgd": sgd, "momentum": momentum, "adam": adam}[workload.optimizer](state, grads), value

        layers = each(jnp.array, workload.parameters())
        moments = (each(jnp.zeros_like, layers), each(jnp.zeros_like, layers), jnp.float32(1))
        self.state = (layers, *moments[: {"sgd": 0, "momentum": 1, "adam": 3}[workload.optimizer]])
        self.x, self.y = map(jnp.array, workload.data())
        self.differentiate, self.jitted = jax.value_and_grad(loss), jax.jit(step, donate_argnums=0)
        self.jitted_gradients = jax.jit(self.differentiate)

    def loss_and_gradients(self):
        value, grads = self.jitted_gradients(self.state[0], self.x, self.y)
        return float(value), [{name: np.asarray(grad) for name, grad in layer.items()} for layer in grads]

    def step(self):
        self.state, value = self.jitted(self.state, self.x, self.y)
        return float(value)


OURS = "tinygrad_oni"
ENGINES = {
    OURS: Ours,
    "PyTorch eager": PyTorch,
    "PyTorch channels-last": lambda workload: PyTorch(workload, channels_last=True),
    "torch.compile": lambda workload: PyTorch(workload, compiled=True),
    "JAX jit": Jax,
}
WITH_OUR_FORM = {
    "PyTorch eager, our form": lambda workload: PyTorch(workload, form=our_form),
    "torch.compile, our form": lambda workload: PyTorch(workload, compiled=True, form=our_form),
    "JAX jit, our form": lambda workload: Jax(workload, form=our_form),
}
