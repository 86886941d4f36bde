"""What a page needs to run a model: its weights, its vocabulary, and its cell in JavaScript."""

from typing import Any, NamedTuple

import numpy as np

from minirnn.backend import to_numpy
from minirnn.checks.mat import Mat
from minirnn.compiler.javascript import javascript_step
from minirnn.compiler.symbol import TraceError
from minirnn.errors import InputError
from minirnn.layers.base import parts_of
from minirnn.layers.charrnn import sizes_of
from minirnn.layers.recurrent import Recurrent
from minirnn.text.model import TextModel
from minirnn.viz.page import as_base64

MOST_PARAMETERS = 5_000_000
BYTES_EACH = 4 * 4 / 3  # a float32, in base64


class NotForAPage(InputError):
    """A model that a page cannot run."""


class Live(NamedTuple):
    description: str
    data: dict[str, Any]  # as pages/network.js reads it
    steps: list[str]  # for each layer, the source of its cell


def live_model(model: TextModel) -> Live:
    """It holds nothing of the run or of the text but the weights and the set of characters."""
    sizes = sizes_of(model.network)
    if sizes is None:
        raise NotForAPage("a page can run only a plain CharRNN, and this network is not one")
    params = model.network.params()
    count = sum(p.w.size for p in params.values())
    if count > MOST_PARAMETERS:
        raise NotForAPage(
            f"this model is too large for a page: its {count:,} parameters would take "
            f"{count * BYTES_EACH / 1e6:.0f} MB, and the limit is {MOST_PARAMETERS:,}"
        )
    for name, p in params.items():
        if not abs(p.w).max() <= np.finfo(np.float32).max:
            raise NotForAPage(f"a page cannot run this model, since {name} is not all finite")

    layers, steps = [], []
    for layer in parts_of(model.network, Recurrent):
        try:
            step = javascript_step(layer.cell, layer.vectors(), layer.b.w.dtype, layer.hidden)
        except TraceError as error:
            raise NotForAPage(f"a page runs only compiled cells, and {error}") from error
        steps.append(step.source)
        layers.append(
            {
                "units": layer.hidden,
                "names": step.names,
                "scratchRows": step.scratch,
                "vectors": _packed(step.vectors),
                "input": _linear(layer.Wx, layer.b),
                "recurrent": None if layer.Wh is None else _linear(layer.Wh, layer.bh),
            }
        )
    data = {
        "chars": model.vocabulary.chars,
        "lines": bool(model.lines),
        "embedding": _packed(params["embedding.W"].w),
        "layers": layers,
        "output": _linear(params["output.W"], params["output.b"]),
    }
    widths = " + ".join(map(str, sizes.hidden))
    description = f"{sizes.cell.name}, {widths} units, {count:,} parameters"
    return Live(description, data, steps)


def _linear(W: Mat, b: Mat | None) -> dict[str, str]:
    """W is transposed, so that the weights of each output lie side by side."""
    return {"W": _packed(W.w.T), "b": _packed(np.zeros(W.shape[1]) if b is None else b.w)}


def _packed(array: Any) -> str:
    return as_base64(to_numpy(array).astype("<f4").tobytes())
