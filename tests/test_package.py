"""What gets installed, and what gets imported."""

import re
import tomllib

from helpers import ROOT, run_python

LAYERS = ["tinygrad_oni/backend", "tinygrad_oni", "nn", "optim", "viz", "experiments"]


def test_the_package_list_is_complete():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    folders = {path.parent.relative_to(ROOT) for top in LAYERS[1:] for path in (ROOT / top).rglob("*.py")}
    assert set(listed) == {
        ".".join(["tinygrad_oni", *folder.parts[folder.parts[0] == "tinygrad_oni" :]]) for folder in folders
    }


def test_importing_and_a_scalar_gradient_load_only_numpy():
    loaded = run_python("""
        import sys
        before = set(sys.modules)
        import tinygrad_oni as oni
        x = oni.tensor(0.5, requires_grad=True)
        (x.tanh() * x.sigmoid() + x.relu() ** 2).backward()
        assert "tinygrad_oni.nn" not in sys.modules
        print(*sorted({name.split(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names))
    """)
    assert [name for name in loaded.split() if "cython" not in name and "stdlib" not in name] == [
        "numpy",
        "tinygrad_oni",
    ]


def test_the_product_never_imports_its_peers():
    sources = [path for top in LAYERS[1:] for path in (ROOT / top).rglob("*.py")]
    assert len(sources) > 50
    assert not [
        path for path in sources if re.search(r"^\s*(import|from) (torch|jax)\b", path.read_text(), re.MULTILINE)
    ]
