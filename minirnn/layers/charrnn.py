"""The character model."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from minirnn.backend import to_numpy
from minirnn.checks import Mat
from minirnn.checks.cell import Cell
from minirnn.checks.graph import recording_on
from minirnn.compiler.reader import CompiledReader
from minirnn.layers.base import Layer, Seed
from minirnn.layers.cells import lstm
from minirnn.layers.dense import Embedding, Linear
from minirnn.layers.recurrent import Recurrent
from minirnn.layers.sequence import State, first_vectors
from minirnn.ops.losses import cross_entropy, each_loss
from minirnn.ops.noise import dropout


class CharRNN(Layer):
    """Predicts each next token: an embedding, recurrent layers, and a linear layer for the logits.

    `hidden` is one width for all `layers` (2 if not given), or a list of widths. Dropout follows
    each recurrent layer, but only inside a `Graph`: outside one, the model is being evaluated.
    """

    def __init__(
        self,
        vocab_size: int,
        hidden: int | Sequence[int] = 128,
        layers: int | None = None,
        embed: int = 64,
        cell: Cell = lstm,
        dropout: float = 0.0,
        *,
        seed: Seed = None,
        dtype: Any = "float32",
        fused: bool = True,
    ) -> None:
        widths = np.ravel(hidden).tolist()
        if np.ndim(hidden) == 0:
            widths *= 2 if layers is None else layers
        if not widths or layers not in (None, len(widths)):
            raise ValueError(f"cannot make {layers} layers of width {hidden}")
        self.rng = rng = np.random.default_rng(seed)
        self.embedding = Embedding(vocab_size, embed, seed=rng, dtype=dtype, fused=fused)
        self.layers = [
            Recurrent(inputs, width, cell, seed=rng, dtype=dtype, fused=fused)
            for inputs, width in zip([embed, *widths], widths, strict=False)
        ]
        self.output = Linear(widths[-1], vocab_size, seed=rng, dtype=dtype, fused=fused)
        self.vocab_size, self.cell, self.dropout, self.fused = vocab_size, cell, dropout, fused

    @property
    def widths(self) -> list[int]:
        return [layer.hidden for layer in self.layers]

    @property
    def embed(self) -> int:
        return self.embedding.W.shape[1]

    @staticmethod
    def count_params(vocab_size: int, hidden: Sequence[int], embed: int, cell: Cell) -> int:
        """How many numbers a model of these sizes has, without making it."""
        if min(vocab_size, embed, *hidden) < 1:
            raise ValueError("every size must be at least 1")
        count = vocab_size * embed + (hidden[-1] + 1) * vocab_size
        for D, H in zip([embed, *hidden], hidden, strict=False):
            rows = D + 1 + (H + cell.recurrent_bias if cell.reads_r else 0)
            vectors = first_vectors(cell, np.random.default_rng(0), H, "float32")
            count += rows * cell.gates * H + sum(vector.w.size for vector in vectors.values())
        return count

    def features(self, inputs: Any, state: list[State] | None = None) -> tuple[Mat, list[State]]:
        """The top layer's h at every step, and each layer's last state.

        The state comes back detached, so a gradient stops where its batch began: truncated BPTT.
        """
        final = []
        if state and len(state) != len(self.layers):
            raise ValueError(f"the state must be a list of {len(self.layers)}: one for each layer")
        for i, layer in enumerate(self.layers):
            start = state[i] if state else None
            if i == 0:
                hs, last = layer.read(self.embedding, inputs, start)
            else:
                hs, last = layer(hs, start)
            if self.dropout:
                # One mask for all time steps does as well as one for each, and is nearly free.
                hs = dropout(hs, self.dropout, self.rng, shape=hs.shape[1:])
            final.append(tuple([mat.detach() for mat in last]))
        return hs, final

    def __call__(self, inputs: Any, state: list[State] | None = None) -> tuple[Mat, list[State]]:
        """Logits (T, B, vocab_size) for the token after each of `inputs` (T, B), and the state."""
        hs, state = self.features(inputs, state)
        return self.output(hs), state

    def loss(
        self, inputs: Any, targets: Any, state: list[State] | None = None, mask: Any = None
    ) -> tuple[Mat, list[State]]:
        """The mean loss in nats over the targets (T, B) that `mask` keeps, and the state."""
        if not self._ends_in_linear():
            logits, state = self(inputs, state)
            return cross_entropy(logits, targets, mask), state
        hs, state = self.features(inputs, state)
        return self.output.cross_entropy(hs, targets, mask), state

    @recording_on(None)
    def losses(
        self, inputs: Any, targets: Any, state: list[State] | None = None
    ) -> tuple[np.ndarray, list[State]]:
        """The loss for each target, as a host array (T, B), and the state. Dropout is off."""
        if not self._ends_in_linear():
            logits, state = self(inputs, state)
            return each_loss(logits.w, targets), state
        hs, state = self.features(inputs, state)
        return self.output.losses(hs, targets), state

    @recording_on(None)
    def state_after(self, inputs: Any, state: list[State] | None = None) -> list[State]:
        """Read `inputs` (T, B) with dropout off, and if possible without making logits."""
        return (self.features if self._ends_in_linear() else self)(inputs, state)[1]

    @recording_on(None)
    def reader(self) -> "CompiledReader | PlainReader":
        """A function from one token to the logits of the next, which keeps its own state."""
        parts = self.embedding, self.layers, self.output
        if self.own_code() or not all(layer.fused for layer in self.layers):
            return PlainReader(self)
        PlainReader(self)(0)  # kernels trust the weights' shapes, and this checks them
        return self._either(CompiledReader, lambda *_: PlainReader(self), *parts)

    def _ends_in_linear(self) -> bool:
        return type(self).__call__ is CharRNN.__call__ and isinstance(self.output, Linear)

    def own_code(self) -> str | None:
        """Which part computes in a way of its own, so that its weights do not tell the whole."""
        parts = [(self, CharRNN), (self.embedding, Embedding), (self.output, Linear)]
        for part, kind in parts + [(layer, Recurrent) for layer in self.layers]:
            for method in {"__call__", "features", "read"} & vars(kind).keys():
                overridden = getattr(type(part), method, None) is not getattr(kind, method)
                if overridden or method in getattr(part, "__dict__", ()):
                    return f"{type(part).__name__}.{method} is its own"
        return None

    def departure(self) -> str | None:
        """How this differs from a new CharRNN of its cell and sizes, with its weights put in."""
        if code := self.own_code():
            return code
        if any(layer.cell != self.cell for layer in self.layers):
            return "a layer has another cell, as in a clamped model"
        params = self.params()
        if any(".cell." in name for name in params):
            return "its cell reads a Mat from outside, and not from @cell(params=...)"
        twin = CharRNN(self.vocab_size, self.widths, embed=self.embed, cell=self.cell).params()
        if different := twin.keys() ^ params.keys():
            return f"its parameter {min(different)} is shared, missing or extra"
        for name, p in params.items():
            if p.shape != twin[name].shape or p.w.dtype != self.output.W.w.dtype:
                return f"its parameter {name} has another shape or precision"
        return None


class PlainReader:
    def __init__(self, model: CharRNN) -> None:
        self.model = model
        self.restart()

    def restart(self, state: list[State] | None = None) -> None:
        self.state = state

    @recording_on(None)
    def __call__(self, token: int) -> np.ndarray:
        logits, self.state = self.model([[token]], self.state)
        return to_numpy(logits.w[0, 0])
