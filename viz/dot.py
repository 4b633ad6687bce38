"""A view as Graphviz's DOT, and DOT as an image."""

import html
import math
import re
from itertools import pairwise
from pathlib import Path
from typing import Any

import graphviz
import pygraphviz

from .folding import View
from .labels import INK, Label, Labeller, heading
from .model import Group, Item, Op

FONT = "DejaVu Sans,Verdana,sans-serif"
LONGEST_COLUMN = 14
_LINE, _FAINT = "#7c8698", "#5b6575"


class Digraph(graphviz.Digraph):  # type: ignore[misc]
    """Renders with the Graphviz inside pygraphviz, so that none has to be installed."""

    def pipe(self, format: str | None = None, *, encoding: str | None = None) -> Any:
        data = pygraphviz.AGraph(string=self.source).draw(format=format or self.format, prog=self.engine)
        return data.decode(encoding) if encoding else data

    def render(
        self, filename: Any = None, directory: Any = None, *, cleanup: bool = False, format: str | None = None
    ) -> str:
        source = Path(self.save(filename, directory=directory))
        image = source.with_name(f"{source.name}.{format or self.format}")
        image.write_bytes(self.pipe(format))
        if cleanup:
            source.unlink()
        return str(image)


def _text(text: str, size: int, color: str, bold: bool = False) -> str:
    """Text within an HTML-like label, in which Graphviz would also expand backslashes."""
    shown = (
        html.escape(re.sub(r"[\x00-\x1f\ud800-\udfff\ufffe\uffff]", " ", text))
        .replace("\\", "\\\\")
        .replace("]", "&#93;")
        or " "
    )
    return f'<FONT POINT-SIZE="{size}" COLOR="{color}">{f"<B>{shown}</B>" if bold else shown}</FONT>'


def _table(rows: list[str]) -> str:
    cells = "".join(f"<TR><TD>{row}</TD></TR>" for row in rows)
    return f'<TABLE BORDER="0" CELLSPACING="0" CELLPADDING="1">{cells}</TABLE>'


def _caption(title: str, legend: list[Label], remarks: list[str]) -> str:
    cells = "".join(f'<TD BGCOLOR="{key.fill}">{_text(key.title, 9, key.ink)}</TD>' for key in legend)
    rows = [_text(title, 13, INK, bold=True)] * bool(title)
    rows += [f'<TABLE BORDER="0" CELLSPACING="0" CELLPADDING="4"><TR>{cells}</TR></TABLE>'] * bool(legend)
    rows += [_text(remark, 10, _FAINT) for remark in remarks]
    return f"<{_table([*rows, ' '])}>" if rows else ""


class _Writer:
    def __init__(self, view: View, labeller: Labeller) -> None:
        self.view, self.labeller, self.clusters = view, labeller, 0
        self.names = {box: f"n{number}" for number, box in enumerate(view.boxes)}

    def add(self, dot: Any, group: Group) -> None:
        for item in self.view.inside(group):
            if isinstance(item, Op) or item not in self.view.open:
                self._add_box(dot, item)
            elif item.kind == "stretch" or (item.kind == "repeat" and not self.view.is_rolled(item)):
                self.add(dot, item)
            else:
                self.clusters += 1
                with dot.subgraph(name=f"cluster{self.clusters}") as cluster:
                    style = "rounded,filled" + ",dashed" * (item.repeats is not None)
                    cluster.attr(
                        label=f"<{_text(heading(item), 11, _FAINT, bold=True)}>",
                        labeljust="l",
                        style=style,
                        color="#aab2c0",
                        fillcolor="#8093b512",
                    )
                    self.add(cluster, item)

    def _add_box(self, dot: Any, item: Item) -> None:
        label = self.labeller.label(item)
        if isinstance(item, Op) and item.is_leaf and item.parent and item.parent.path:
            label.title = label.title.removeprefix(f"{item.parent.path}.")  # the box around it says the rest
        rows = [_text(label.title, 11, label.ink, bold=True), *[_text(line, 9, label.ink) for line in label.lines]]
        rows += [_text(label.mark, 9, label.ink, bold=True)] if label.mark else []
        dot.node(
            self.names[item],
            f"<{_table(rows)}>",
            fillcolor=label.fill,
            penwidth="1.6" if isinstance(item, Group) else "0.8",
        )

    def connect(self, dot: Any, wrap: bool) -> None:
        arrows, boxes = self.view.arrows(), self.view.boxes
        is_chain = wrap and not self.clusters and len(boxes) > LONGEST_COLUMN and set(arrows) == set(pairwise(boxes))
        # A long chain is laid out in columns, which go down and up in turn.
        height = math.ceil(len(boxes) / round(math.sqrt(len(boxes) / 1.6))) if is_chain else len(boxes) + 1
        place = {box: divmod(number, height) for number, box in enumerate(boxes)}
        for box, (column, _) in place.items() if is_chain else ():
            dot.node(self.names[box], group=str(column))
        for (start, end), (source, loops) in arrows.items():
            style = {"style": "dashed", "constraint": "false"} if loops else {}
            backward, ends = self.labeller.color == "gradient", [self.names[start], self.names[end]]
            fill, mark = self.labeller.gradient_fill(source)
            if backward and mark and (mark != "NaN" or self.labeller.label(end).mark):
                style |= {"color": fill, "penwidth": "2"}
            if place[start][0] != place[end][0]:
                dot.body.append(f"{{rank=same; {'; '.join(ends)}}}\n")
            elif place[start][0] % 2:
                ends, backward = ends[::-1], not backward
            dot.edge(*ends, dir="back" if backward else "forward", **style)


def to_dot(view: View, labeller: Labeller, direction: str) -> Digraph:
    dot, writer = Digraph(), _Writer(view, labeller)
    caption = _caption(view.graph.root.title, labeller.legend(), view.remarks)
    dot.attr(rankdir=direction, label=caption, labelloc="t", fontname=FONT, ranksep="0.28", nodesep="0.3", pad="0.15")
    dot.attr("node", shape="box", style="rounded,filled", color=_LINE, fontname=FONT, margin="0.1,0.04", height="0.3")
    dot.attr("edge", color=_LINE, arrowsize="0.7")
    writer.add(dot, view.graph.root)
    writer.connect(dot, wrap=direction == "TB")
    return dot
