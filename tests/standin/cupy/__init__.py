"""A strict stand-in for CuPy that needs no GPU. Put its parent folder first on PYTHONPATH.

It has only the names in `names.py`, which a test holds against the real CuPy. It refuses host
arrays and implicit conversion, fills `empty` arrays with NaN, and counts the times that a GPU
would be waited for. Kernels run on the CPU, from their CUDA text.
"""

import types

import numpy as np

from .array import counts, ndarray, strict, wrap
from .names import FUNCTIONS, LIMITS, UFUNCS
from .shim import RawKernel

__all__ = ["RawKernel", "counts", "ndarray"]
IS_STAND_IN = True

CARDS = {  # threads, registers and shared memory that a block may have
    "sm_75": (1024, 65536, 65536),
    "sm_90": (1024, 65536, 232448),
}
_device = types.SimpleNamespace(
    attributes=dict(zip(LIMITS, CARDS["sm_90"], strict=True)), compute_capability="90"
)
_compute_types = {"float32": 1}
_core = types.SimpleNamespace(
    get_compute_type=_compute_types.__getitem__, set_compute_type=_compute_types.__setitem__
)
cuda = types.SimpleNamespace(
    Device=lambda: _device, runtime=types.SimpleNamespace(getDeviceCount=lambda: 1)
)


def asnumpy(a):
    return a.get() if isinstance(a, ndarray) else np.asarray(a)


def array(obj, dtype=None, order="K"):
    return wrap(np.array(obj._host if isinstance(obj, ndarray) else obj, dtype, order=order))


def asarray(a, dtype=None):
    return a if isinstance(a, ndarray) and dtype in (None, a.dtype) else array(a, dtype)


def empty(shape, dtype=float):
    return wrap(np.full(shape, np.nan if np.dtype(dtype).kind == "f" else -1, dtype))


def _eigh(a):
    """Like CuPy's, it raises nothing when it fails."""
    try:
        return np.linalg.eigh(a)
    except np.linalg.LinAlgError:
        return np.ones(a.shape[:-1]), np.ones(a.shape)


linalg = types.SimpleNamespace(eigh=strict(_eigh, "eigh", ()))
globals().update({name: getattr(np, name) for name in UFUNCS})
globals().update({name: strict(getattr(np, name), name, FUNCTIONS[name]) for name in FUNCTIONS})
