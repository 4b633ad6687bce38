"""What a user's type checker sees."""

import inspect
import re
import subprocess
import sys

import pytest
from helpers import ROOT

from tinygrad_oni import nn

PROGRAM = """
from typing import assert_type

import tinygrad_oni as torch
from tinygrad_oni import Size, Tensor, nn

x = torch.randn(4, 3)
assert_type(range(x.size(0)), range)
assert_type(x.size(), Size)
assert_type(x.max(), Tensor)
assert_type(x.max(1).indices, Tensor)
assert_type(x.nonzero(as_tuple=True), tuple[Tensor, ...])
assert_type(torch.where(x > 0, 1 - x, 0).float().T, Tensor)
assert_type(x.chunk(2), tuple[Tensor, ...])
assert_type(nn.Parameter(x).clamp_(min=0), nn.Parameter)
nn.ONIConv2d(4, 2, 3, padding="same", iterations=3)
x.summ()  # wrong
torch.rellu(x)  # wrong
nn.ONILinear(4, 2, iteratons=3)  # wrong
nn.ONIConv2d(4, 2, 3, toleranse=0.1)  # wrong
x.sum(0, keepdimm=True)  # wrong
x.add_(1, alfa=2)  # wrong
"""


def test_the_stub_is_up_to_date():
    # In a process of its own, since other tests attach methods.
    check = "import stubs; assert stubs.text() == stubs.PATH.read_text('utf-8'), 'run python tests/stubs.py'"
    result = subprocess.run([sys.executable, "-c", check], cwd=ROOT / "tests", capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_mypy_accepts_users_programs_and_finds_their_typos(tmp_path):
    pytest.importorskip("mypy")
    readme = "".join(re.findall(r"^```python\n(.*?)^```", (ROOT / "README.md").read_text(), re.DOTALL | re.MULTILINE))
    (tmp_path / "readme.py").write_text(readme)
    (tmp_path / "program.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "mypy", "--strict", "examples", *map(str, tmp_path.iterdir())]
    report = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    wrong = [("program", str(number)) for number, line in enumerate(PROGRAM.splitlines(), 1) if "# wrong" in line]
    assert re.findall(r"(\w+)\.pyi?:(\d+): error", report) == wrong, report


@pytest.mark.parametrize("name", ["Linear", "Conv1d", "Conv2d", "ConvTranspose2d"])
def test_an_oni_layer_declares_its_plain_layers_parameters(name):
    *own, settings = inspect.signature(getattr(nn, f"ONI{name}").__init__).parameters.values()
    assert own == list(inspect.signature(getattr(nn, name).__init__).parameters.values())
    assert settings.kind is settings.VAR_KEYWORD
