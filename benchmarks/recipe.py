"""Time a whole `minirnn train` command on a stream, in seconds and in PyTorch's steps.

python benchmarks/recipe.py TEXT [OPTION...]
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from speed import row
from timing import compare
from work import STANDARD

import minirnn

WINDOW = 256  # nanoGPT scores windows of this length, each with no context before it


def torch_step() -> float:
    return compare({"PyTorch": ("torch", "training_step", STANDARD)}, 5)["PyTorch"].seconds


def main(text: str, *options: str) -> None:
    with tempfile.TemporaryDirectory() as run:
        before, began = torch_step(), time.perf_counter()
        command = [sys.executable, "-m", "minirnn", "train", text, "--out", run, *options]
        subprocess.run(command, check=True, stdout=sys.stderr)
        seconds = time.perf_counter() - began
        steps = seconds / ((before + torch_step()) / 2)
        network, val = minirnn.load(run).network, minirnn.Corpus(Path(text)).val
    windows = val.ids[
        np.arange(WINDOW + 1)[:, None] + np.arange(0, val.predictions - WINDOW, WINDOW)
    ]
    cold = network.losses(windows[:-1], windows[1:])[0].mean()
    losses = f"{minirnn.validation_loss(network, val):.4f}", f"{cold:.4f}"
    row(" ".join(options) or "none", *losses, f"{seconds:.0f}", f"{steps:,.0f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
