"""Things about a text that a unit might keep track of. Each gives a number for each character."""

import unicodedata
from collections.abc import Callable

import numpy as np
import regex  # unlike `re`, it takes a combining mark for a part of its word


def inside(pattern: str) -> Callable[[str], np.ndarray]:
    """A signal that is 1 on the characters that a regular expression matches, and 0 elsewhere."""
    compiled = regex.compile(pattern) if isinstance(pattern, str) else pattern

    def signal(text: str) -> np.ndarray:
        marks = np.zeros(len(text))
        for match in compiled.finditer(text):
            marks[match.start() : match.end()] = 1
        return marks

    return signal


def since(pattern: str) -> Callable[[str], np.ndarray]:
    """A signal that counts the characters since a regular expression last matched."""

    def signal(text: str) -> np.ndarray:
        at = np.arange(len(text))
        last_match = np.maximum.accumulate(np.where(inside(pattern)(text), at, -1))
        return at - last_match

    return signal


def inside_quotes(text: str) -> np.ndarray:
    """1 from an opening quotation mark until just before the closing one."""
    marks = np.array([char == '"' for char in text]).cumsum() % 2
    return np.maximum(marks, inside("“[^”]*|「[^」]*|«[^»]*")(text))


def vowel(text: str) -> np.ndarray:
    """1 on a vowel of the Latin alphabet, with or without an accent."""
    letters = [unicodedata.normalize("NFD", char)[0] for char in text]
    return np.array([letter in "aeiouAEIOU" for letter in letters], float)


column = since("\n")

SIGNALS = {
    "inside quotes": inside_quotes,
    "inside brackets": inside(r"\([^)]*|\[[^\]]*|（[^）]*"),
    "column in the line": column,
    "place in the word": since(r"\W"),
    "length of the sentence": since(r"\p{Sentence_Terminal}"),
    "length of the clause": since(r"[\p{Terminal_Punctuation}\n]"),
    "a run of capitals": inside(r"(\p{Uppercase}\p{Mark}*){2,}"),
    "indentation": inside(r"(?m)^[ \t]+"),
    "a space": inside(" "),
    "a line end": inside("\n"),
    "punctuation": inside(r"(?!\w)[\p{Punctuation}\p{Symbol}]"),
    "a digit": inside(r"\d"),
    "a vowel": vowel,
}
