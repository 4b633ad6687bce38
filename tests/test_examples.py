"""The examples run. Those that PyTorch can run give the same numbers with only the import changed."""

import re
import runpy

import pytest
from helpers import ROOT, plain

NUMBER = r"-?\d+\.\d+"


def run(name, library, capsys):
    source, variables = (ROOT / "examples" / name).read_text(), {"__name__": "__main__"}
    exec(source.replace("import tinygrad_oni as torch", f"import {library} as torch"), variables)
    return capsys.readouterr().out, variables


@pytest.mark.parametrize("name", ["cnn.py", "char_transformer.py", "lstm.py", "custom_function.py"])
def test_the_output_matches_pytorchs(name, capsys, torch):
    ours, theirs = (run(name, library, capsys)[0] for library in ("tinygrad_oni", "torch"))
    assert re.sub(NUMBER, "", ours) == re.sub(NUMBER, "", theirs)
    assert [*map(float, re.findall(NUMBER, ours))] == pytest.approx([*map(float, re.findall(NUMBER, theirs))], abs=5e-3)


def test_resnet18s_logits_match_pytorchs(capsys, torch):
    hub = pytest.importorskip("huggingface_hub")
    try:
        hub.hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
    except OSError as error:
        pytest.skip(f"the weights cannot be downloaded: {error}")
    ours, theirs = (plain(run("resnet18.py", library, capsys)[1]["logits"]) for library in ("tinygrad_oni", "torch"))
    assert abs(ours - theirs).max() < 1e-3


def test_only_the_orthogonal_rnn_learns_to_copy():
    accuracy = runpy.run_path(str(ROOT / "examples/copy_task.py"))["accuracy_after_training"]
    assert (accuracy("ONI", 60, 120) > 0.9, accuracy("plain", 60, 120) < 0.3) == (True, True)


def test_the_classifier_is_certified():
    example = runpy.run_path(str(ROOT / "examples/certified_classifier.py"))
    bound, accuracies = example["certified_accuracies"](example["fashion_mnist"].load_sample(), epochs=1)
    assert (0.97 < bound < 1.031, accuracies[0] > accuracies[2] > 0.3) == (True, True)
