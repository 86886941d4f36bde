"""Things about a text that a unit might keep track of. Each gives a number for each character."""

import re
from collections.abc import Callable

import numpy as np


def inside(pattern: str) -> Callable[[str], np.ndarray]:
    """A signal that is 1 on the characters that a regular expression matches, and 0 elsewhere."""

    def signal(text: str) -> np.ndarray:
        marks = np.zeros(len(text))
        for match in re.finditer(pattern, text):
            marks[match.start() : match.end()] = 1
        return marks

    return signal


def since(pattern: str) -> Callable[[str], np.ndarray]:
    """A signal that counts the characters since a regular expression last matched."""

    def signal(text: str) -> np.ndarray:
        at = np.arange(len(text))
        return at - np.maximum.accumulate(np.where(inside(pattern)(text), at, -1))

    return signal


def inside_quotes(text: str) -> np.ndarray:
    """1 from an opening quotation mark until just before the closing one."""
    marks = np.array([char == '"' for char in text]).cumsum() % 2
    return np.maximum(marks, inside("“[^”]*|「[^」]*|«[^»]*")(text))


column = since("\n")

SIGNALS = {
    "inside quotes": inside_quotes,
    "inside brackets": inside(r"\([^)]*|\[[^\]]*|（[^）]*"),
    "column in the line": column,
    "place in the word": since(r"\W"),
    "length of the sentence": since("[.!?。！？]"),
    "length of the clause": since("[.!?,;:。！？，；：\n]"),
    "a run of capitals": inside("[A-Z]{2,}"),
    "indentation": inside(r"(?m)^[ \t]+"),
    "a space": inside(" "),
    "a line end": inside("\n"),
    "punctuation": inside(r"[^\w\s]"),
    "a digit": inside(r"\d"),
    "a vowel": inside("[aeiouAEIOU]"),
}
