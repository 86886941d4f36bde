"""Choosing a backend; and the CuPy backend's checks that need no GPU."""

import inspect
import os
import re
import runpy
import shutil

import pytest
from support import TESTS, python

from minirnn import backend

pytestmark = pytest.mark.skipif(backend.name() != "numpy", reason="starts from the default backend")


@pytest.mark.parametrize(
    ("name", "module", "cause"),
    [
        ("tpu", "", "MINIRNN_BACKEND is 'tpu'"),
        ("cupy", "raise ImportError", "CuPy is not installed: install"),
        ("cupy", "is_available = lambda: False", "CuPy finds no usable GPU"),
        ("cupy", "def is_available(): raise RuntimeError('old driver')", "old driver"),
    ],
)
def test_a_backend_that_cannot_be_used_gets_one_line(name, module, cause, tmp_path):
    (tmp_path / "cupy.py").write_text(module)
    command = "-m", "minirnn", "train", __file__, "--out", tmp_path / "run"
    done = python(*command, check=False, MINIRNN_BACKEND=name, PYTHONPATH=tmp_path)
    assert done.returncode == 1
    assert re.fullmatch(f"minirnn: .*{cause}.*numpy (and|or) cupy.*\n", done.stderr)
    assert not (tmp_path / "run").exists()


def test_the_stand_in_has_only_what_the_real_cupy_has():
    cupy = pytest.importorskip("cupy")
    names = runpy.run_path(TESTS / "standin" / "cupy" / "names.py")
    for name, keywords in names["FUNCTIONS"].items():
        assert set(keywords) <= set(inspect.signature(getattr(cupy, name)).parameters), name
    for name, keywords in names["METHODS"].items():
        signature = getattr(cupy.ndarray, name).__doc__.splitlines()[0]
        assert all(f"{keyword}=" in signature for keyword in keywords), signature
    assert all(hasattr(cupy.ndarray, name) for name in names["ATTRIBUTES"])
    assert all(hasattr(cupy, name) for name in names["UFUNCS"])
    assert hasattr(cupy.RawKernel, "max_dynamic_shared_size_bytes")
    assert all(hasattr(cupy.cuda.runtime, f"cudaDevAttr{name}") for name in names["LIMITS"])


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix" or not shutil.which("g++"), reason="the shim needs g++")
def test_the_whole_suite_on_the_stand_in():
    done = python("-m", "pytest", TESTS, MINIRNN_BACKEND="cupy", PYTHONPATH=TESTS / "standin")
    print(done.stdout)
    assert " passed" in done.stdout
