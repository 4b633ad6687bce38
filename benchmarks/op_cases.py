"""One call for each family of ops, on shapes that are drawn from a seed."""

import itertools
from dataclasses import dataclass

import numpy as np

# Each is code over `torch`, F, matrices x and y of one shape, a row vector, and integer labels and rows.
MATRIX_OPS = {
    "add": "x + y",
    "multiply by a row": "x * row",
    "chain of scalars": "(x * 2 + 1) / 3",
    "exp": "x.exp()",
    "tanh": "x.tanh()",
    "sigmoid": "x.sigmoid()",
    "relu": "x.relu()",
    "gelu": "F.gelu(x)",
    "power": "x.abs() ** 1.5",
    "where": "torch.where(x > 0, x, y)",
    "sum": "x.sum()",
    "mean of columns": "x.mean(0)",
    "variance of rows": "x.var(1)",
    "max of rows": "x.max(1).values",
    "cumsum": "x.cumsum(1)",
    "sort": "x.sort(1).values",
    "softmax": "x.softmax(1)",
    "cross-entropy": "F.cross_entropy(x, labels)",
    "log-softmax and NLL": "F.nll_loss(x.log_softmax(1), labels)",
    "squared error": "F.mse_loss(x, y)",
    "layer norm": "F.layer_norm(x, x.shape[1:], row, row)",
    "dropout": "F.dropout(x)",
    "matmul": "x @ y.T",
    "linear": "F.linear(x, y)",
    "transposed copy": "x.T.contiguous() * 1",
    "cat": "torch.cat([x, y], 1)",
    "slice": "x[1:, ::2] * 2",
    "embedding": "F.embedding(rows, x)",
    "gather": "x.gather(1, labels[:, None])",
}
# Over images, a 3x3 kernel and a vector with one value per channel.
IMAGE_OPS = {
    "conv 3x3": "F.conv2d(images, kernel, channel, padding=1)",
    "conv 3x3, stride 2": "F.conv2d(images, kernel, channel, 2, 1)",
    "conv 1x1": "F.conv2d(images, kernel[:, :, :1, :1])",
    "depthwise conv": "F.conv2d(images, kernel[:, :1], padding=1, groups=len(kernel))",
    "transposed conv": "F.conv_transpose2d(images, kernel, stride=2)",
    "max pool": "F.max_pool2d(images, 2)",
    "average pool": "F.avg_pool2d(images, 2)",
    "batch norm": "F.batch_norm(images, None, None, channel, channel, True)",
}


@dataclass(frozen=True)
class Case:
    family: str
    shape: tuple[int, ...]
    dtype: str
    strided: bool

    def __str__(self):
        return f"{self.family}, {'x'.join(map(str, self.shape))} {self.dtype}{' strided' * self.strided}"

    def variables(self, torch):
        rng = np.random.default_rng(0)

        def floats(*shape, strided=False):
            array = rng.standard_normal((*shape[:-1], shape[-1] * (1 + strided))).astype(self.dtype)
            return torch.tensor(array)[..., :: 1 + strided].detach().requires_grad_()

        first = floats(*self.shape, strided=self.strided)
        if self.family in IMAGE_OPS:
            channels = self.shape[1]
            return {"images": first, "kernel": floats(channels, channels, 3, 3), "channel": floats(channels)}
        rows, columns = self.shape
        indices = {
            "labels": torch.tensor(rng.integers(columns, size=rows)),
            "rows": torch.tensor(rng.integers(rows, size=rows)),
        }
        return {"x": first, "y": floats(rows, columns), "row": floats(columns), **indices}

    def prepare(self, torch):
        """A function that runs the op forward and backward."""
        variables = self.variables(torch)
        forward = eval(
            f"lambda: {(MATRIX_OPS | IMAGE_OPS)[self.family]}", {"torch": torch, "F": torch.nn.functional, **variables}
        )
        leaves, upstream = [x for x in variables.values() if x.requires_grad], torch.rand_like(forward())

        def run():
            for leaf in leaves:
                leaf.grad = None
            forward().backward(upstream)

        return run


def cases(seed):
    """Each family small and large, in float32, and large again in float64 and strided."""
    rng = np.random.default_rng(seed)
    sizes = {
        False: [((8, 8), (40, 40)), ((400, 400), (1000, 1000))],
        True: [((2, 4, 6, 6), (5, 16, 14, 14)), ((8, 24, 16, 16), (33, 96, 36, 36))],
    }
    forms = [(0, "float32", False), (1, "float32", False), (1, "float64", False), (1, "float32", True)]
    return [
        Case(family, tuple(rng.integers(*sizes[family in IMAGE_OPS][large]).tolist()), dtype, strided)
        for family, (large, dtype, strided) in itertools.product(MATRIX_OPS | IMAGE_OPS, forms)
    ]
