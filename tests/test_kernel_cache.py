"""Compiled kernels on disk: never the wrong code, and no litter."""

import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from helpers import run_python

import tinygrad_oni as oni
from tinygrad_oni import backend

SUM = "import tinygrad_oni as oni; print(oni.ones(40, 40).sum().item())"


def files_in(folder):
    return {path: path.stat().st_ino for path in folder.rglob("*.kernel")}


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    """A copy of the package, and a cache that two processes have filled at once."""
    place = tmp_path_factory.mktemp("install")
    shutil.copytree(Path(oni.__file__).parent, place / "tinygrad_oni", ignore=shutil.ignore_patterns("__pycache__"))

    def run(cache, before="", **environment):
        code = f"import sys; sys.path.insert(0, {str(place)!r}); {before or 'pass'}; {SUM}; print(oni.__file__)"
        settings = {"NUMBA_CACHE_DIR": str(cache), "XDG_CACHE_HOME": os.devnull, "HOME": os.devnull}
        total, origin = run_python(code, **settings | environment).split()
        assert origin.startswith(str(place))
        return float(total)

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(run, [place / "cache"] * 2)) == [1600] * 2
    return place, run


@pytest.fixture
def cache(filled, tmp_path):
    return shutil.copytree(filled[0] / "cache", tmp_path / "cache")


def test_kernels_are_reused_and_none_lie_in_the_package(filled, cache):
    before = files_in(cache)
    assert (filled[1](cache), files_in(cache)) == (1600, before)
    assert before
    assert not files_in(filled[0] / "tinygrad_oni")


def test_a_read_only_cache_is_read(filled, cache, tmp_path):
    # Root could write anyway, so the permission is feigned.
    refuse = "import os; os.access = lambda path, mode: mode != os.W_OK"
    assert filled[1](cache, refuse, XDG_CACHE_HOME=str(tmp_path / "own")) == 1600
    assert not files_in(tmp_path / "own")


def test_damaged_and_long_unused_files_go(filled, cache):
    damaged, abandoned = next(cache.rglob("*reduce*")), cache / "another install" / "old.kernel"
    damaged.write_bytes(damaged.read_bytes()[:-200] + bytes(200))
    abandoned.parent.mkdir()
    abandoned.touch()
    os.utime(abandoned, (0, 0))
    before = files_in(cache)
    assert filled[1](cache) == 1600
    assert {path for path, inode in before.items() if files_in(cache).get(path) != inode} == {damaged, abandoned}


def test_another_abi_gets_kernels_of_its_own(filled, cache):
    before = files_in(cache)
    other = "import numpy, importlib.machinery as m; m.EXTENSION_SUFFIXES.insert(0, '.free-threaded.so')"
    assert filled[1](cache, other) == 1600
    assert (len(files_in(cache)), files_in(cache).items() > before.items()) == (2 * len(before), True)


def test_a_change_outside_the_kernels_folder_replaces_them(filled, cache):
    constants, before = filled[0] / "tinygrad_oni/backend/types.py", files_in(cache)
    original = constants.read_text()
    try:
        constants.write_text(
            original.replace("SUM, DOT, LARGEST, SMALLEST, PRODUCT =", "SUM, DOT, SMALLEST, LARGEST, PRODUCT =")
        )
        assert filled[1](cache) == 1600
    finally:
        constants.write_text(original)
    assert (len(files_in(cache)), files_in(cache).keys() & before.keys()) == (len(before), set())


@pytest.mark.skipif(sys.platform != "linux", reason="the cache folder is found otherwise")
def test_kernels_compile_with_nowhere_to_write_and_with_the_jit_disabled(filled):
    assert filled[1]("", NUMBA_DISABLE_JIT="1") == 1600


FACTOR = 2.0


def test_formulas_from_one_def_get_their_own_code(monkeypatch):
    def times(factor):
        return lambda xp, x: x * factor * FACTOR

    x = np.ones(100)
    found = [backend.evaluate(backend.Formula(times(factor)), [x])[0] for factor in (1.0, 3.0)]
    monkeypatch.setitem(globals(), "FACTOR", 5.0)
    assert [*found, backend.evaluate(backend.Formula(times(1.0)), [x])[0]] == [2, 6, 5]


def test_a_formula_takes_any_number_of_operands_up_to_its_limit():
    total, x = backend.Formula(lambda xp, *values: sum(values)), np.ones(100)
    assert [backend.evaluate(total, [x] * count)[0] for count in (3, 15)] == [3, 15]
    with pytest.raises(ValueError, match="16 operands"):
        backend.evaluate(total, [x] * 16)
