"""All that changes during a run, and the step that changes it."""

from pathlib import Path
from typing import Any, cast

import numpy as np

from minirnn.backend import Array, to_numpy, xp
from minirnn.checks import Graph, Mat
from minirnn.formats.checkpoint import Arrays, Checkpoint, group, grouped
from minirnn.formats.records import Progress, RandomState, Recipe, Training, damaged
from minirnn.layers.sequence import State
from minirnn.solvers import Stats
from minirnn.text.batches import LineBatches, StreamBatches
from minirnn.text.corpus import Corpus
from minirnn.text.model import TextModel
from minirnn.training.recipe import make_solver


class Trainer:
    """`files` are where the text came from, for the checkpoints to record."""

    def __init__(
        self, model: TextModel, corpus: Corpus, recipe: Recipe, files: list[str] | None
    ) -> None:
        self.model, self.corpus, self.recipe, self.files = model, corpus, recipe, files
        self.network = model.network
        self.network.dropout = recipe.dropout
        self.solver = make_solver(recipe, self.network.params())
        self.solver.logs_skips = False  # the loop says so, with the step
        self.batches = (
            LineBatches(corpus.train, recipe.batch, recipe.seq, recipe.seed or 0)
            if corpus.lines
            else StreamBatches(corpus.train.ids, recipe.batch, recipe.seq)
        )
        self.state = self._zero_state()
        self.progress = Progress()
        self._unsettled: list[tuple[int, Array, Stats]] = []

    def _zero_state(self) -> list[State]:
        return [layer.zero_state(self.recipe.batch) for layer in self.network.layers]

    def step(self) -> None:
        """Train on the next batch, without waiting for a GPU. `settle` finds out how it went."""
        inputs, targets, mask, fresh = next(self.batches)
        with np.errstate(all="ignore"):
            carried = xp.asarray(~fresh[:, None])
            state = [tuple(Mat.wrap(mat.w * carried) for mat in layer) for layer in self.state]
            with Graph() as graph:
                loss, state = self.network.loss(inputs, targets, state, mask)
            graph.backward(loss)
            stats = self.solver.step(loss)
        # After a skipped step the state starts afresh, since it may be what went wrong.
        self.state = [
            tuple(Mat.wrap(np.where(stats.finite, mat.w, 0)) for mat in layer) for layer in state
        ]
        self.progress.step += 1
        self.progress.characters += targets.size if mask is None else int(mask.sum())
        self._unsettled.append((self.progress.step, loss.w, stats))

    def settle(self) -> tuple[Stats, list[int]]:
        """Catch up on the steps since the last call.

        Returns the latest step's statistics, and the numbers of the steps that were skipped.
        """
        progress, skipped = self.progress, []
        for step, loss, stats in self._unsettled:
            if stats.skipped:
                skipped.append(step)
                progress.skipped_in_a_row += 1
            else:
                progress.recent_losses.append(float(loss))
                progress.skipped_in_a_row = 0
        self._unsettled.clear()
        return stats, skipped

    def _carried(self) -> dict[str, Mat]:
        names = self.network.cell.states
        return {
            f"{i}.{name}": mat
            for i, layer in enumerate(self.state)
            for name, mat in zip(names, layer, strict=True)
        }

    def _arrays(self) -> Arrays:
        carried = {name: to_numpy(mat.w) for name, mat in self._carried().items()}
        return (
            grouped("solver", self.solver.state_dict())
            | grouped("data", self.batches.position)
            | grouped("state", carried)
        )

    def checkpoint(self, val_loss: float | None = None) -> Checkpoint:
        corpus, random = self.corpus, cast(RandomState, self.network.rng.bit_generator.state)
        training = Training(self.recipe, self.progress, random, corpus.digest, self.files, val_loss)
        return Checkpoint(
            self.model, training, self._arrays(), corpus.trained_before, corpus.trained_after
        )

    def restore(self, training: Training, arrays: Arrays, path: Path) -> None:
        """The reverse of `checkpoint`, for a trainer made from that checkpoint's model."""
        self._check_fit(training, arrays, path)
        self.progress = training.progress
        self.network.rng.bit_generator.state = cast(Any, training.random)
        self.solver.load_state_dict(group(arrays, "solver"))
        self.batches.position = group(arrays, "data")
        for name, mat in self._carried().items():
            mat.w[...] = xp.asarray(arrays[f"state/{name}"])

    def _check_fit(self, training: Training, arrays: Arrays, path: Path) -> None:
        """A checkpoint of version 1 has no checksum, so anything in it may be wrong."""
        wanted = {name: (x.shape, x.dtype) for name, x in self._arrays().items()}
        found = {name: (x.shape, x.dtype) for name, x in arrays.items()}
        for name in self.solver.params:  # a count that only some parameters have
            key = f"solver/missed:{name}"
            if (
                key in arrays
                and not arrays[key].ndim
                and 0 <= arrays[key] <= training.progress.step
            ):
                del found[key]
        for name in sorted(wanted.keys() | found.keys()):
            if wanted.get(name) != found.get(name):
                raise damaged(path, f"{name} does not fit the run")
        if training.progress.step != arrays["solver/t"]:
            raise damaged(path, "the run and its solver are at different steps")
        position = group(arrays, "data")
        if any(counts.min() < 0 for counts in position.values()):
            raise damaged(path, "its place in the text is negative")
        if self.corpus.lines and position["line"].max() >= len(self.corpus.train):
            raise damaged(path, "a lane is past the last line")
        numbers = training.random["state"]
        if max(numbers["state"], numbers["inc"]) >= 2**128:
            raise damaged(path, "the state of its random numbers is out of range")
