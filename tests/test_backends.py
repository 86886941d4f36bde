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

# CuPy's `is_available` swallows every error. Only `getDeviceCount` says what is wrong.
NO_GPU = """
from types import SimpleNamespace

def is_available():
    return False

def getDeviceCount():
    raise RuntimeError({error!r})

cuda = SimpleNamespace(runtime=SimpleNamespace(getDeviceCount=getDeviceCount))
"""
NO_DEVICE = "cudaErrorNoDevice: no CUDA-capable device is detected"
OLD_DRIVER = (
    "cudaErrorInsufficientDriver: CUDA driver version is insufficient for CUDA runtime version"
)
NOT_INSTALLED = "raise ModuleNotFoundError(\"No module named 'cupy'\", name='cupy')"


@pytest.mark.parametrize(
    ("name", "module", "cause"),
    [
        ("tpu", "", "MINIRNN_BACKEND is 'tpu'"),
        ("cupy", NOT_INSTALLED, "CuPy is not installed: install"),
        ("cupy", NO_GPU.format(error=NO_DEVICE), f"CuPy finds no usable GPU.*{NO_DEVICE}"),
        ("cupy", NO_GPU.format(error=OLD_DRIVER), f"CuPy finds no usable GPU.*{OLD_DRIVER}"),
    ],
    ids=["unknown", "not installed", "no device", "old driver"],
)
def test_a_backend_that_cannot_be_used_gets_one_line(name, module, cause, tmp_path):
    (tmp_path / "cupy.py").write_text(module)
    command = "-m", "minirnn", "train", __file__, "--out", tmp_path / "run"
    done = python(*command, check=False, MINIRNN_BACKEND=name, PYTHONPATH=tmp_path)
    assert done.returncode == 1
    assert re.fullmatch(f"minirnn: .*{cause}.*numpy (and|or) cupy.*\n", done.stderr)
    assert not (tmp_path / "run").exists()


def test_the_real_cupy_without_a_gpu_behaves_as_it_is_mocked(tmp_path):
    cupy = pytest.importorskip("cupy")
    if cupy.is_available():
        pytest.skip("this machine has a GPU")
    with pytest.raises(RuntimeError, match="cudaError") as cause:
        cupy.cuda.runtime.getDeviceCount()
    command = "-m", "minirnn", "train", __file__, "--out", tmp_path / "run"
    assert str(cause.value) in python(*command, check=False, MINIRNN_BACKEND="cupy").stderr


def test_the_stand_in_has_only_what_the_real_cupy_has():
    cupy = pytest.importorskip("cupy")
    from minirnn.compiler.cuda.products import TF32

    names = runpy.run_path(TESTS / "standin" / "cupy" / "names.py")
    for name, keywords in names["FUNCTIONS"].items():
        assert set(keywords) <= set(inspect.signature(getattr(cupy, name)).parameters), name
    for name, keywords in names["METHODS"].items():
        signature = getattr(cupy.ndarray, name).__doc__.splitlines()[0]
        assert all(f"{keyword}=" in signature for keyword in keywords), signature
    assert all(hasattr(cupy.ndarray, name) for name in names["ATTRIBUTES"])
    assert all(hasattr(cupy, name) for name in names["UFUNCS"])
    assert hasattr(cupy.cuda.Device, "compute_capability")
    assert callable(cupy._core.get_compute_type) and callable(cupy._core.set_compute_type)
    assert cupy._core._routines_linalg.compute_type_to_str(TF32) == "COMPUTE_TYPE_TF32"
    assert hasattr(cupy.RawKernel, "max_dynamic_shared_size_bytes")
    assert all(hasattr(cupy.cuda.runtime, f"cudaDevAttr{name}") for name in names["LIMITS"])


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix" or not shutil.which("g++"), reason="the shim needs g++")
def test_the_whole_suite_on_the_stand_in():
    done = python("-m", "pytest", TESTS, MINIRNN_BACKEND="cupy", PYTHONPATH=TESTS / "standin")
    print(done.stdout)
    assert " passed" in done.stdout
