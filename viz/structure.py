"""Groups that the program did not name: repeats, and shares of stretches too long to show."""

import math

from .model import Graph, Group, Item, Op

LONGEST_ROUND = 32  # items
FEWEST_ROUNDS = 3
FEWEST_OPS_ROLLED = 9
SHARES = 20


def add_structure(graph: Graph, most_members: int) -> None:
    _Repeats(graph).roll(graph.root)
    graph.place_leaves()
    stack = [graph.root]
    while stack:
        group = stack.pop()
        if len(group.members) > most_members:
            _divide(graph, group, min(SHARES, most_members))
        stack += [child for child in group.children if isinstance(child, Group)]


def _divide(graph: Graph, group: Group, shares: int) -> None:
    """Each leaf goes with its first use."""
    first_use: dict[Op, int] = {}
    for op in reversed(graph.steps[group.first.index : group.last.index + 1]) if group.children else ():
        first_use |= dict.fromkeys(op.inputs, op.index)
    ordered = sorted(
        group.members, key=lambda x: first_use.get(x, 0) - 0.5 if isinstance(x, Op) and x.is_leaf else x.first.index
    )
    size, parts = math.ceil(len(ordered) / shares), list[Item]()
    for start in range(0, len(ordered), size):
        members = ordered[start : start + size]
        part = Group("stretch", "", group.path).adopt(members)
        part.leaves = [x for x in members if isinstance(x, Op) and x.is_leaf]
        part.children = [x for x in members if not (isinstance(x, Op) and x.is_leaf)]
        part.title = f"ops {part.first.index + 1:,} to {part.last.index + 1:,}" if part.children else "leaves"
        parts.append(part if len(members) > 1 else members[0])
    group.leaves = []
    group.adopt(parts)


class _Repeats:
    """Finds rounds of the same ops on the same shapes, each wired to the one before in the same way."""

    def __init__(self, graph: Graph) -> None:
        self.steps = graph.steps

    def roll(self, group: Group) -> int:
        """Returns a hash of the group's contents."""
        items = group.children
        marks = [self.roll(x) if isinstance(x, Group) else hash((x.node.name, x.node.shape, x.name)) for x in items]
        rolled, start = list[Item](), 0
        while start < len(items):
            counts = ((period, self._rounds(items, marks, start, period)) for period in range(1, LONGEST_ROUND + 1))
            period, count = next(((period, count) for period, count in counts if count), (1, 0))
            rounds = [items[start + n * period : start + (n + 1) * period] for n in range(count)]
            wrapped = [Group("round", f"round {n}", group.path).adopt(members) for n, members in enumerate(rounds, 1)]
            rolled.append(Group("repeat", "repeated", group.path, count).adopt([*wrapped]) if count else items[start])
            start += period * count or 1
        group.adopt(rolled)
        return hash((group.title, group.repeats, *marks))

    def _rounds(self, items: list[Item], marks: list[int], start: int, period: int) -> int:
        pattern, count, wiring = marks[start : start + period], 1, None
        while marks[start + count * period : start + (count + 1) * period] == pattern and len(pattern) == period:
            length = items[start + period - 1].last.index + 1 - items[start].first.index
            begin = items[start + count * period].first.index
            sources = [
                [x.index - begin if x.index >= max(0, begin - length) else None for x in op.inputs]
                for op in self.steps[begin : begin + length]
            ]
            if sources != (wiring or sources) or not any(
                place is not None and place < 0 for row in sources for place in row
            ):
                break
            wiring, count = sources, count + 1
        return count if count >= FEWEST_ROUNDS and count * length >= FEWEST_OPS_ROLLED else 0
