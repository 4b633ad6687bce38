"""Recurrent layers, and the cells that take one step of them."""

import math
from typing import Any

import tinygrad_oni as oni
from tinygrad_oni import Tensor
from tinygrad_oni.devices import DeviceLike
from tinygrad_oni.dtypes import DTypeLike
from tinygrad_oni.ops import cells, recurrence
from tinygrad_oni.ops.arguments import expect_choice

from . import functional as F, init
from .module import Module
from .parameter import Parameter

type State = tuple[Tensor, ...]  # (h,), or for an LSTM (h, c)


class _Recurrent(Module):
    _cell: cells.Cell
    _printed: tuple[str, ...] = "input_size", "hidden_size", "bias"

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool,
        inputs: dict[str, int],
        device: DeviceLike,
        dtype: DTypeLike | None,
    ) -> None:
        """`inputs` gives the input size for each suffix of the parameters' names."""
        self.input_size, self.hidden_size, self.bias = input_size, hidden_size, bias
        rows = self._cell.gates * hidden_size
        for suffix, size in inputs.items():
            shapes = {
                "weight_ih": (rows, size),
                "weight_hh": (rows, hidden_size),
                "bias_ih": (rows,),
                "bias_hh": (rows,),
            }
            for name, shape in shapes.items():
                wanted = bias or name.startswith("weight")
                value = Parameter(oni.empty(shape, device=device, dtype=dtype)) if wanted else None
                self.register_parameter(name + suffix, value)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        for parameter in self.parameters():
            init.uniform_(parameter, -1 / math.sqrt(self.hidden_size), 1 / math.sqrt(self.hidden_size))

    def _scan(self, sequence: Tensor, state: State, suffix: str) -> tuple[Tensor, State]:
        """Each step's h for (L, N, size), and the last state. The inputs of all steps are projected at once."""
        weight_ih, weight_hh, bias_ih, bias_hh = (
            getattr(self, name + suffix) for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
        )
        if bias_hh is not None and not self._cell.separate:
            bias_ih, bias_hh = bias_ih + bias_hh, None
        reverse = suffix.endswith("reverse")
        projected = F.linear(sequence.flip(0) if reverse else sequence, weight_ih, bias_ih)
        outputs, *last = recurrence.scan(self._cell, projected, weight_hh, bias_hh, *state)
        return outputs.flip(0) if reverse else outputs, tuple(last)

    def _initial_state(self, hx: Any, shape: tuple[int, ...], input: Tensor) -> State:
        state = (
            (input.new_zeros(shape),) * self._cell.states
            if hx is None
            else (hx,)
            if isinstance(hx, Tensor)
            else tuple(hx)
        )
        if input.shape[-1] != self.input_size or [x.shape for x in state] != [shape] * self._cell.states:
            raise RuntimeError(
                f"{type(self).__name__} needs {self.input_size} features and {self._cell.states} state of shape "
                f"{shape}, but got an input of shape {input.shape} and {[x.shape for x in state]}"
            )
        return state


class _Simple(_Recurrent):
    nonlinearity = "tanh"

    @property
    def _cell(self) -> cells.Cell:  # type: ignore[override]
        return cells.TANH if self.nonlinearity == "tanh" else cells.RELU


class _Gated(_Recurrent):
    _cell = cells.GRU


class _LongShortTerm(_Recurrent):
    _cell = cells.LSTM


class _Cell(_Recurrent):
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        device: DeviceLike = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias, {"": input_size}, device, dtype)

    def forward(self, input: Tensor, hx: Any = None) -> Any:
        if input.ndim not in (1, 2):
            raise ValueError(f"{type(self).__name__} needs an input of 1 or 2 dimensions, but got shape {input.shape}")
        shape = (*input.shape[:-1], self.hidden_size)
        state = tuple(x.reshape(-1, self.hidden_size) for x in self._initial_state(hx, shape, input))
        state = tuple(x.view(shape) for x in self._scan(input.reshape(1, -1, self.input_size), state, "")[1])
        return state if len(state) > 1 else state[0]


class _Layers(_Recurrent):
    _printed = "input_size", "hidden_size", "num_layers", "bias", "batch_first", "dropout", "bidirectional"

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        *,
        device: DeviceLike = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        if num_layers < 1 or hidden_size < 1:
            raise ValueError(f"num_layers and hidden_size must be positive, but got {num_layers} and {hidden_size}")
        self.num_layers, self.batch_first, self.dropout, self.bidirectional = (
            num_layers,
            batch_first,
            dropout,
            bidirectional,
        )
        self._directions = ["", "_reverse"][: 1 + bidirectional]
        deeper = hidden_size * len(self._directions)
        inputs = {
            f"_l{layer}{way}": deeper if layer else input_size
            for layer in range(num_layers)
            for way in self._directions
        }
        super().__init__(input_size, hidden_size, bias, inputs, device, dtype)

    def forward(self, input: Tensor, hx: Any = None) -> tuple[Tensor, Any]:
        if input.ndim not in (2, 3):
            raise ValueError(f"{type(self).__name__} needs an input of 2 or 3 dimensions, but got shape {input.shape}")
        x = input.unsqueeze(1) if input.ndim == 2 else input.transpose(0, 1) if self.batch_first else input
        count = self.num_layers * len(self._directions)
        shape = (count, *x.shape[1 : input.ndim - 1], self.hidden_size)
        starts = zip(
            *[state.reshape(count, x.shape[1], self.hidden_size) for state in self._initial_state(hx, shape, input)]
        )
        ends = []
        for layer in range(self.num_layers):
            x = F.dropout(x, self.dropout, self.training) if layer else x
            scans = [self._scan(x, next(starts), f"_l{layer}{way}") for way in self._directions]
            x = oni.cat([outputs for outputs, _ in scans], 2) if self.bidirectional else scans[0][0]
            ends += [state for _, state in scans]
        final = tuple(oni.stack(states).view(shape) for states in zip(*ends))
        output = x.squeeze(1) if input.ndim == 2 else x.transpose(0, 1) if self.batch_first else x
        return output, final if len(final) > 1 else final[0]


class RNN(_Simple, _Layers):
    """h = tanh or relu of (W_ih x + W_hh h + biases), along (L, N, input_size). Returns as GRU does."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        *arguments: Any,
        **options: Any,
    ) -> None:
        expect_choice("nonlinearity", nonlinearity, "tanh", "relu")
        super().__init__(input_size, hidden_size, num_layers, *arguments, **options)
        self.nonlinearity = nonlinearity


class GRU(_Gated, _Layers):
    """Gated recurrent units along (L, N, input_size). Returns all of the top h, and each layer's last h."""


class LSTM(_LongShortTerm, _Layers):
    """Long short-term memory along (L, N, input_size). Returns all of the top h, and each layer's last (h, c)."""


class RNNCell(_Simple, _Cell):
    """One step of RNN, from (N, input_size) and h (N, hidden_size) to the next h."""

    def __init__(
        self, input_size: int, hidden_size: int, bias: bool = True, nonlinearity: str = "tanh", **options: Any
    ) -> None:
        expect_choice("nonlinearity", nonlinearity, "tanh", "relu")
        super().__init__(input_size, hidden_size, bias, **options)
        self.nonlinearity = nonlinearity


class GRUCell(_Gated, _Cell):
    """One step of GRU, from (N, input_size) and h (N, hidden_size) to the next h."""


class LSTMCell(_LongShortTerm, _Cell):
    """One step of LSTM, from (N, input_size) and (h, c), each (N, hidden_size), to the next (h, c)."""
