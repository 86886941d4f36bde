"""What the processor that Numba compiles for can do."""

import platform
from functools import cache

import numpy as np


@cache
def target() -> tuple[str, str]:
    """The processor's name and its features, such as "+avx2,-avx512f", as Numba is set up."""
    from llvmlite.binding import get_host_cpu_name
    from numba import config
    from numba.core.codegen import get_host_cpu_features

    features = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
    return config.CPU_NAME or get_host_cpu_name(), features


@cache
def vector_bytes() -> int:
    features = target()[1].split(",")
    return 64 if "+avx512f" in features else 32 if "+avx" in features else 16


def vector_registers() -> int:
    return 32 if vector_bytes() == 64 or platform.machine().lower() in ("arm64", "aarch64") else 16


@cache
def multiplies_pairs() -> bool:
    """Can it multiply pairs of 16-bit integers in its widest vectors? Only x86 can."""
    needs = {16: "", 32: "+avx2", 64: "+avx512bw"}[vector_bytes()]
    return platform.machine().lower() in ("x86_64", "amd64") and needs in target()[1]


@cache
def blas_has_matrix_unit() -> bool:
    """On Apple's own processors, Accelerate uses a matrix unit that our kernels cannot reach."""
    blas = np.show_config("dicts")["Build Dependencies"]["blas"]
    return platform.machine() == "arm64" and blas["name"] == "accelerate"
