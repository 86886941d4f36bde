"""Validate a run's weights or their average, whichever is better, and keep the best so far."""

import math
from contextlib import nullcontext

import numpy as np

from minirnn.formats.checkpoint import save_checkpoint
from minirnn.formats.folder import Best, RunFolder
from minirnn.text.passages import Passages
from minirnn.text.scoring import validation_loss
from minirnn.training.trainer import Trainer

SAMPLE = 8000  # predictions: enough to tell two models apart, since both read the same ones
PIECE = 250


class Judge:
    def __init__(self, trainer: Trainer, folder: RunFolder, best: Best | None) -> None:
        self.trainer, self.folder, self.best = trainer, folder, best
        self.held_out = trainer.corpus.val
        self.sample = _sample_of(self.held_out)

    def glance(self) -> tuple[float, bool]:
        """The lower of the two losses on the sample, and whether that is the average's."""
        own = self._loss(self.sample)
        if not self.trainer.average.arrays:
            return own, False
        with self.trainer.average.in_use():
            return min((own, False), (self._loss(self.sample), True))

    def evaluate(self) -> float:
        """The validation loss. If it is the lowest so far, the best checkpoint is saved."""
        loss, averaged = self.glance()
        with self.trainer.average.in_use() if averaged else nullcontext():
            if self.sample is not self.held_out:
                loss = self._loss(self.held_out)
            if self.best is None or loss < self.best.loss:
                self.best = Best(loss, self.trainer.progress.step)
                save_checkpoint(self.folder.best, self.trainer.checkpoint(val_loss=loss))
        return loss

    def _loss(self, passages: Passages) -> float:
        with np.errstate(all="ignore"):
            loss = validation_loss(self.trainer.network, passages)
        if not math.isfinite(loss):
            raise FloatingPointError("the validation loss is not finite")
        return loss


def _sample_of(passages: Passages) -> Passages:
    """Evenly spaced lines, or pieces of a stream. A short text is its own sample."""
    every = passages.predictions // SAMPLE
    if every < 2:
        return passages
    if len(passages) > 1:
        return passages[::every]
    starts = passages.starts[0] + np.arange(0, passages.predictions - PIECE, every * PIECE)
    return Passages(passages.ids, starts, np.full(len(starts), PIECE))
