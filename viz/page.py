"""A graph as one offline HTML page."""

import json
import re
from dataclasses import asdict
from importlib import resources
from typing import Any

from .folding import View
from .labels import Labeller
from .model import Group, Item


def to_html(view: View, labeller: Labeller) -> str:
    """The page gets the whole tree of groups and ops, and lays out whatever is open."""
    items: list[Item] = [view.graph.root]
    for item in items:
        items += item.members if isinstance(item, Group) else []
    number = {item: place for place, item in enumerate(items)}

    def entry(item: Item) -> dict[str, Any]:
        label = labeller.label(item)
        shown = asdict(label) | {
            "ink": label.ink,
            "details": labeller.details(item),
            "parent": item.parent and number[item.parent],
        }
        if isinstance(item, Group):
            return shown | {
                "members": [number[x] for x in item.members],
                "open": item in view.open and not view.is_rolled(item),
            }
        return shown | {"inputs": [number[source] for source in item.inputs]}

    data = {
        "title": view.graph.root.title or "Graph",
        "remarks": view.remarks,
        "legend": [{"title": key.title, "fill": key.fill, "ink": key.ink} for key in labeller.legend()],
        "items": [entry(item) for item in items],
        "backward": [number[op] for op in reversed(view.graph.by_node.values())],
    }
    files = resources.files(__package__)
    parts = {name: (files / f"page.{name}").read_text("utf-8") for name in ("html", "css", "js")}
    parts["data"] = json.dumps(data, separators=(",", ":")).replace("<", r"\u003c")  # no name can close the script
    return re.sub(r"\{\{(\w+)\}\}", lambda match: parts[match[1]], parts["html"])
