"""What each box says and which colour it has, for every renderer."""

import math
from dataclasses import dataclass

import numpy as np

from tinygrad_oni.autograd.profiler import format_bytes, format_seconds, saved_tensors

from .gradients import source_of
from .model import Graph, Group, Item, Op, enclosing, ops_in

TIMES = "\N{MULTIPLICATION SIGN}"
EXTREME = 100  # a gradient norm this many times from the output's is vanishing or exploding
INK, PAPER = "#1c2330", "#ffffff"
_FILLS = {"op": "#f4f6fa", "leaf": "#dcebfb", "group": "#fdf3d8", "dead": "#c9ccd2", "NaN": "#a4179b"}
_COLD_TO_HOT = "#1f4e9c", "#5b94d1", "#b9d5ec", "#faf7f0", "#f8c9a4", "#e8794a", "#b3261e"


@dataclass
class Label:
    title: str
    lines: list[str]
    fill: str
    mark: str | None = None

    @property
    def ink(self) -> str:
        return INK if np.dot(list(bytes.fromhex(self.fill[1:])), [0.3, 0.59, 0.11]) > 135 else PAPER


def _on_scale(place: float) -> str:
    """From 0 to 6."""
    channels = np.array([list(bytes.fromhex(color[1:])) for color in _COLD_TO_HOT]).T
    return "#" + bytes(round(np.interp(place, range(7), channel)) for channel in channels).hex()


def heading(group: Group) -> str:
    if group.repeats is not None:
        return f"{group.title} {TIMES} {group.repeats:,}"
    return f"{group.path}: {group.title}" if group.kind == "module" and group.path else group.title


def _shape(op: Op) -> str:
    return f"{f' {TIMES} '.join(map(str, op.node.shape)) or 'scalar'}  {op.node.dtype}"


class Labeller:
    """`color` is None, "gradient", "time" or "memory"."""

    def __init__(
        self,
        graph: Graph,
        color: str | None,
        show_attrs: bool = False,
        show_saved: bool = False,
        max_attr_chars: int = 50,
    ) -> None:
        self.color, self.show_attrs, self.show_saved, self.max_attr_chars = (
            color,
            show_attrs,
            show_saved,
            max_attr_chars,
        )
        # The loss's own gradient is always 1, so the yardstick is that of the last tensor before it.
        norms = (op.grad_norm for op in reversed(graph.steps) if op.node.value is None)
        self.yardstick = next((norm for norm in norms if norm and math.isfinite(norm)), 1.0)
        self.total_cost = self._cost(graph.root)
        if color in ("time", "memory") and not any(op.noted("forward") for op in graph.steps):
            raise RuntimeError(f"to colour by {color}, run the forward pass under `with autograd.profiler.profile():`")

    def _cost(self, item: Item) -> float:
        facts = {"time": ("forward", "backward"), "memory": ("saved",)}.get(self.color or "", ())
        return sum(op.noted(fact) or 0 for op in (ops_in(item) if facts else ()) for fact in facts)

    def legend(self) -> list[Label]:
        if self.color != "gradient":
            return (
                [
                    Label(f"{share:.0%} of the {self.color}", [], _on_scale(3 + 3 * share**0.5))
                    for share in (0.01, 0.1, 0.5)
                ]
                if self.color
                else []
            )
        scale = [
            Label(f"{float(f'{self.yardstick * 10.0**power:.1g}'):g}", [], _on_scale(3 + power))
            for power in range(-3, 4)
        ]
        return [Label("gradient norm", [], PAPER), *scale, *[Label(mark, [], _FILLS[mark]) for mark in ("dead", "NaN")]]

    def label(self, item: Item) -> Label:
        label = self._of_op(item) if isinstance(item, Op) else self._of_group(item)
        if self.color == "gradient":
            self._show_gradient(item, label)
        elif self.color and (cost := self._cost(item)):
            label.lines.append(format_seconds(cost) if self.color == "time" else f"saves {format_bytes(cost)}")
            label.fill = _on_scale(3 + 3 * (cost / self.total_cost) ** 0.5)
        return label

    def _of_op(self, op: Op) -> Label:
        node, lines = op.node, [_shape(op)] if op.node.shape else []
        title = (op.name or "tensor") if op.is_leaf else f"{op.name} = {node.name}" if op.name else node.name
        lines += [f"value {node.value:.4g}"] if node.value is not None else []
        if self.show_attrs:
            settings = [repr(x) for edge in node.edges for x in edge.saved if isinstance(x, int | float | tuple)]
            lines += [" ".join(text.split())[: self.max_attr_chars] for text in dict.fromkeys(settings)]
        lines += [f"saved {tensor.shape}" for tensor in saved_tensors(node)] if self.show_saved else []
        if op.grad_value is not None and self.color != "gradient":
            lines.append(f"grad {op.grad_value:.4g}")
        return Label(title, lines, _FILLS["leaf" if op.is_leaf else "op"])

    def _of_group(self, group: Group) -> Label:
        ops = list(ops_in(group))
        steps, weights = sum(not op.is_leaf for op in ops), sum(math.prod(op.node.shape) for op in ops if op.is_leaf)
        counts = [f"{steps:,} ops"] * (steps > 1) + [f"{weights:,} parameters"] * bool(weights)
        return Label(
            heading(group),
            [_shape(self._output(group)), *filter(None, [", ".join(counts)])],
            _FILLS["group" if counts else "op"],
        )

    @staticmethod
    def _output(item: Item) -> Op:
        return item.last if isinstance(item, Op) or item.children else item.leaves[-1]

    def gradient_fill(self, op: Op) -> tuple[str, str | None]:
        """The colour and the mark for an op's gradient."""
        ratio = (op.grad_norm or 0.0) / self.yardstick
        if not ratio > 0:
            return (_FILLS["dead"], "DEAD") if ratio == 0 else (_FILLS["NaN"], "NaN")
        if op.node.value is not None and self.yardstick != 1 and ratio < math.inf:
            return _FILLS["op"], None  # a scalar's gradient does not compare with a large tensor's
        return _on_scale(
            3 + math.log10(ratio)
        ), "VANISHING" if ratio < 1 / EXTREME else "EXPLODING" if ratio > EXTREME else None

    def _show_gradient(self, item: Item, label: Label) -> None:
        op = self._output(item)
        label.lines.append(f"grad norm {op.grad_norm:.2g}" if op.grad_value is None else f"grad {op.grad_value:.4g}")
        label.fill, label.mark = self.gradient_fill(op)
        if any(member.made_nan for member in ops_in(item)):
            label.fill, label.mark = _FILLS["NaN"], "FIRST NaN"

    def details(self, item: Item) -> list[str]:
        """What does not fit into the box."""
        lines = [f"in {' / '.join(map(heading, groups))}"] if (groups := enclosing(item)[1:]) else []
        if isinstance(item, Op):
            lines += [
                f"{fact} {format_seconds(item.noted(fact))}" for fact in ("forward", "backward") if item.noted(fact)
            ]
            lines += filter(None, [source_of(item)])
        return lines
