"""A text that is encoded, and split into a part to train on and a part to validate on."""

import hashlib
from collections.abc import Iterable
from functools import cached_property

import numpy as np

from minirnn.errors import InputError
from minirnn.text.overlap import Trained
from minirnn.text.passages import Passages, scramble
from minirnn.text.reading import Source, read_chunks, read_lines
from minirnn.text.vocabulary import encode_all

DEFAULT_VAL = 0.1
MOST_HELD_OUT = 1_000_000  # characters, by default: enough to know the loss to about 0.002


class Corpus:
    """`train` and `val` are Passages: of a stream, its start and its end; or else lines.

    val: the share to hold out. None is a tenth, but at most about a million characters.
    known: characters that come first in the vocabulary, whether or not the text has them.
    trained_before: what the model to be fine-tuned has trained on. That is never held out.
    keep_blank_lines: take lines of spaces as examples, as the runs of format version 1 do.
    """

    def __init__(
        self,
        source: Source,
        *,
        lines: bool = False,
        val: float | None = None,
        seed: int = 0,
        encoding: str = "utf-8",
        known: Iterable[str] = (),
        trained_before: Trained | None = None,
        keep_blank_lines: bool = False,
    ) -> None:
        if val is not None and not 0 <= val < 1:
            raise InputError(f"`val` must be at least 0 and below 1, not {val}")
        if lines:
            self.vocabulary, ids = encode_all(read_lines(source, encoding, keep_blank_lines), known)
            self.size = len(ids) - 2  # the first and last line ends were added
        else:
            self.vocabulary, ids = encode_all(read_chunks(source, encoding), known)
            self.size = len(ids)
        self.lines, self.trained_before = lines, trained_before
        self.not_held_out = 0  # lines or characters that would have been, but were trained on
        self.val_share = min(DEFAULT_VAL, MOST_HELD_OUT / len(ids)) if val is None else val
        if lines:
            self.train, self.val = self._split_lines(Passages.lines(ids, int(ids[0])), seed)
        else:
            self.train, self.val = self._split_stream(ids)

    def __repr__(self) -> str:
        held_out = f"{self.val.predictions:,} held out"
        return f"Corpus({self.size:,} characters, {held_out}, {len(self.vocabulary):,} symbols)"

    def _held_out(self, total: int, needed: int) -> int:
        """How many of `total` to hold out: at least one if any are wanted and can be spared."""
        wanted = max(round(self.val_share * total), int(self.val_share > 0))
        return min(wanted, total - needed)

    def _split_stream(self, ids: np.ndarray) -> tuple[Passages, Passages]:
        if len(ids) < 2:
            raise InputError("the text has one character: it takes two to learn what follows what")
        cut = len(ids) - self._held_out(len(ids), 2)
        if self.trained_before:
            safe_cut = self.trained_before.safe_cut(ids, cut, self.vocabulary.points)
            self.not_held_out = safe_cut - cut
            cut = safe_cut
        # The last training character is given, so that the first held-out one is predicted too.
        return Passages.stream(ids[:cut]), Passages.stream(ids[cut - 1 :])

    def _split_lines(self, lines: Passages, seed: int) -> tuple[Passages, Passages]:
        if not len(lines):
            raise InputError("the text is empty: it has no line with anything on it")
        # Ordering lines by a seeded hash shuffles them, and keeps identical ones together.
        points = self.vocabulary.points
        prints = lines.fingerprints(points)
        ranks = scramble(prints + np.random.SeedSequence(seed).generate_state(1, np.uint64))
        distinct = np.sort(ranks)
        distinct = distinct[np.append(True, distinct[1:] != distinct[:-1])]
        held = ranks < distinct[self._held_out(len(distinct), 1)]
        if self.trained_before:
            known = self.trained_before.knows_lines(lines[held], points)
            self.not_held_out = int(known.sum())
            held[np.flatnonzero(held)[known]] = False
        return lines[~held], lines[held]

    @cached_property
    def line_prints(self) -> np.ndarray:
        """Sorted hashes of the training lines and their beginnings, to know a copy by."""
        points = self.vocabulary.points
        return np.union1d(self.train.fingerprints(points), self.train.beginnings(points))

    @cached_property
    def trained_after(self) -> Trained:
        """What a model will have trained on, once it has trained on this."""
        before, points = self.trained_before or Trained(), self.vocabulary.points
        if self.lines:
            return before.with_lines(self.train, points)
        ids = np.concatenate([self.train.ids, self.val.ids[1:]])
        return before.with_stream(ids, len(self.train.ids), points)

    @cached_property
    def digest(self) -> str:
        """A hash that changes if the text does."""
        digest = hashlib.sha256(self.vocabulary.points.astype("<u4").tobytes())
        digest.update(self.train.ids.data)
        if not self.lines:
            digest.update(self.val.ids.data)
        return digest.hexdigest()
