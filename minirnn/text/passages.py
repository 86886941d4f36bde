"""Stretches of an encoded text that a model reads from a zero state: whole streams, or lines."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

BLOCK = 1 << 18  # characters that are worked on at once, to keep temporary arrays small
POINT_BITS = 21  # enough for any code point
BEGINNING_STEP = 10  # characters between one hashed beginning of a line and the next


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

    def places(self, total: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Go through the first `total` predictions, a block at a time.

        Gives each prediction's passage, and its place t = 1, 2, ... within that passage.
        """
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
            np.add.at(sums, which, self._terms(which, t, points))
        return sums

    def beginnings(self, points: np.ndarray) -> np.ndarray:
        """The fingerprints that the passages would have if cut after 10, 20, ... characters."""
        whole = self.fingerprints(points)
        of_earlier_passages = np.cumsum(whole) - whole
        found, so_far = [whole[:0]], np.zeros(1, np.uint64)
        for which, t in self.places(self.predictions):
            sums = so_far + np.cumsum(self._terms(which, t, points))
            wanted = t % BEGINNING_STEP == 0
            found.append(sums[wanted] - of_earlier_passages[which[wanted]])
            so_far = sums[-1:]
        return np.concatenate(found)

    def _terms(self, which: np.ndarray, t: np.ndarray, points: np.ndarray) -> np.ndarray:
        """A fingerprint is a sum, with a term for each character that also depends on its place."""
        characters = points[self.ids[self.starts[which] + t]]
        return scramble((t << POINT_BITS | characters).view(np.uint64))


def scramble(x: np.ndarray) -> np.ndarray:
    """Map 64-bit numbers one to one onto ones that look random (SplitMix64's finaliser)."""
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9
    x = (x ^ x >> 27) * 0x94D049BB133111EB
    return x ^ x >> 31
