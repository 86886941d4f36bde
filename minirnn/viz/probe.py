"""Look inside a network as it reads a text, and reach in to change it."""

from copy import copy
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from minirnn.backend import to_numpy, xp
from minirnn.checks.graph import Inspection, gradients_kept
from minirnn.checks.mat import Mat
from minirnn.checks.watching import watch, watching
from minirnn.errors import InputError
from minirnn.layers.recurrent import Recurrent
from minirnn.ops.arrays import concatenate, row_pluck, split
from minirnn.ops.elementwise import where
from minirnn.ops.losses import log_softmax
from minirnn.text.model import TextModel
from minirnn.text.reading import normalise

STATE = "state "  # keeps a state apart from a value that the cell watches under the same name
MOST_CHARACTERS = 20_000  # every value of every step stays in memory


class Unit(NamedTuple):
    layer: int
    name: str  # of a state, such as "h" or "c", or of a watched gate
    number: int
    correlation: float


@dataclass(frozen=True, repr=False)
class Probe:
    """Row t of each array belongs to the step that reads text[t] and predicts text[t + 1].

    values[layer][name] and gradients[layer][name] are (T, H), for each state and watched gate.
    """

    text: str
    values: list[dict[str, np.ndarray]]
    gradients: list[dict[str, np.ndarray]]
    probabilities: np.ndarray  # (T, V)
    losses: np.ndarray  # (T − 1,): the last step has nothing to predict

    def __repr__(self) -> str:
        layers = (
            f"{', '.join(layer)} x {layer[next(iter(layer))].shape[1]}" for layer in self.values
        )
        return f"Probe({len(self.text)} characters; {'; '.join(layers)})"

    def correlations(self, signal: Any, layer: int, name: str) -> np.ndarray:
        """Of each unit with a signal, a number for each character. It is 0 if either is flat."""
        signal, units = np.asarray(signal, np.float64), self.values[layer][name].astype(np.float64)
        if signal.shape != (len(self.text),):
            raise ValueError(f"the signal needs {len(self.text)} numbers, not {signal.shape}")
        signal, units = signal - signal.mean(), units - units.mean(0)
        sizes = np.linalg.norm(signal) * np.linalg.norm(units, axis=0)
        return signal @ units / np.maximum(sizes, 1e-9)

    def rank(self, signal: Any, name: str | None = None) -> list[Unit]:
        """Units by how closely they follow the signal or its opposite; with `name`, only those."""
        units = [
            Unit(layer, key, number, correlation)
            for layer, named in enumerate(self.values)
            for key in (named if name is None else [name])
            for number, correlation in enumerate(self.correlations(signal, layer, key).tolist())
        ]
        return sorted(units, key=lambda unit: -abs(unit.correlation))


def probe(model: TextModel, text: str, at: int | None = None) -> Probe:
    """Read a text step by step on the tape, from a zero state. The model is left as it was.

    The gradients are those of the summed loss, or with `at` of losses[at] alone. A line model reads
    each line as it was trained to: after a line end, and from a zero state.
    """
    text = normalise(text)
    if (size := len(text)) > MOST_CHARACTERS:
        raise InputError(f"a probe takes at most {MOST_CHARACTERS:,} characters, not {size:,}")
    if len(text := "\n" + text.lstrip("\n") if model.lines else text) < 2:
        raise InputError("the text is too short to probe: there is nothing in it to predict")
    ids, network, seen = model.vocabulary.encode(text), model.network, []
    text = model.vocabulary.spell(ids)
    restarts = [t for t, char in enumerate(text) if model.lines and char == "\n" and t]
    if code := network.own_code():
        raise InputError(f"a probe follows CharRNN's own way through the layers, but {code}")
    with Inspection() as graph:
        xs = row_pluck(network.embedding.W, ids[:, None])
        for layer in map(_with_states_watched, network.layers):
            with watching() as watched:
                xs = concatenate([layer(x)[0] for x in split(xs, restarts)])
            seen.append(watched)
        log_p = log_softmax(xs[:, 0] @ network.output.W + network.output.b)
        losses = -log_p[np.arange(len(ids) - 1), ids[1:].astype(np.int64)]
        loss = losses.sum() if at is None else losses[at]
    with gradients_kept(graph.leaves()):
        graph.backward(loss)

    def collect(field: str) -> list[dict[str, np.ndarray]]:
        def rows(mats: list[Mat]) -> np.ndarray:
            return to_numpy(xp.concatenate([getattr(mat, field) for mat in mats]))

        return [{name.removeprefix(STATE): rows(each[name]) for name in each} for each in seen]

    return Probe(text, collect("w"), collect("dw"), np.exp(to_numpy(log_p.w)), to_numpy(losses.w))


def _with_states_watched(layer: Recurrent) -> Recurrent:
    layer = copy(layer)
    layer.cell = layer.cell.followed_by(lambda name, mat: watch(STATE + name, mat))
    return layer


def clamp(model: TextModel, unit: Unit | tuple[int, str, int], value: float) -> TextModel:
    """A model to sample from or to probe, in which one unit of one state is held at a value.

    unit: (layer, name of the state, number). The two models share their weights.
    """
    (index, name, number), network = unit[:3], copy(model.network)
    network.layers = list(network.layers)
    layer = network.layers[index] = copy(network.layers[index])
    cell = layer.cell
    if name not in cell.states or not 0 <= number < layer.hidden:
        raise InputError(
            f"only the states {cell.states} can be clamped, at 0 to {layer.hidden - 1}"
        )
    chosen = xp.asarray(np.arange(layer.hidden) == number)

    def hold(key: str, mat: Mat) -> Mat:
        return where(chosen, float(value), mat) if key == name else mat

    layer.cell, layer.fused = cell.followed_by(hold), False  # not worth the wait for a kernel
    return replace(model, network=network)
