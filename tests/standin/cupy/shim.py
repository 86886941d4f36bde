"""RawKernel: build a kernel's CUDA text with g++ and `shim.h`, and call it on the host's memory."""

import ctypes
import hashlib
import os
import subprocess
from pathlib import Path

import numpy as np
import platformdirs

from .array import counts, ndarray

ENTRY = """
extern "C" int launch(void** arguments, int* widths, int blocks, int threads, int shared_bytes) {{
  auto each = std::make_integer_sequence<int, {count}>();
  return shim::launch({name}, arguments, widths, blocks, threads, shared_bytes, each);
}}
"""
FAULTS = {
    1: "the threads of a block wait at different barriers",
    2: "an argument has the wrong width",
    3: "it writes past its shared memory",
}


def build(text):
    folder = Path(platformdirs.user_cache_dir("minirnn-tests", ensure_exists=True))
    library = folder / f"{hashlib.sha256(text.encode()).hexdigest()[:20]}.so"
    if not library.exists():
        draft = library.with_suffix(f".{os.getpid()}")
        flags = "-O1 -std=c++17 -shared -fPIC -fcf-protection=none -fno-gnu-unique -w -x c++ -"
        subprocess.run(["g++", *flags.split(), "-o", draft], input=text.encode(), check=True)
        draft.replace(library)
    return ctypes.PyDLL(library)  # keeps the GIL, since the fibers belong to the whole library


def as_bytes(argument):
    """As CuPy sends it: an array as its bare address, a Python number in 64 bits."""
    if isinstance(argument, np.ndarray):
        raise TypeError("a host array was given to a kernel")
    return np.array(argument._host.ctypes.data if isinstance(argument, ndarray) else argument)


class RawKernel:
    def __init__(self, code, name):
        self.code, self.name, self.library = code, name, None
        self.max_dynamic_shared_size_bytes = 48 * 1024

    def __call__(self, grid, block, args, *, shared_mem=0):
        (blocks,), (threads,) = grid, block
        if (
            blocks < 1
            or not 1 <= threads <= 1024
            or shared_mem > self.max_dynamic_shared_size_bytes
        ):
            raise RuntimeError(f"{self.name}: invalid launch {grid}, {block}, {shared_mem}")
        if self.library is None:
            header = Path(__file__).with_name("shim.h").read_text()
            self.library = build(header + self.code + ENTRY.format(name=self.name, count=len(args)))
        values = [as_bytes(argument) for argument in args]
        addresses = (ctypes.c_void_p * len(args))(*(value.ctypes.data for value in values))
        widths = (ctypes.c_int * len(args))(*(value.itemsize for value in values))
        counts["launches"] += 1
        counts["atomics"] += "atomicAdd" in self.code
        if fault := self.library.launch(addresses, widths, blocks, threads, shared_mem):
            raise RuntimeError(f"{self.name}: {FAULTS[fault]}")
