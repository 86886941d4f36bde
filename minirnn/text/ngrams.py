"""What counting alone achieves on a corpus: the baseline that a network has to beat."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from minirnn.errors import InputError
from minirnn.text.corpus import Corpus
from minirnn.text.passages import scramble

HIGHEST_ORDER = 8
MOST_COUNTED, MOST_SCORED = 10_000_000, 1_000_000  # a character takes 1 µs and 80 bytes to count
TOKEN_BITS = 21  # a key is a hash of the context, with the token in its low bits


class Baseline(NamedTuple):
    order: int
    loss: float
    partial: bool  # the text is so long that only a part of it was used


def best_ngram(corpus: Corpus, most: int = MOST_COUNTED) -> Baseline:
    """The order with the lowest validation loss. The search stops when the loss stops falling."""
    partial = corpus.train.predictions > most or corpus.val.predictions > MOST_SCORED
    best = Baseline(0, np.inf, partial)
    for order, loss in enumerate(ngram_losses(corpus, most), 1):
        if loss >= best.loss:
            break
        best = Baseline(order, loss, partial)
    return best


def ngram_losses(corpus: Corpus, most: int = MOST_COUNTED) -> Iterator[float]:
    """The validation loss of interpolated Kneser-Ney models of order 1, 2, ..."""
    if not corpus.val:
        raise InputError("no text is held out, so there is none to score n-grams on")
    train = corpus.train.joined(most)
    ids = np.concatenate([train, corpus.val.joined(MOST_SCORED)[1:]]).astype(np.uint64)
    context = np.zeros_like(ids)  # a hash of the n − 1 characters before each
    # What the order below gives each held-out character. Below order 1 is uniform guessing.
    below = np.full(len(ids) - len(train), 1 / len(corpus.vocabulary))
    shorter = None
    for _ in range(HIGHEST_ORDER):
        keys = context << TOKEN_BITS | ids
        order = keys[1 : len(train)].argsort() + 1
        counted = keys[order]
        if shorter is not None:
            # As a fallback, a shorter n-gram counts once for each longer one that ends with it.
            distinct = order[np.append(True, counted[1:] != counted[:-1])]
            below = _interpolate(np.sort(shorter[distinct]), shorter[len(train) :], below)
        probabilities = _interpolate(counted, keys[len(train) :], below)
        yield abs(float(np.log(probabilities).mean()))  # a minus sign could give -0.0
        if corpus.lines:
            context[ids == ids[0]] = 0  # nothing before a line's start is context
        shorter = keys
        context = np.roll(scramble(context + ids + 1), 1)  # each n-gram is the next one's context


def _interpolate(counted: np.ndarray, keys: np.ndarray, below: np.ndarray) -> np.ndarray:
    """p = (max(count − D, 0) + D · kinds · below) / total, over the tokens seen in each context."""
    firsts = np.flatnonzero(np.append(True, counted[1:] != counted[:-1]))
    grams = counted[firsts]  # the distinct n-grams, with those of one context side by side
    before = np.append(firsts, len(counted))  # the sum of the counts of all earlier ones
    once, twice = (np.count_nonzero(np.diff(before) == n) for n in (1, 2))
    D = (once + 1) / (once + 2 * twice + 2)  # Ney's estimate of the discount
    keys, back = np.unique(keys, return_inverse=True)  # sorted searches are several times faster
    contexts = keys >> TOKEN_BITS << TOKEN_BITS
    low = grams.searchsorted(contexts)
    high = grams.searchsorted(contexts + (1 << TOKEN_BITS) - 1)
    count = before[grams.searchsorted(keys, "right")] - before[grams.searchsorted(keys)]
    count = count[back]
    kinds = (high - low)[back]
    total = (before[high] - before[low])[back]
    p = (np.maximum(count - D, 0) + D * kinds * below) / np.maximum(total, 1)
    return np.where(total > 0, p, below)
