"""Reading and downloading the IDX files."""

import functools
import gzip
import hashlib
import http.server
import threading

import numpy as np
import pytest
from datasets import write_idx_folder

from tinygrad_oni.experiments.data import fashion_mnist
from tinygrad_oni.experiments.errors import RunError

IMAGES = "train-images-idx3-ubyte"


@pytest.mark.parametrize(
    ("name", "encode"),
    [
        (IMAGES, bytes),
        (f"{IMAGES}.gz", gzip.compress),
        (f"{IMAGES}.gz", bytes),
        (IMAGES, gzip.compress),
        ("train-images.idx3-ubyte", bytes),
        (f"{IMAGES.upper()}.GZ", gzip.compress),
    ],
)
def test_files_as_users_have_them(name, encode, tmp_path):
    expected = write_idx_folder(tmp_path)
    data = (tmp_path / IMAGES).read_bytes()
    (tmp_path / IMAGES).unlink()
    (tmp_path / name).write_bytes(encode(data))
    loaded = fashion_mnist.load(tmp_path)
    assert np.array_equal(loaded.train.inputs, expected.train.inputs)
    assert np.array_equal(loaded.test.labels, expected.test.labels)


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        (IMAGES, lambda data: data[:-1], "truncated"),
        (IMAGES, lambda data: data + b"x", "too long"),
        (IMAGES, lambda data: gzip.compress(data)[:-20], "truncated or damaged"),
        (IMAGES, lambda data: b"<html>404</html>", "not an IDX file of images"),
        (IMAGES, lambda data: b"", "not an IDX file"),
        (IMAGES, lambda data: data[:4] + b"\xff" * 12, "over the limit"),
        ("t10k-labels-idx1-ubyte", lambda data: data[:-1] + b"\x0a", "labels outside 0 to 9"),
        ("t10k-labels-idx1-ubyte", lambda data: data[:4] + b"\0\0\0\1\0", "100 test examples and 1 labels"),
    ],
)
def test_damage_is_named(name, damage, message, tmp_path):
    write_idx_folder(tmp_path)
    (tmp_path / name).write_bytes(damage((tmp_path / name).read_bytes()))
    with pytest.raises(RunError, match=message):
        fashion_mnist.load(tmp_path)


def test_download_checks_caches_and_explains(tmp_path, monkeypatch):
    expected = write_idx_folder(tmp_path / "site", suffix=".gz")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "site")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setattr(fashion_mnist, "URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setattr("pooch.os_cache", lambda _: tmp_path / "cache")
        with pytest.raises(RunError, match="published checksum"):
            fashion_mnist.load()
        for path in (tmp_path / "site").iterdir():
            monkeypatch.setitem(fashion_mnist.CHECKSUMS, path.stem, f"md5:{hashlib.md5(path.read_bytes()).hexdigest()}")
        fashion_mnist.load()
        server.shutdown()
    assert fashion_mnist.load().fingerprint == expected.fingerprint
    (tmp_path / "cache" / f"{IMAGES}.gz").unlink()
    with pytest.raises(RunError, match=r"cannot download .* Pass --data"):
        fashion_mnist.load()


@pytest.mark.parametrize("proxy", ["http://", "gopher://user:secret@127.0.0.1:9", "http://user:secret@127.0.0.1:port"])
def test_a_malformed_proxy_is_not_taken_for_a_bad_checksum(proxy, tmp_path, monkeypatch):
    for name, value in {"http_proxy": proxy, "no_proxy": "", "NO_PROXY": ""}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(fashion_mnist, "URL", "http://127.0.0.1:9")
    monkeypatch.setattr("pooch.os_cache", lambda _: tmp_path)
    with pytest.raises(RunError, match="check the proxy settings") as failure:
        fashion_mnist.load()
    assert "secret" not in str(failure.value)


def test_standardised_inputs_have_zero_mean_and_unit_deviation():
    data = fashion_mnist.load_sample()
    inputs = data.standardised(data.train.inputs)
    assert (inputs.mean().item(), inputs.std().item()) == pytest.approx((0, 1), abs=1e-4)
