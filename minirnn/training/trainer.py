"""All that changes during a run, and the step that changes it."""

import math
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from minirnn.backend import to_numpy, xp
from minirnn.engine import Graph, Mat
from minirnn.layers import State
from minirnn.solvers.base import Stats
from minirnn.text.batches import LineBatches, StreamBatches
from minirnn.text.corpus import Corpus
from minirnn.text.model import TextModel
from minirnn.training.checkpoint import Checkpoint
from minirnn.training.recipe import Recipe


@dataclass
class Progress:
    step: int = 0
    seconds: float = 0.0  # spent in the loop, over all sittings
    characters: int = 0  # trained on
    recent_losses: list[float] = field(default_factory=list)  # since the last line of metrics
    skipped_in_a_row: int = 0


class Trainer:
    def __init__(self, model: TextModel, corpus: Corpus, recipe: Recipe) -> None:
        self.model, self.corpus, self.recipe = model, corpus, recipe
        self.network = model.network
        self.network.dropout = recipe.dropout
        self.solver = recipe.make_solver(self.network.params())
        self.batches = (
            LineBatches(corpus.train, recipe.batch, recipe.seq, recipe.seed)
            if corpus.lines
            else StreamBatches(corpus.train.ids, recipe.batch, recipe.seq)
        )
        self.state = self._zero_state()
        self.progress = Progress()

    def _zero_state(self) -> list[State]:
        return [layer.zero_state(self.recipe.batch) for layer in self.network.layers]

    def step(self) -> Stats | None:
        """Train on the next batch. None means it was skipped: something in it was not finite."""
        inputs, targets, mask, fresh = next(self.batches)
        carried = xp.asarray(~fresh[:, None])
        state = [tuple(Mat.wrap(mat.w * carried) for mat in layer) for layer in self.state]
        progress, stats = self.progress, None
        with np.errstate(all="ignore"):
            with Graph() as graph:
                loss, state = self.network.loss(inputs, targets, state, mask)
            if math.isfinite(float(loss)):
                graph.backward(loss)
                stats = self.solver.step()
        progress.step += 1
        if stats is None or stats.skipped:
            progress.skipped_in_a_row += 1
            self.state = self._zero_state()  # the state may be what went wrong
            return None
        self.state, progress.skipped_in_a_row = state, 0
        progress.characters += targets.size if mask is None else int(mask.sum())
        progress.recent_losses.append(float(loss))
        return stats

    def _carried(self) -> dict[str, Mat]:
        names = self.network.cell.states
        return {
            f"{i}.{name}": mat
            for i, layer in enumerate(self.state)
            for name, mat in zip(names, layer, strict=True)
        }

    def checkpoint(self, **notes: Any) -> Checkpoint:
        training = {
            "recipe": asdict(self.recipe),
            "progress": asdict(self.progress),
            "random": self.network.rng.bit_generator.state,
            "digest": self.corpus.digest,
            **notes,
        }
        groups = {
            "solver": self.solver.state_dict(),
            "data": self.batches.position,
            "state": {name: to_numpy(mat.w) for name, mat in self._carried().items()},
        }
        arrays = {f"{group}/{name}": x for group in groups for name, x in groups[group].items()}
        return Checkpoint(self.model, training, arrays)

    def restore(self, checkpoint: Checkpoint) -> None:
        """The reverse of `checkpoint`, for a trainer made from that checkpoint's model."""
        self.progress = Progress(**checkpoint.training["progress"])
        self.network.rng.bit_generator.state = checkpoint.training["random"]
        self.solver.load_state_dict(checkpoint.group("solver"))
        for name, array in self.batches.position.items():
            array[...] = checkpoint.arrays[f"data/{name}"]
        for name, mat in self._carried().items():
            mat.w[...] = xp.asarray(checkpoint.arrays[f"state/{name}"])
