"""What the pictures show, read back from their SVG."""

import re
from xml.etree import ElementTree

import graphviz
import pytest
from helpers import ROOT, run_python

import tinygrad_oni as oni
from tinygrad_oni import nn, viz
from tinygrad_oni.autograd.profiler import profile

SVG = "{http://www.w3.org/2000/svg}"


def drawn(picture, kind="node"):
    """The lines of text of each box, cluster or graph."""
    svg = ElementTree.fromstring(getattr(picture, "dot", picture).pipe("svg"))
    groups = [group for group in svg.iter(f"{SVG}g") if group.get("class") == kind]
    return [[text.text.replace("\xa0", " ") for text in group.findall(f"{SVG}text")] for group in groups]


def titles(picture, kind="node"):
    return sorted(lines[0] for lines in drawn(picture, kind))


def remarks(picture):
    return " ".join(drawn(picture, "graph")[0])


def deep(layers, layer=nn.Linear, **options):
    model = nn.Sequential(*[module for _ in range(layers) for module in (layer(8, 8, **options), nn.Tanh())])
    return model(oni.randn(9, 8)).sum(), model


def test_scalars_show_value_and_gradient_before_and_after_backward():
    a, b = oni.tensor(2.0, requires_grad=True), oni.tensor(-3.0, requires_grad=True)
    c = a * b
    assert sorted(drawn(viz.graph(c, names={"a": a, "b": b, "c": c}))) == [
        ["a", "value 2", "grad -3"],
        ["b", "value -3", "grad 2"],
        ["c = mul", "value -6", "grad 1"],
    ]
    c.backward()
    assert ["a", "value 2", "grad -3"] in drawn(viz.graph(c, names={"a": a}))


def test_modules_are_boxes_that_collapse_by_depth_or_by_name():
    model = nn.Sequential({"body": nn.Sequential(nn.Linear(2, 3), nn.ReLU()), "head": nn.Linear(3, 1)})
    y = model(oni.ones(5, 2))
    assert titles(viz.graph(y, model), "cluster") == ["body.0: Linear", "body: Sequential", "head: Linear"]
    assert ["weight", "3 \N{MULTIPLICATION SIGN} 2  float32"] in drawn(viz.graph(y, model))
    assert titles(viz.graph(y, model, depth=1)) == ["body: Sequential", "head: Linear"]
    assert titles(viz.graph(y, model, collapse="Linear")) == ["body.0: Linear", "body.1: ReLU", "head: Linear"]
    assert titles(viz.graph(y, model, collapse=["bo*"])) == ["bias", "body: Sequential", "matmul", "weight"]


def test_newtons_iteration_appears_once_unless_unrolled():
    layer = nn.ONILinear(8, 8, iterations=7)
    y, newton = layer(oni.ones(9, 8)), "Newton's iteration \N{MULTIPLICATION SIGN} 7"
    assert titles(viz.graph(y, layer)).count(newton) == 1
    assert titles(viz.graph(y, layer, unroll=True), "cluster") == [newton]
    assert titles(viz.graph(y, layer, unroll=True)).count("gram") == 4


def test_repeats_roll_up_only_if_they_form_a_chain():
    loss, model = deep(12)
    assert "repeated \N{MULTIPLICATION SIGN} 12" in titles(viz.graph(loss, model), "cluster")
    assert [titles(viz.graph(loss, model, unroll=unroll)).count("matmul") for unroll in (False, True)] == [1, 12]
    x = oni.ones(3, requires_grad=True)
    assert titles(viz.graph(oni.cat([x * n for n in range(12)]))).count("mul") == 12


@pytest.mark.parametrize("shape", ["chain", "wide", "modules"])
def test_a_large_graph_folds_and_says_so(shape):
    x, model = oni.ones(3, requires_grad=True), None
    if shape == "chain":
        for _ in range(5000):
            x = x + 1
    x = oni.cat([oni.ones(1, requires_grad=True) for _ in range(900)]) if shape == "wide" else x
    x, model = deep(30, nn.ONILinear) if shape == "modules" else (x, None)
    picture = viz.graph(x, model, unroll=True)
    assert 10 < len(drawn(picture)) <= 200
    assert "Folded to stay within 200 boxes" in remarks(picture)


def test_the_gradient_view_marks_trouble_and_changes_nothing():
    x, dead = oni.ones(4, requires_grad=True), oni.full((4,), -1.0, requires_grad=True)
    small, large = x.exp(), x.sin()
    loss = (1e-5 * small + 1e5 * large + dead.relu()).sum()
    boxes = {lines[0]: lines[-1] for lines in drawn(viz.graph(loss, names={"dead": dead}, color="gradient"))}
    assert (boxes["exp"], boxes["sin"], boxes["dead"], boxes["relu"]) == (
        "VANISHING",
        "EXPLODING",
        "DEAD",
        "grad norm 2",
    )
    assert x.grad is None
    loss.backward()
    with pytest.raises(RuntimeError, match="before calling backward"):
        viz.graph(loss, color="gradient")


def test_the_first_nan_is_traced_to_its_line():
    x = oni.tensor([0.0, 1.0], requires_grad=True)
    with viz.trace():
        in_backward = (x * x.sqrt()).sum()
        in_forward = (x - 1).log().exp().sum()
    assert re.search(
        r"the gradient of sqrt, at test_viz.py:\d+ +in_backward = ", remarks(viz.graph(in_backward, color="gradient"))
    )
    assert re.search(
        r"the result of log, at test_viz.py:\d+ +in_forward = ", remarks(viz.graph(in_forward, color="gradient"))
    )
    assert "viz.trace()" in remarks(viz.graph((x - 1).log().sum(), color="gradient"))


def test_detect_anomaly_names_the_op_and_the_line():
    x = oni.tensor([0.0, 1.0], requires_grad=True)
    with (
        oni.autograd.set_detect_anomaly(True),
        pytest.raises(RuntimeError, match=r"of sqrt has NaN .*test_viz.py, line"),
    ):
        (x * x.sqrt()).sum().backward()
    (x * x.sqrt()).sum().backward()
    assert x.grad.isnan().any()


def test_the_profiler_counts_calls_and_saved_memory():
    with profile() as profiler:
        loss, model = deep(2)
        loss.backward()
    assert {name: (cost.calls, cost.saved) for name, cost in profiler.costs.items()} == {
        "matmul": (2, 288),
        "tanh": (2, 576),
        "sum": (1, 0),
    }
    assert all(cost.forward > 0 and cost.backward > 0 for cost in profiler.costs.values())
    assert [line.split()[0] for line in profiler.table("memory").splitlines()] == [
        "op",
        "tanh",
        "matmul",
        "sum",
        "total",
    ]
    assert ["saves 288 B"] in [lines[-1:] for lines in drawn(viz.graph(loss, model, color="memory"))]
    with pytest.raises(RuntimeError, match="profile"):
        viz.graph(deep(1)[0], color="time")


@pytest.mark.parametrize("name", ['<b>"x"&{y}|é</b>', r"a\Nb\\G\n\"", "&lt;&amp;amp; ]> --", "</script>$x$ {{js}}"])
def test_names_appear_as_typed(name, tmp_path):
    x = oni.ones(2, requires_grad=True)
    with viz.scope(name):
        y = x.exp().sin()
    picture = viz.graph(y, names={name: x})
    assert name in titles(picture)
    assert titles(picture, "cluster") == [name]
    for kind, start in {
        "svg": b"<?xml",
        "png": b"\x89PNG",
        "pdf": b"%PDF",
        "dot": b"digraph",
        "html": b"<!doctype",
    }.items():
        picture.save(tmp_path / f"g.{kind}")
        assert (tmp_path / f"g.{kind}").read_bytes().startswith(start)


def test_make_dot_follows_torchviz_and_renders_without_graphviz(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    loss, model = deep(1)
    dot = viz.make_dot(loss, dict(model.named_parameters()), show_attrs=True, show_saved=True)
    assert isinstance(dot, graphviz.Digraph)
    assert titles(dot) == ["0.bias", "0.weight", "matmul", "sum", "tanh"]
    assert "saved (9, 8)" in dot.source
    assert dot.render("g", tmp_path, format="svg") == str(tmp_path / "g.svg")
    assert "<svg" in viz.graph(loss)._repr_svg_()


def test_plots_hold_the_models_numbers():
    loss, model = deep(2, bias=False)
    loss.backward()
    (line,) = viz.plot_gradient_norms(model).axes[0].lines
    assert line.get_ydata() == pytest.approx([layer.weight.grad.norm().item() for layer in model[::2]])
    assert viz.plot_singular_values(model).axes[0].lines[1].get_ydata() == pytest.approx(
        oni.linalg.svdvals(model[0].weight).tolist(), rel=1e-4
    )
    errors = viz.plot_orthogonality_error(oni.randn(4, 9), [0, 12]).axes[0].lines[0].get_ydata()
    assert errors[0] > 0.5 > 1e-5 > errors[1]


def test_the_docs_pictures_can_be_drawn(tmp_path):
    script = ROOT / "docs/pictures/draw.py"
    run_python(f"import runpy, sys; sys.argv[1:] = [{str(tmp_path)!r}]; runpy.run_path({str(script)!r})")
    assert {path.name for path in tmp_path.iterdir()} <= {path.name for path in script.parent.iterdir()}
    assert (tmp_path / "vanishing.png").exists()
