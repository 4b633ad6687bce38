"""The elementwise parts of recurrent layers, each beside its derivative."""

from typing import Any, NamedTuple

from .. import backend
from .activations import logistic
from .pointwise import Fused


class Cell(NamedTuple):
    """One step's elementwise part. Its gates are the input's part plus the state's, or both parts if `separate`.

    `forward(xp, *gates, *state)` gives the next state, of which h is the first. `backward(xp, *gates, *state, grad,
    *next_state_grads)` gives the gradients of the gates and the state, where `grad` comes from using h as an output.
    """

    gates: int
    states: int
    forward: Fused
    backward: backend.Formula
    separate: bool = False


def _tanh_grad(xp: Any, total: Any, h: Any, grad: Any, later: Any) -> Any:
    out = xp.tanh(total)
    return (grad + later) * (1 - out * out), 0


TANH = Cell(1, 1, Fused(lambda xp, total, h: (xp.tanh(total),)), backend.Formula(_tanh_grad))
RELU = Cell(
    1,
    1,
    Fused(lambda xp, total, h: (xp.where(total <= 0, 0, total),)),
    backend.Formula(lambda xp, total, h, grad, later: (xp.where(total <= 0, 0, grad + later), 0)),
)


def _gru_gates(xp: Any, x_reset: Any, x_keep: Any, x_new: Any, h_reset: Any, h_keep: Any, h_new: Any) -> Any:
    reset = logistic(xp, x_reset + h_reset)
    return reset, logistic(xp, x_keep + h_keep), xp.tanh(x_new + reset * h_new)


def _gru(xp: Any, *values: Any) -> Any:
    (_, keep, new), h = _gru_gates(xp, *values[:6]), values[6]
    return (new + keep * (h - new),)


def _gru_grad(xp: Any, *values: Any) -> Any:
    (reset, keep, new), (h_new, h, grad, later) = _gru_gates(xp, *values[:6]), values[5:]
    grad = grad + later
    to_new, to_keep = grad * (1 - keep) * (1 - new * new), grad * (h - new) * keep * (1 - keep)
    to_reset = to_new * h_new * reset * (1 - reset)
    return to_reset, to_keep, to_new, to_reset, to_keep, to_new * reset, grad * keep


GRU = Cell(3, 1, Fused(_gru), backend.Formula(_gru_grad), separate=True)


def _lstm_gates(xp: Any, admit: Any, keep: Any, new: Any, emit: Any, h: Any, c: Any) -> Any:
    admit, keep, new, emit = logistic(xp, admit), logistic(xp, keep), xp.tanh(new), logistic(xp, emit)
    return admit, keep, new, emit, keep * c + admit * new


def _lstm(xp: Any, *values: Any) -> Any:
    *_, emit, cell = _lstm_gates(xp, *values)
    return emit * xp.tanh(cell), cell


def _lstm_grad(xp: Any, *values: Any) -> Any:
    (admit, keep, new, emit, cell), (c, grad, later, later_cell) = _lstm_gates(xp, *values[:6]), values[5:]
    shown, grad = xp.tanh(cell), grad + later
    to_cell = later_cell + grad * emit * (1 - shown * shown)
    to_admit, to_keep = to_cell * new * admit * (1 - admit), to_cell * c * keep * (1 - keep)
    return to_admit, to_keep, to_cell * admit * (1 - new * new), grad * shown * emit * (1 - emit), 0, to_cell * keep


LSTM = Cell(4, 2, Fused(_lstm), backend.Formula(_lstm_grad))
