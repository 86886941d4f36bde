"""Endless training batches. A batch's columns are lanes, each with its own carried state."""

from typing import NamedTuple

import numpy as np

from minirnn.text.passages import Passages


class Batch(NamedTuple):
    inputs: np.ndarray  # (T, B)
    targets: np.ndarray  # (T, B)
    mask: np.ndarray | None  # (T, B): False on padding
    fresh: np.ndarray  # (B,): the lanes whose state must start from zero


class StreamBatches:
    """Lanes start evenly spaced along the text and go round and round it, so none is skipped."""

    # Now and then a lane starts from a zero state, as sampling and scoring will.
    RESTART_EVERY = 32  # batches
    together = False  # if set, all lanes do so at once

    def __init__(self, ids: np.ndarray, batch: int, seq: int) -> None:
        self.ids, self.seq, self.lanes = np.asarray(ids), seq, np.arange(batch)
        self.position = {"taken": np.array(0)}  # all that a checkpoint needs

    def __iter__(self) -> "StreamBatches":
        return self

    def __next__(self) -> Batch:
        taken = int(self.position["taken"])
        pairs = len(self.ids) - 1  # of a character and the next
        self.position["taken"] += 1
        starts = self.lanes * pairs // len(self.lanes) + taken * self.seq
        at = (starts + np.arange(self.seq)[:, None]) % pairs
        fresh = (at[0] == 0) | ((self.lanes + taken) % self.RESTART_EVERY == 0)
        if self.together:
            fresh[:] = taken % self.RESTART_EVERY == 0
        return Batch(self.ids[at], self.ids[at + 1], None, fresh)


class LineBatches:
    """Each lane reads one line, then takes the next of a shuffle that is new for every epoch.

    A line longer than `seq` stays in its lane for several batches, so it needs no more memory.
    """

    together = False  # if set, a lane that has finished waits for all the others

    def __init__(self, lines: Passages, batch: int, seq: int, seed: int = 0) -> None:
        self.lines, self.seq, self.seed = lines, seq, seed
        self._epoch, self._order = -1, np.empty(0, np.int64)
        self.position = {
            "taken": np.array(0),  # lines handed to lanes so far
            "line": np.zeros(batch, np.int64),  # the line that each lane is reading
            # How much of it has been predicted. At first, all of it: every lane needs a new line.
            "done": np.full(batch, lines.lengths[0], np.int64),
        }

    def __iter__(self) -> "LineBatches":
        return self

    def __next__(self) -> Batch:
        line, done = self.position["line"], self.position["done"]
        fresh = done >= self.lines.lengths[line]
        if self.together:
            fresh &= fresh.all()
        line[fresh] = self._take(int(fresh.sum()))
        done[fresh] = 0
        inputs, targets, mask = self.lines[line].window(done, self.seq)
        done += len(inputs)
        return Batch(inputs, targets, mask, fresh)

    def _take(self, count: int) -> list[int]:
        taken: list[int] = []
        while len(taken) < count:
            epoch, at = divmod(int(self.position["taken"]) + len(taken), len(self.lines))
            if epoch != self._epoch:
                rng = np.random.default_rng([self.seed, epoch])
                self._epoch, self._order = epoch, rng.permutation(len(self.lines))
            taken += self._order[at : at + count - len(taken)].tolist()
        self.position["taken"] += count
        return taken
