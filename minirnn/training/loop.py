"""Step a trainer to the end of its run: log, evaluate, save, and stop safely when asked."""

import math
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from statistics import fmean

import numpy as np

from minirnn.errors import InputError, Interrupted
from minirnn.formats.checkpoint import save_checkpoint
from minirnn.formats.folder import Best, RunFolder
from minirnn.formats.records import Metrics
from minirnn.solvers import Stats
from minirnn.text.scoring import validation_loss
from minirnn.training.display import Display
from minirnn.training.trainer import Trainer

LOG_EVERY = 10  # steps
PATIENCE = 10  # skipped steps in a row before a run gives up


class Diverged(InputError):
    """The numbers of a run stopped being finite, and stayed so."""


class Loop:
    def __init__(
        self, trainer: Trainer, folder: RunFolder, display: Display, best: Best | None = None
    ) -> None:
        self.trainer, self.folder, self.display, self.best = trainer, folder, display, best
        self.progress, self.recipe = trainer.progress, trainer.recipe
        self.saved_step, self.saved_at = self.progress.step, time.monotonic()

    def run(self) -> None:
        progress, recipe = self.progress, self.recipe
        began = time.monotonic() - progress.seconds
        with _caught_signals() as caught, self.display.bar(progress.step, recipe.steps):
            try:
                stopping = False
                while progress.step < recipe.steps and not stopping:
                    self.trainer.step()
                    progress.seconds = time.monotonic() - began
                    stopping = bool(caught)
                    self._after_step(stopping)
            except FloatingPointError as error:
                raise Diverged(
                    f"training diverged at step {progress.step}: {error}. {self.folder.path} keeps "
                    f"step {self.saved_step}; train again with `lr` below "
                    f"{recipe.solver_options.lr:g}"
                ) from error
        if caught:
            raise Interrupted(self.folder.path, self.saved_step, caught[0])

    def _after_step(self, stopping: bool) -> None:
        step, recipe = self.progress.step, self.recipe
        last = step == recipe.steps
        evaluate = last or step % recipe.eval_every == 0
        log = evaluate or step % LOG_EVERY == 0
        save = evaluate or stopping or time.monotonic() - self.saved_at >= recipe.save_every
        if not (log or save):
            return

        stats, skipped = self.trainer.settle()
        if skipped:
            noun = "step" if len(skipped) == 1 else "steps"
            numbers = ", ".join(map(str, skipped))
            self.display.say(f"Skipped {noun} {numbers}: the loss or the gradient was not finite.")
        in_a_row = self.progress.skipped_in_a_row
        if in_a_row >= (2 if last else PATIENCE):
            raise FloatingPointError(f"{in_a_row} steps in a row were not finite")
        trusted = last or not in_a_row  # the weights are suspect until a step succeeds
        record = self._log(stats, evaluate and trusted) if log else None
        sample_every = LOG_EVERY * max(5, recipe.steps // 80)  # about eight times in a run
        if trusted and (last or step % sample_every == 0):
            with np.errstate(all="ignore"):
                self._sample()
        if save and trusted:
            self.save()
        if record and evaluate and trusted and self.trainer.own.on_evaluation:
            self.trainer.own.on_evaluation(record, self.trainer.model)  # if it raises, all is saved

    def _log(self, stats: Stats, evaluate: bool) -> Metrics:
        progress, losses = self.progress, self.progress.recent_losses
        record: Metrics = {"step": progress.step, "seconds": round(progress.seconds, 3)}
        if losses:
            record["train_loss"] = fmean(losses)
            self.display.advance(progress.step, record["train_loss"], progress.speed)
            losses.clear()
        if not stats.skipped:
            record["lr"] = stats.lr
            record["grad_norm"] = stats.grad_norm
            record["ratio_clipped"] = stats.ratio_clipped
        if evaluate:
            if self.trainer.corpus.val:
                record["val_loss"] = self._evaluate()
            self.display.evaluation(record, self.recipe.steps, progress.speed)
        self.folder.log_metrics(record)
        return record

    def _evaluate(self) -> float:
        """The validation loss. If it is the lowest so far, the best checkpoint is saved."""
        with np.errstate(all="ignore"):
            loss = validation_loss(self.trainer.network, self.trainer.corpus.val)
        if not math.isfinite(loss):
            raise FloatingPointError("the validation loss is not finite")
        if self.best is None or loss < self.best.loss:
            self.best = Best(loss, self.progress.step)
            save_checkpoint(self.folder.best, self.trainer.checkpoint(val_loss=loss))
        return loss

    def _sample(self) -> None:
        model, step = self.trainer.model, self.progress.step
        if model.lines:
            count, length = 4, 80
        else:
            count = 1
            length = 400 if step == self.recipe.steps else 150
        sample = "\n".join(model.samples(count, "", length, temperature=0.8, seed=step))
        self.display.quote(sample)
        self.folder.log_sample({"step": step, "text": sample})

    def save(self) -> None:
        save_checkpoint(self.folder.last, self.trainer.checkpoint())
        self.saved_step, self.saved_at = self.progress.step, time.monotonic()


@contextmanager
def _caught_signals() -> Iterator[list[int]]:
    """Ctrl-C and SIGTERM only add to the list, so the step can finish. A second Ctrl-C stops it."""
    caught: list[int] = []

    def note(number: int, _: object) -> None:
        if caught and number == signal.SIGINT:
            raise KeyboardInterrupt
        caught.append(number)

    in_main = threading.current_thread() is threading.main_thread()  # no other may set handlers
    numbers = [signal.SIGINT, signal.SIGTERM]
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        numbers.append(signal.SIGHUP)  # a closed terminal, unless nohup says to carry on
    before = {number: signal.signal(number, note) for number in numbers if in_main}
    try:
        yield caught
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
