"""Feed a stack of layers one token at a time, as sampling does."""

import operator
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from minirnn import backend
from minirnn.backend import to_numpy, xp
from minirnn.fuse.trace import trace_cell


class FusedReader:
    """The kernels of `scan`, for one step of one sequence, with all the setting up done once.

    It works on copies of the weights, so it does not follow later training.
    """

    def __init__(self, embedding: Any, layers: Sequence[Any], output: Any) -> None:
        k = backend.kernels()
        dtype = output.W.w.dtype

        def copy(mat: Any) -> Any:
            return xp.array(mat.w, dtype, order="C")

        # The first layer finds its x in a table, with a row for each token. Others have one row.
        self.token, first_row = xp.zeros((1, 1), np.int64), xp.zeros((1, 1), np.int64)
        self.states, self.calls, below = [], [], None
        for layer in layers:
            cell = trace_cell(layer.cell)
            Wx, Wh = k.Packed(copy(layer.Wx)), k.Packed(copy(layer.Wh))
            z = xp.empty((1, 1, cell.slots * layer.hidden), dtype)
            states = xp.zeros((len(cell.new_state), 2, 1, layer.hidden), dtype)
            b, bh = copy(layer.b), copy(layer.bh if cell.recurrent_bias else layer.b)
            if below is None:
                table, row = k.product(copy(embedding.W), Wx), self.token
            else:
                table, row = z[0], first_row
                self.calls.append(k.prepared_product(below, Wx, table[:, : len(b)]))
            self.calls.append(k.prepared_scan(cell, z, states, table, row, b, Wh, bh))
            self.calls.append(partial(operator.setitem, states[:, 0], ..., states[:, 1]))
            self.states.append(states[:, 0])
            below = states[0, 1]
        self.bias, logits = copy(output.b), xp.empty((1, len(output.b)), dtype)
        self.calls.append(k.prepared_product(below, k.Packed(copy(output.W)), logits))
        self.logits = logits[0]

    def restart(self, state: Sequence[Sequence[Any]] | None = None) -> None:
        """Go on from this state of a batch of one, or else from zeros."""
        for i, own in enumerate(self.states):
            own[...] = xp.stack([mat.w for mat in state[i]]) if state else 0

    def __call__(self, token: int) -> np.ndarray:
        """Read a token. Returns the logits (V,) for the next, on the host."""
        if not 0 <= token < len(self.bias):
            raise IndexError(f"token id {token} is out of range: 0 to {len(self.bias) - 1}")
        self.token[0, 0] = token
        for call in self.calls:
            call()
        return to_numpy(self.logits + self.bias)
