"""Above the backend, arrays are opaque, and imports point one way."""

import ast
import graphlib
import importlib.util
import inspect

import numpy as np
import pytest
from helpers import ROOT
from hidden import Hidden, hidden_arrays

import tinygrad_oni as oni
from tinygrad_oni import backend, nn
from tinygrad_oni.backend.cpu import calls as cpu
from tinygrad_oni.backend.dispatch import CALLS

# Each may import only from those before it.
LAYERS = [
    "backend", "arrays devices dtypes", "conversion", "autograd.mode autograd.node", "tensor", "generator registry",
    "overrides", "autograd", "ops", "cuda distributed linalg utils", "nn", "optim", "testing viz", "experiments",
]  # fmt: skip
ON_NUMPY = ("backend", "experiments", "testing", "viz")  # the rest of these judges, draws or prepares values once read
CONVERTING = {
    "conversion", "dtypes", "ops.printing", "optim.rules", "utils.serialization", "utils.data.collation",
    "utils.data.sharing", "utils.data.workers",
}  # fmt: skip


def sources():
    """By their names within the package. A package's `__init__` only gathers names, so it is left out."""
    found = {}
    for path in (ROOT / "tinygrad_oni").rglob("[!_]*.py", recurse_symlinks=True):
        found[".".join(path.relative_to(ROOT / "tinygrad_oni").with_suffix("").parts)] = ast.parse(path.read_text())
    return found


SOURCES = sources()


def imports(name, node):
    """Full names, from any depth and lazy ones too, but not those that only a type checker sees."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        package = f"tinygrad_oni.{name}".rpartition(".")[0]
        module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
        yield from (module, *[f"{module}.{alias.name}" for alias in node.names])
    elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from imports(name, child)


def own_imports(name):
    return {x.removeprefix("tinygrad_oni.") for x in imports(name, SOURCES[name]) if x.startswith("tinygrad_oni.")}


def layer_of(name):
    matches = [
        (len(x), place) for place, row in enumerate(LAYERS) for x in row.split() if f"{name}.".startswith(f"{x}.")
    ]
    return max(matches, default=(0, None))[1]


def test_imports_point_one_way():
    assert len(SOURCES) > 150
    assert not [name for name in SOURCES if layer_of(name) is None]
    ops = layer_of("ops")  # the top-level package gathers them, so importing from it counts as that layer
    for name in SOURCES:
        needed = {other: layer_of(other) for other in own_imports(name)}
        assert not [x for x, layer in needed.items() if (ops if layer is None else layer) > layer_of(name)], name


def test_no_modules_import_each_other():
    order = graphlib.TopologicalSorter({name: own_imports(name) & SOURCES.keys() for name in SOURCES}).static_order()
    assert set(order) == SOURCES.keys()


def test_numpy_is_imported_only_to_convert():
    def uses_numpy(name):
        return any(x.split(".")[0] == "numpy" or ".backend.cpu" in x for x in imports(name, SOURCES[name]))

    assert {name for name in SOURCES if not name.startswith(ON_NUMPY) and uses_numpy(name)} == CONVERTING


def test_the_cpu_takes_the_declared_arguments():
    functions = {name: getattr(cpu, name) for name in CALLS if inspect.isfunction(getattr(cpu, name))}
    assert len(functions) > len(CALLS) / 2
    for name, function in functions.items():
        declared, taken = (list(inspect.signature(f).parameters.values()) for f in (CALLS[name], function))
        assert [x.default for x in declared] == [x.default for x in taken], name


def trained():
    oni.manual_seed(0)
    model = nn.Sequential(nn.ONIConv2d(2, 4, 3), nn.BatchNorm2d(4), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(16, 3))
    optimizer, x, y = oni.optim.AdamW(model.parameters()), oni.randn(8, 2, 6, 6), oni.randint(3, (8,))
    for _ in range(3):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(x), y).backward()
        optimizer.step()
    return model(x).detach()


def test_training_on_hidden_arrays_gives_the_same_bits():
    with hidden_arrays():
        result = trained()
        values = result.numpy()
    assert type(result._array) is Hidden
    assert backend.matmul is cpu.matmul
    np.testing.assert_array_equal(values, trained().numpy())


def test_a_hidden_array_does_not_mix_with_numpys():
    outside = oni.ones(3)
    with hidden_arrays(), pytest.raises(TypeError, match="among the hidden"):
        outside + oni.ones(3)


def test_an_incomplete_backend_is_refused():
    with pytest.raises(TypeError, match=r"lacks .*matmul"), backend.use_kind(Hidden, object()):
        pass
