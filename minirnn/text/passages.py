"""Stretches of an encoded text that a model reads from a zero state: whole streams, or lines."""

from dataclasses import dataclass
from typing import Any

import numpy as np

BLOCK = 1 << 18  # characters that are worked on at once, to keep temporary arrays small


@dataclass(frozen=True)
class Passages:
    """Passage i is given ids[starts[i]], and predicts the next lengths[i] ids.

    A line model's start and end symbol is the line end itself: it is given the "\\n" before a line,
    and predicts the line and the "\\n" after it.
    """

    ids: np.ndarray
    starts: np.ndarray
    lengths: np.ndarray

    @staticmethod
    def stream(ids: np.ndarray) -> "Passages":
        """One passage, or none if there is nothing to predict."""
        count = int(len(ids) > 1)
        return Passages(ids, np.zeros(count, np.int64), np.full(count, len(ids) - 1))

    @staticmethod
    def lines(ids: np.ndarray, newline: int) -> "Passages":
        """The lines that are not empty, of a text that begins and ends with a line end."""
        index = np.int32 if len(ids) < 2**31 else np.int64
        blocks = range(0, len(ids), BLOCK)
        ends = np.concatenate(
            [(i + np.flatnonzero(ids[i : i + BLOCK] == newline)).astype(index) for i in blocks]
        )
        lengths = np.diff(ends)
        return Passages(ids, ends[:-1][lengths > 1], lengths[lengths > 1])

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, which: Any) -> "Passages":
        return Passages(self.ids, self.starts[which], self.lengths[which])

    @property
    def predictions(self) -> int:
        return int(self.lengths.sum())

    def window(self, done: Any, seq: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Inputs, targets and mask (T, B) for at most `seq` more predictions after `done`."""
        t = np.arange(min(seq, (self.lengths - done).max()) + 1)[:, None] + done
        ids = self.ids[self.starts + np.minimum(t, self.lengths)]
        return ids[:-1], ids[1:], t[1:] <= self.lengths

    def joined(self, limit: int | None = None) -> np.ndarray:
        """The first given id, then at most `limit` of the predicted ones, passage after passage."""
        total = min(self.predictions, limit or self.predictions)
        pieces = [self.ids[self.starts[which] + t] for which, t in self.places(total)]
        return np.concatenate([self.ids[self.starts[:1]], *pieces])

    def places(self, total: int) -> Any:
        """In blocks, for each of the first predictions: its passage, and its place t = 1, 2, ..."""
        ends = np.cumsum(self.lengths)
        for first in range(0, total, BLOCK):
            last = min(first + BLOCK, total)
            low, high = np.searchsorted(ends, [first, last - 1], "right")
            counts = np.diff(ends[low : high + 1].clip(first, last), prepend=first)
            which = np.repeat(np.arange(low, high + 1), counts)
            yield which, np.arange(first + 1, last + 1) - ends[which] + self.lengths[which]

    def fingerprints(self, points: np.ndarray) -> np.ndarray:
        """A 64-bit hash of each passage's characters. points[i] is the code point of id i."""
        sums = np.zeros(len(self), np.uint64)
        for which, t in self.places(self.predictions):
            terms = t << 21 | points[self.ids[self.starts[which] + t]]
            np.add.at(sums, which, scramble(terms.view(np.uint64)))
        return sums


def scramble(x: np.ndarray) -> np.ndarray:
    """Map 64-bit numbers one to one onto ones that look random (SplitMix64's finaliser)."""
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9
    x = (x ^ x >> 27) * 0x94D049BB133111EB
    return x ^ x >> 31
