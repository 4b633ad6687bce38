import contextlib
import sys

import hypothesis
import pytest
from guards import guarded_empty
from hidden import hidden_arrays

import tinygrad_oni as oni

hypothesis.settings.register_profile(
    "quick",
    derandomize=True,
    max_examples=25,
    deadline=None,
    database=None,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.register_profile(
    "long", hypothesis.settings.get_profile("quick"), derandomize=False, max_examples=2000
)
hypothesis.settings.load_profile("quick")


def pytest_addoption(parser):
    parser.addoption("--hidden-arrays", action="store_true", help="make all tensors hold the arrays of hidden.py")


def pytest_configure(config):
    if config.getoption("hidden_arrays"):
        stack = contextlib.ExitStack()
        stack.enter_context(hidden_arrays())
        config.add_cleanup(stack.close)


@pytest.fixture(autouse=True)
def seeded():
    oni.manual_seed(0)


@pytest.fixture(scope="session")
def torch():
    """PyTorch, the oracle. Tests that ask for it skip where it is not installed."""
    module = pytest.importorskip("torch")
    module.set_num_threads(1)
    return module


@pytest.fixture(scope="module")
def guarded_results():
    """Puts everything that the backend allocates between guard pages."""
    from tinygrad_oni.backend.cpu import buffers

    original = buffers.empty
    with pytest.MonkeyPatch.context() as patch:
        for name, module in list(sys.modules.items()):
            if name.startswith("tinygrad_oni.backend") and vars(module).get("empty") is original:
                patch.setattr(module, "empty", guarded_empty)
        yield


@pytest.fixture
def restore_threads():
    count = oni.get_num_threads()
    yield
    oni.set_num_threads(count)
