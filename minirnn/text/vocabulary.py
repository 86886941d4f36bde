"""The tokens that a model knows, and their ids. Characters have a faster way of their own."""

import reprlib
import sys
from collections import Counter
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from minirnn.errors import InputError


def code_points(text: str) -> np.ndarray:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")


class Vocabulary:
    """Token i of `tokens` has the id i. A token is a character, a word, or any key of a dict.

    unknown: a token that stands for all those that are not listed. If it is new, it comes last.
    """

    def __init__(self, tokens: Iterable[Any], unknown: Hashable = None) -> None:
        self.tokens, self.unknown = list(tokens), unknown
        if unknown is not None and unknown not in self.tokens:
            self.tokens.append(unknown)
        self._index = {token: i for i, token in enumerate(self.tokens)}
        if not self.tokens or len(self._index) < len(self.tokens):
            raise ValueError("a vocabulary needs at least one token, and each only once")
        self.dtype = np.min_scalar_type(len(self.tokens) - 1)  # mostly one byte a character
        single = all(isinstance(token, str) and len(token) == 1 for token in self.tokens)
        self.of_characters = single and unknown is None
        if self.of_characters:
            self._index_characters()

    def _index_characters(self) -> None:
        self.chars: list[str] = self.tokens
        self.points = np.array([ord(char) for char in self.chars], np.int64)
        # The id of each code point, or -1. The last entry stands for all the higher code points.
        self._ids = np.full(self.points.max() + 2, -1, np.int32)
        self._ids[self.points] = np.arange(len(self.chars))
        # A recurrentjs model knows an emoji as JavaScript does: as two UTF-16 halves.
        self._halves = any("\ud800" <= char <= "\udfff" for char in self.chars)

    @staticmethod
    def of(text: Iterable[Any], unknown: Hashable = None, min_count: int = 1) -> "Vocabulary":
        """The characters of a string, or the tokens of a list, in sorted order.

        A token that occurs fewer than `min_count` times is left out.
        """
        if min_count > 1:
            text = [token for token, count in Counter(text).items() if count >= min_count]
        return Vocabulary(sorted(set(text)), unknown)

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "tokens" not in state:  # a pickle from 0.1.0, which knew only characters
            state = vars(Vocabulary(state["chars"])) | state
        vars(self).update(state)

    def __repr__(self) -> str:
        shown = "".join(self.chars) if self.of_characters else self.tokens
        return f"Vocabulary({reprlib.repr(shown)}, {len(self):,} symbols)"

    def __len__(self) -> int:
        return len(self.tokens)

    def encode(self, text: Iterable[Any], skip_unknown: bool = False) -> np.ndarray:
        """The ids of a string's characters, or of a list's tokens.

        One that is not in the vocabulary is skipped if that is asked for. If not, it gets the id of
        `unknown`, and without such a token it is named in an InputError.
        """
        if not isinstance(text, str):
            return self._encode_tokens(list(text), skip_unknown)
        if not self.of_characters:
            raise InputError("this vocabulary encodes a list, such as text.split() or list(text)")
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

    def _encode_tokens(self, tokens: list[Any], skip_unknown: bool) -> np.ndarray:
        if skip_unknown:
            tokens = [token for token in tokens if token in self._index]
        elif self.unknown is not None:
            tokens = [token if token in self._index else self.unknown for token in tokens]
        elif missing := [token for token in dict.fromkeys(tokens) if token not in self._index]:
            raise InputError(
                f"the vocabulary lacks {reprlib.repr(missing)}: make it with an `unknown` token "
                "to stand for them, or leave them out with `skip_unknown`"
            )
        return np.array([self._index[token] for token in tokens], self.dtype)

    def only_known(self, text: str) -> str:
        """The text without the characters that are not in the vocabulary."""
        known = {char for char in set(text) if self.decode(self.encode(char, True)) == char}
        return "".join(char for char in text if char in known)

    def spell(self, ids: Any) -> str:
        """One character for each id."""
        return str(self.points.astype("<u4")[ids].data, "utf-32-le", "surrogatepass")

    def decode(self, ids: Any) -> Any:
        """A string if this is a vocabulary of characters, and otherwise a list of tokens."""
        if not self.of_characters:
            return [self.tokens[i] for i in ids]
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
