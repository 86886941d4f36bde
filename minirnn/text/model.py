"""A network together with its vocabulary: strings in, strings out."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, takewhile
from typing import Any

import numpy as np

from minirnn.errors import InputError
from minirnn.layers.protocol import Network
from minirnn.text.passages import BEGINNING_STEP, Passages
from minirnn.text.reading import Source, normalise, read_chunks, read_lines
from minirnn.text.sampling import Sampler, generate
from minirnn.text.scoring import Score, losses
from minirnn.text.vocabulary import UnknownCharacters, Vocabulary

LONG_LINE = 100  # characters: a line this long is a copy even if it ends differently


@dataclass(repr=False)
class TextModel:
    """A model of a stream of text, or with `lines` of single lines."""

    network: Network
    vocabulary: Vocabulary
    lines: bool = False
    line_prints: np.ndarray | None = None  # sorted hashes of the training lines, if they are known

    def __post_init__(self) -> None:
        if not self.vocabulary.of_characters:
            raise InputError(
                "a TextModel needs a vocabulary of single characters, with no `unknown` token: "
                "keep any other model with save_weights"
            )

    def __repr__(self) -> str:
        kind = "lines" if self.lines else "a stream"
        return f"TextModel of {kind}, with {len(self.vocabulary):,} symbols\n{self.network!r}"

    def sample(self, prime: str = "", length: int = 500, **options: Any) -> str:
        """The normalised prime and what follows it. For the options, see `stream`."""
        if options.get("count", 1) != 1:
            raise InputError("sample gives one string: for several, call samples(count)")
        return "".join(next(self.stream(prime, length, **options)))

    def samples(self, count: int, prime: str = "", length: int = 500, **options: Any) -> list[str]:
        return ["".join(pieces) for pieces in self.stream(prime, length, count=count, **options)]

    def stream(
        self,
        prime: str = "",
        length: int = 500,
        *,
        count: int = 1,
        temperature: float = 1.0,
        top_k: int | None = None,
        top_p: float | None = None,
        stop: str | None = None,
        seed: int | None = None,
        skip_unknown: bool = False,
    ) -> Iterator[Iterator[str]]:
        """`count` samples, each an iterator: over the prime, then characters as they are drawn.

        A sample ends after `length` characters, or after the string `stop`, or with its line.
        `skip_unknown` takes the characters that the model has never seen out of the prime.
        """
        for name, value in {"length": length, "count": count, "seed": seed or 0}.items():
            if value < 0:
                raise InputError(f"`{name}` must be at least 0, not {value}")
        prime, stop = normalise(prime), normalise(stop or "")
        if self.lines and "\n" in prime:
            raise InputError("the prime has a line end in it, and this model writes single lines")
        chars = self.vocabulary.chars
        if skip_unknown:
            prime = self.vocabulary.only_known(prime)
        if self.vocabulary.only_known(stop) != stop:
            message = "No sample will stop at %r: the model does not know all of its characters."
            logging.getLogger("minirnn").warning(message, stop)
        # The network needs something to read first. The lowest character is most often a space.
        opening = "\n" if "\n" in chars else min(chars)
        ids = self._encode(opening + prime if self.lines or not prime else prime)
        sampler, rng = Sampler(temperature, top_k, top_p), np.random.default_rng(seed)

        def spell(tokens: Iterator[int]) -> Iterator[str]:
            yield prime
            if self.lines:
                line = takewhile(lambda token: chars[token] != "\n", islice(tokens, length))
                drawn: Iterator[str] = iter(self.vocabulary.decode(line))
            else:
                drawn = map(chars.__getitem__, islice(tokens, length))
            tail = ""
            for char in drawn:
                yield char
                if stop:
                    tail = (tail + char)[-len(stop) :]
                    if tail == stop:
                        return

        return map(spell, generate(self.network, len(chars), ids, sampler, rng, count))

    def copied(self, line: str, cut: bool = False) -> bool | None:
        """Is this one of the lines that the model was trained on? None if there is no telling.

        A line that is long, or was `cut` short, is also a copy if a training line begins with it.
        Not every beginning is remembered, so up to a tenth of the line may go unchecked.
        """
        if self.line_prints is None:
            return None
        line = normalise(line)
        if self._remembers(line + "\n"):
            return True
        if cut or len(line) >= LONG_LINE:
            checked = len(line) - len(line) % BEGINNING_STEP
            if checked >= 0.9 * len(line) and self._remembers(line[:checked]):
                return True
        return None if cut else False

    def _remembers(self, text: str) -> bool:
        if self.line_prints is None or not text or self.vocabulary.only_known(text) != text:
            return False
        passage = Passages.stream(self.vocabulary.encode("\n" + text))
        wanted = passage.fingerprints(self.vocabulary.points)[0]
        at = np.searchsorted(self.line_prints, wanted)
        return wanted in self.line_prints[at : at + 1]

    def score(self, source: Source, encoding: str = "utf-8", skip_unknown: bool = False) -> Score:
        """The loss on a string, or on files.

        A stream's first character is given, and the state is carried through all the rest. A line
        model reads each line that is not blank from a zero state, and predicts its end too.
        """
        chunks = read_lines(source, encoding) if self.lines else read_chunks(source, encoding)
        encoded = [self._encode(chunk, skip_unknown) for chunk in chunks]
        ids = np.concatenate(encoded) if encoded else self._encode("")
        passages = Passages.lines(ids, int(ids[0])) if self.lines else Passages.stream(ids)
        if not len(passages):
            needed = "a line that is not blank" if self.lines else "two characters"
            raise InputError(f"the text is too short to score: it takes {needed}")
        text = self.vocabulary.spell(passages.joined()[1:])
        return Score(text, losses(self.network, passages))

    def _encode(self, text: str, skip_unknown: bool = False) -> np.ndarray:
        try:
            return self.vocabulary.encode(text, skip_unknown)
        except UnknownCharacters as error:
            raise InputError(f"{error}: `skip_unknown` leaves such characters out") from error
