"""The models of `models.py` as JAX programs write them: channels last, `scan` for the LSTM, and one jitted step."""

from functools import partial

import jax
import jax.numpy as jnp
from models import RATE

LAYOUT = "NHWC", "HWIO", "NHWC"


def linear(p, name, x):
    return x @ p[f"{name}weight"].T + p[f"{name}bias"]


def conv(p, name, x, stride, padding, **options):
    out = jax.lax.conv_general_dilated(
        x, p[f"{name}weight"], (stride,) * 2, [(padding,) * 2] * 2, dimension_numbers=LAYOUT, **options
    )
    return out + p[f"{name}bias"] if f"{name}bias" in p else out


def norm(p, name, x, axes):
    mean, variance = (
        (x.mean(axes, keepdims=True), x.var(axes, keepdims=True))
        if axes
        else (p[f"{name}running_mean"], p[f"{name}running_var"])
    )
    return (x - mean) * jax.lax.rsqrt(variance + 1e-5) * p[f"{name}weight"] + p[f"{name}bias"]


def resnet(p, x, axes=()):
    x = jax.nn.relu(norm(p, "bn1.", conv(p, "conv1.", x, 2, 3), axes))
    x = jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, (1, 3, 3, 1), (1, 2, 2, 1), [(0, 0), (1, 1), (1, 1), (0, 0)])
    for block in (f"layer{layer}.{place}." for layer in range(1, 5) for place in range(2)):
        stride = 1 + (f"{block}downsample.0.weight" in p)
        out = jax.nn.relu(norm(p, f"{block}bn1.", conv(p, f"{block}conv1.", x, stride, 1), axes))
        out = norm(p, f"{block}bn2.", conv(p, f"{block}conv2.", out, 1, 1), axes)
        skip = norm(p, f"{block}downsample.1.", conv(p, f"{block}downsample.0.", x, 2, 0), axes) if stride > 1 else x
        x = jax.nn.relu(out + skip)
    return linear(p, "fc.", x.mean((1, 2)))


def resnet_training(p, x, y):
    return -jnp.take_along_axis(jax.nn.log_softmax(resnet(p, x, (0, 1, 2))), y[:, None], 1).mean()


def mlp(p, x):
    return linear(p, "4.", jax.nn.relu(linear(p, "2.", jax.nn.relu(linear(p, "0.", x)))))


def transformer(p, inputs):
    x = inputs
    for layer in (f"layers.{place}." for place in range(3)):
        heads = [
            part.reshape(*x.shape[:2], 4, -1) for part in jnp.split(linear(p, f"{layer}self_attn.in_proj_", x), 3, -1)
        ]
        attended = jax.nn.dot_product_attention(*heads).reshape(x.shape)
        x = norm(p, f"{layer}norm1.", x + linear(p, f"{layer}self_attn.out_proj.", attended), (2,))
        hidden = jax.nn.gelu(linear(p, f"{layer}linear1.", x), approximate=False)
        x = norm(p, f"{layer}norm2.", x + linear(p, f"{layer}linear2.", hidden), (2,))
    return jnp.square(x - inputs).mean()


def lstm(p, x):
    def step(weight, state, projected):
        admit, keep, new, emit = jnp.split(projected + state[0] @ weight.T, 4, -1)
        cell = jax.nn.sigmoid(keep) * state[1] + jax.nn.sigmoid(admit) * jnp.tanh(new)
        h = jax.nn.sigmoid(emit) * jnp.tanh(cell)
        return (h, cell), h

    for layer in "l0", "l1":
        projected = x @ p[f"weight_ih_{layer}"].T + p[f"bias_ih_{layer}"] + p[f"bias_hh_{layer}"]
        _, x = jax.lax.scan(partial(step, p[f"weight_hh_{layer}"]), (jnp.zeros_like(x[0]),) * 2, projected)
    return jnp.square(x).mean()


def critic(p, x, prefix=""):
    for layer in 0, 2, 4:
        x = jax.nn.leaky_relu(conv(p, f"{prefix}{layer}.", x, 2, 1), 0.2)
    return linear(p, f"{prefix}7.", x.transpose(0, 3, 1, 2).reshape(len(x), -1))


def dcgan(p, x):
    flipped = {name: w[::-1, ::-1].swapaxes(2, 3) if w.ndim == 4 else w for name, w in p.items()}
    x = conv(flipped, "0.", x, 1, 3)
    for layer in 1, 4, 7:
        x = conv(flipped, f"{layer + 2}.", jax.nn.relu(norm(p, f"{layer}.", x, (0, 1, 2))), 1, 2, lhs_dilation=(2, 2))
    return jax.nn.softplus(-critic(p, jnp.tanh(x), "11.")).mean()


def gradient_penalty(p, x):
    slope = jax.grad(lambda x: critic(p, x).sum())(x)
    return jnp.square(jnp.linalg.norm(slope.reshape(len(x), -1), axis=1) - 1).mean()


LOSSES = {
    "ResNet-18 training": resnet_training,
    "transformer training": transformer,
    "LSTM training": lstm,
    "DCGAN training": dcgan,
    "gradient penalty": gradient_penalty,
    "ResNet-18 at batch 1": resnet,
    "MLP at batch 1": mlp,
}


def one_step(name, model):
    """From the parameters and inputs of that model on another library. Batch norm keeps no running statistics."""

    def converted(tensor, *order):
        array = tensor.detach().numpy()
        return jnp.array(array.transpose(order) if array.ndim == 4 else array)

    kept = model.module.named_parameters() if model.optimizer else model.module.state_dict().items()
    p, inputs = {key: converted(x, 2, 3, 1, 0) for key, x in kept}, [converted(x, 0, 2, 3, 1) for x in model.inputs]
    if model.optimizer is None:
        infer = jax.jit(LOSSES[name])
        return lambda: infer(p, *inputs).block_until_ready()
    each, optimizer = jax.tree.map, model.optimizer

    @partial(jax.jit, donate_argnums=0)
    def train(state, inputs):
        loss, grads = jax.value_and_grad(LOSSES[name])(state[0], *inputs)
        if optimizer == "SGD":
            return [each(lambda w, g: w - RATE * g, state[0], grads)], loss
        p, m, v, t = state
        m, v = each(lambda m, g: 0.9 * m + 0.1 * g, m, grads), each(lambda v, g: 0.999 * v + 0.001 * g * g, v, grads)
        shrink, rate = 1 - RATE * 0.01 * (optimizer == "AdamW"), RATE / (1 - 0.9**t)
        p = each(lambda w, m, v: shrink * w - rate * m / (jnp.sqrt(v / (1 - 0.999**t)) + 1e-8), p, m, v)
        return [p, m, v, t + 1], loss

    state = [p] if optimizer == "SGD" else [p, each(jnp.zeros_like, p), each(jnp.zeros_like, p), jnp.float32(1)]

    def step():
        state[:], loss = train(state, inputs)
        return loss.block_until_ready()

    return step
