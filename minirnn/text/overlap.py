"""Recognise text that a model has trained on, so that fine-tuning does not validate on it.

The earlier text may be gone by then, so a model remembers only hashes: one of each line, or of
each piece of a long line, and one of the whole training part of a stream.
"""

from typing import NamedTuple

import numpy as np

from minirnn.text.passages import Passages

PIECE = 100  # characters
BY_CHANCE = 0.05  # unrelated texts may share this much, in headings and other stock lines


class Trained(NamedTuple):
    """What a model has trained on, in all the runs that led to it."""

    prints: np.ndarray = np.empty(0, np.uint64)  # the hashes
    lengths: np.ndarray = np.empty(0, np.int64)  # of the training part of each stream

    def with_lines(self, lines: Passages, points: np.ndarray) -> "Trained":
        pieces, _ = _pieces(lines.ids, lines.starts, lines.lengths - 1)
        return Trained(np.union1d(self.prints, pieces.fingerprints(points)), self.lengths)

    def with_stream(self, ids: np.ndarray, cut: int, points: np.ndarray) -> "Trained":
        """ids[:cut] was trained on. The piece in which the cut falls counts as a whole."""
        pieces = _stream_pieces(ids, points)
        of_pieces = pieces[pieces.starts + 1 < cut].fingerprints(points)
        of_whole = Passages.stream(ids[:cut]).fingerprints(points)
        prints = np.union1d(self.prints, np.append(of_pieces, of_whole))
        return Trained(prints, np.union1d(self.lengths, [cut]))

    def knows_lines(self, lines: Passages, points: np.ndarray) -> np.ndarray:
        """For each line, whether all of it was trained on."""
        pieces, line_of_piece = _pieces(lines.ids, lines.starts, lines.lengths - 1)
        known = np.ones(len(lines), bool)
        known[line_of_piece[~self._has(pieces.fingerprints(points))]] = False
        return known | self._has(lines.fingerprints(points))  # version 1 hashed whole lines

    def safe_cut(self, ids: np.ndarray, cut: int, points: np.ndarray) -> int:
        """Move the start of a stream's held-out end past what was trained on."""
        same_cut = False  # as an earlier run's, on a text that is the same up to there
        for length in self.lengths.tolist():
            possible = cut <= length <= len(ids)
            if possible and self._has(Passages.stream(ids[:length]).fingerprints(points))[0]:
                cut, same_cut = length, True

        # A line that the text merely repeats is no leak, so only its first appearance counts.
        pieces = _stream_pieces(ids, points)
        prints, firsts = np.unique(pieces.fingerprints(points), return_index=True)
        known = np.zeros(len(pieces), bool)
        known[firsts] = self._has(prints)
        # The piece in which the cut falls counts, unless its second part is known to be unseen.
        held_out = pieces.starts + (1 if same_cut else pieces.lengths) >= cut
        pieces, known = pieces[held_out], known[held_out]

        # The leak ends where the known characters are furthest ahead of what chance explains.
        excess = np.cumsum(pieces.lengths * (known - BY_CHANCE))
        if not (excess > 0).any():
            return cut
        last = excess.argmax()
        end = int(pieces.starts[last] + 1 + pieces.lengths[last])
        return min(end + 1, len(ids))  # its line end goes with it

    def _has(self, prints: np.ndarray) -> np.ndarray:
        return np.isin(prints, self.prints, kind="sort")  # NumPy 2.0's other kind overflows


def _stream_pieces(ids: np.ndarray, points: np.ndarray) -> Passages:
    line_ends = np.flatnonzero((points == ord("\n"))[ids])
    bounds = np.concatenate([[-1], line_ends, [len(ids)]])
    return _pieces(ids, bounds[:-1], np.diff(bounds) - 1)[0]


def _pieces(
    ids: np.ndarray, starts: np.ndarray, lengths: np.ndarray
) -> tuple[Passages, np.ndarray]:
    """Cut up the lines that follow `starts`. Also returns the number of each piece's line."""
    counts = (lengths + PIECE - 1) // PIECE
    line = np.repeat(np.arange(len(starts)), counts)
    first_piece = np.cumsum(counts) - counts
    offsets = (np.arange(len(line)) - first_piece[line]) * PIECE
    return Passages(ids, starts[line] + offsets, np.minimum(lengths[line] - offsets, PIECE)), line
