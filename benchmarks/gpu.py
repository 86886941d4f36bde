"""A training step on a GPU: minirnn beside PyTorch with cuDNN, eager and under a CUDA graph.

python benchmarks/gpu.py

Everything is float32 with TF32 off, on both sides. The last column lets PyTorch use TF32.
"""

import os

from speed import figure, header, row
from timing import compare
from with_gpu import STEPS_PER_CALL
from work import STEPS


def main() -> None:
    os.environ |= {"MINIRNN_BACKEND": "cupy", "CUPY_TF32": "0"}
    forms = {"eager": (False, False), "graph": (True, False), "eager, TF32": (False, True)}
    header("Step", "minirnn, ms", *(f"PyTorch {form}, ms" for form in forms), "Against eager")
    for shape in STEPS[2:]:
        entries = {form: ("gpu", "torch_steps", shape, *flags) for form, flags in forms.items()}
        timings = compare({"ours": ("gpu", "minirnn_steps", shape)} | entries, 3)
        times = [figure(1e3 * timing.seconds / STEPS_PER_CALL) for timing in timings.values()]
        row(shape, *times, f"{timings['eager'].seconds / timings['ours'].seconds:.2f}x")


if __name__ == "__main__":
    main()
