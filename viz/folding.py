"""Which groups a picture shows open, and the boxes and arrows that follow from that."""

from collections import Counter
from collections.abc import Sequence
from fnmatch import fnmatchcase

from .model import Graph, Group, Item, Op, enclosing, ops_in


class View:
    """Opens groups level by level, for as long as the boxes stay within `max_nodes`.

    A rolled repeat shows only its first round, and the ops of later rounds count as their twins there.
    """

    def __init__(self, graph: Graph, depth: int | None, collapse: Sequence[str], unroll: bool, max_nodes: int) -> None:
        self.graph, self.depth, self.collapse, self.unroll = graph, depth, collapse, unroll
        self.open, self.remarks = {graph.root}, list(graph.remarks)
        boxes = graph.root.members
        while closed := [box for box in boxes if isinstance(box, Group) and self._may_open(box)]:
            opening = set(closed)
            expanded = [part for box in boxes for part in (self.inside(box) if box in opening else [box])]
            if len(expanded) > max_nodes:
                counts = Counter("long stretches" if group.kind == "stretch" else group.title for group in closed)
                folded = ", ".join(f"{title} ({count})" for title, count in counts.most_common(6)) + ", ..." * (
                    len(counts) > 6
                )
                self.remarks.append(f"Folded to stay within {max_nodes} boxes: {folded}.")
                break
            self.open |= opening
            boxes = expanded
        self.boxes = boxes

    def is_rolled(self, group: Group) -> bool:
        return group.repeats is not None and not self.unroll

    def inside(self, item: Item) -> list[Item]:
        if isinstance(item, Op):
            return [item]
        if item.kind != "repeat":
            return item.members
        if self.is_rolled(item):
            first = item.children[0]
            while isinstance(first, Group) and first.kind == "stretch":
                first = first.children[0]
            return [*item.leaves, *self.inside(first)]
        return [part for member in item.members for part in (self.inside(member) if _is_round(member) else [member])]

    def _may_open(self, group: Group) -> bool:
        if group.kind not in ("module", "scope"):
            return True
        level = sum(outer.kind in ("module", "scope") for outer in enclosing(group))
        names = (group.title, group.path) if group.kind == "module" else (group.title,)
        asked = any(name == pattern or fnmatchcase(name, pattern) for name in names for pattern in self.collapse)
        only_op = len(group.members) == 1 and isinstance(group.members[0], Op)
        return not (asked or only_op or self.is_rolled(group) or (self.depth is not None and level >= self.depth))

    def arrows(self) -> dict[tuple[Item, Item], tuple[Op, bool]]:
        """From each box to those that use it: the op whose result is passed, and whether it goes to the next round."""
        box_of = {op: box for box in self.boxes for op in ops_in(box)}
        twin = {op: op for op in box_of}
        for group in sorted(self.open, key=lambda group: -len(enclosing(group))):
            if group.kind == "repeat" and group.repeats and self.is_rolled(group):
                steps = self.graph.steps[group.first.index : group.last.index + 1]
                twin |= {op: twin[steps[place % (len(steps) // group.repeats)]] for place, op in enumerate(steps)}
        found: dict[tuple[Item, Item], tuple[Op, bool]] = {}
        for op in self.graph.steps:
            for source in (source for source in op.inputs if source in twin):
                start, end, loops = box_of[twin[source]], box_of[twin[op]], twin[source].index >= twin[op].index
                if start is not end or loops:
                    found.setdefault((start, end), (source, loops))
        return found


def _is_round(item: Item) -> bool:
    return isinstance(item, Group) and item.kind == "round"
