"""The Python in the README and the docs runs, its links lead somewhere, and the reference is complete."""

import re
from operator import attrgetter
from types import ModuleType

import pytest
from helpers import ROOT

import tinygrad_oni as oni

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```python" in page.read_text()], ids=lambda page: page.name
)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks, variables = re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE), {}
    for block in blocks:
        exec(block, variables)
    assert any("tinygrad_oni" in block for block in blocks)


def test_links_lead_somewhere():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())]
    assert links
    assert not [(page.name, link) for page, link in links if not (page.parent / link).exists()]


@pytest.mark.parametrize(
    "path",
    ["", "Tensor", "autograd", "linalg", "nn", "nn.functional", "optim", "testing", "utils.data", "viz", "experiments"],
)
def test_the_reference_names_everything_public(path):
    holder, words = attrgetter(path)(oni) if path else oni, set(re.findall(r"\w+", (ROOT / "docs/api.md").read_text()))
    public = [name for name in dir(holder) if not name.startswith("_")]
    assert not [
        name
        for name in public
        if not isinstance(getattr(holder, name), ModuleType) and not {name, name.removesuffix("_")} & words
    ]
