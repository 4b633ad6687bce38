"""Draws the graphs in the README and the docs. Run it with a folder to write to, or without one for this folder."""

import sys
from pathlib import Path

import tinygrad_oni as torch
from tinygrad_oni import nn, viz
from tinygrad_oni.experiments.recipes import MLP, VGG
from tinygrad_oni.nn import functional as F

folder = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent
torch.manual_seed(0)


def loss_of(model, *shape):
    return F.cross_entropy(model(torch.randn(shape)), torch.randint(10, shape[:1]))


x, w, b, y = (torch.tensor(value, requires_grad=True) for value in (2.0, -0.5, 1.6, 1.0))
with viz.scope("neuron"):
    out = torch.tanh(w * x + b)
loss = (out - y) ** 2
viz.graph(loss, names={"x": x, "w": w, "b": b, "y": y, "loss": loss}, direction="LR").save(folder / "scalar.png")

layer = nn.ONILinear(64, 64, iterations=3)
viz.graph(layer(torch.randn(128, 64)), layer, unroll=True).save(folder / "oni_linear.png")

deep = MLP(depth=20, scale=1).model((784,), 10)
viz.graph(loss_of(deep, 256, 784), deep, color="gradient", depth=1).save(folder / "vanishing.png")

vgg = VGG().model((3, 32, 32), 10)
viz.graph(loss_of(vgg, 8, 3, 32, 32), vgg, depth=1).save(folder / "vgg.png")

block = nn.TransformerEncoderLayer(64, 4, 256, dropout=0.0, batch_first=True)
tokens = torch.randn(8, 20, 64, requires_grad=True)
viz.graph(block(tokens), block, names={"tokens": tokens}, depth=1).save(folder / "transformer.png")

z = torch.tensor([0.0, 1.0, 4.0], requires_grad=True)
with viz.trace():
    total = (z * z.sqrt()).sum()
viz.graph(total, names={"z": z}, color="gradient", direction="LR").save(folder / "nan.png")

matrices = {f"{rows} x {columns}": torch.randn(rows, columns) for rows, columns in [(256, 784), (256, 256)]}
viz.plot_orthogonality_error(matrices, range(25)).savefig(folder / "orthogonality.png")
