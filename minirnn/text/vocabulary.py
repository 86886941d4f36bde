"""The characters that a model knows, and their token ids."""

import reprlib
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from minirnn.errors import InputError


def code_points(text: str) -> np.ndarray:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")


class Vocabulary:
    """Character i of `chars` has the id i."""

    def __init__(self, chars: Iterable[str]) -> None:
        self.chars = list(chars)
        self.points = np.array([ord(char) for char in self.chars], np.int64)
        if not self.chars or len(set(self.chars)) < len(self.chars):
            raise ValueError("a vocabulary needs at least one character, and each only once")
        self.dtype = np.min_scalar_type(len(self.chars) - 1)  # mostly one byte a character
        # The id of each code point, or -1. The last entry stands for all the higher code points.
        self._ids = np.full(self.points.max() + 2, -1, np.int32)
        self._ids[self.points] = np.arange(len(self.chars))
        # A recurrentjs model knows an emoji as JavaScript does: as two UTF-16 halves.
        self._halves = any("\ud800" <= char <= "\udfff" for char in self.chars)

    @staticmethod
    def of(text: str) -> "Vocabulary":
        """The characters of a text, in order of code point."""
        return Vocabulary(sorted(set(text)))

    def __repr__(self) -> str:
        return f"Vocabulary({reprlib.repr(''.join(self.chars))}, {len(self):,} symbols)"

    def __len__(self) -> int:
        return len(self.chars)

    def encode(self, text: str, skip_unknown: bool = False) -> np.ndarray:
        """The text's ids. Characters that are not in the vocabulary are named in an InputError."""
        points = code_points(text)
        if self._halves:
            points = np.frombuffer(text.encode("utf-16-le", "surrogatepass"), "<u2")
        ids = self._ids.take(points, mode="clip")
        unknown = ids < 0
        if unknown.any():
            if not skip_unknown:
                raise UnknownCharacters([chr(point) for point in np.unique(points[unknown])])
            ids = ids[~unknown]
        return ids.astype(self.dtype)

    def only_known(self, text: str) -> str:
        """The text without the characters that are not in the vocabulary."""
        known = {char for char in set(text) if self.decode(self.encode(char, True)) == char}
        return "".join(char for char in text if char in known)

    def spell(self, ids: Any) -> str:
        """One character for each id."""
        return str(self.points.astype("<u4")[ids].data, "utf-32-le", "surrogatepass")

    def decode(self, ids: Any) -> str:
        text = self.spell(ids if isinstance(ids, np.ndarray) else np.fromiter(ids, np.int64))
        if self._halves:
            return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
        return text


class UnknownCharacters(InputError):
    def __init__(self, chars: list[str]) -> None:
        named = ", ".join(f"{char!r} (U+{ord(char):04X})" for char in chars[:10])
        more = f" and {len(chars) - 10} more" if len(chars) > 10 else ""
        super().__init__(f"the model has never seen {named}{more}")


def encode_all(chunks: Iterable[str], known: Iterable[str] = ()) -> tuple[Vocabulary, np.ndarray]:
    """A text's vocabulary and ids, in one pass. `known` characters come first, the rest sorted."""
    points = [ord(char) for char in known]
    old, pieces = len(points), []
    # The sorted order is not known until the end, so until then ids go by order of arrival.
    draft_ids = np.full(sys.maxunicode + 1, -1, np.int32)
    draft_ids[points] = np.arange(old)
    for chunk in map(code_points, chunks):
        ids = draft_ids.take(chunk)
        if ids.min() < 0:
            points += np.unique(chunk[ids < 0]).tolist()
            draft_ids[points] = np.arange(len(points))
            ids = draft_ids.take(chunk)
        pieces.append(ids.astype(np.min_scalar_type(len(points) - 1)))
    if not pieces:
        raise InputError("the text is empty")
    vocabulary = Vocabulary(map(chr, points[:old] + sorted(points[old:])))
    final_ids = vocabulary._ids[points].astype(vocabulary.dtype)
    for i, piece in enumerate(pieces):
        pieces[i] = final_ids.take(piece)
    return vocabulary, np.concatenate(pieces)
