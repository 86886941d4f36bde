"""Sampling and scoring."""

import math
from itertools import islice

import numpy as np
import pytest
from support import assert_close, sentences, values

import minirnn as m
from minirnn.text import scoring
from minirnn.text.sampling import Sampler

TEXT = sentences(12)


def untrained(text=TEXT, lines=False):
    vocabulary = m.Vocabulary.of(text)
    return m.TextModel(m.CharRNN(len(vocabulary), 12, seed=0, dtype="float64"), vocabulary, lines)


def plain_losses(model, text):
    ids = model.vocabulary.encode(text)
    log_p = values(m.log_softmax(model.network(ids[:-1, None])[0]))
    return -log_p[np.arange(len(ids) - 1), 0, ids[1:]]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [0.1, 0.4, 0.2, 0.3]),
        ({"temperature": 0.5}, [1, 16, 4, 9]),
        ({"temperature": 100}, [1, 1, 1, 1]),
        ({"temperature": 0}, [0, 1, 0, 0]),
        ({"temperature": 1e-6, "top_p": 0.99}, [0, 1, 0, 0]),
        ({"top_k": 2}, [0, 4, 0, 3]),
        ({"top_k": 99}, [1, 4, 2, 3]),
        ({"top_p": 0.75}, [0, 4, 2, 3]),
        ({"top_p": 0.75, "temperature": 0.5}, [0, 16, 0, 9]),
        ({"top_p": 0.5, "top_k": 2}, [0, 1, 0, 0]),
    ],
    ids=str,
)
def test_tokens_are_drawn_with_the_right_probabilities(options, expected):
    sampler, logits = Sampler(**options), np.log([0.1, 0.4, 0.2, 0.3], dtype="float32") + 50
    noises = islice(sampler.noise(4, np.random.default_rng(0)), 8000)
    counts = np.bincount([sampler.choose(logits, noise) for noise in noises], minlength=4)
    assert_close(counts / 8000, np.divide(expected, sum(expected)), 0.02)
    assert ((counts == 0) == np.equal(expected, 0)).all()


def test_top_k_keeps_k_tokens_when_there_is_a_tie():
    sampler, logits = Sampler(top_k=2), np.array([1, 1, 2, 1], "float32")
    noises = islice(sampler.noise(4, np.random.default_rng(0)), 200)
    assert {sampler.choose(logits, noise) for noise in noises} == {0, 2}


def test_greedy_sampling_follows_the_logits_after_the_normalised_prime():
    model = untrained()
    sample = model.sample("Zoe\u0308\r\n", 20, temperature=0)
    assert sample.startswith("Zoë\n")
    ids = model.vocabulary.encode(sample)
    assert values(model.network(ids[:-1, None])[0])[3:, 0].argmax(1).tolist() == ids[4:].tolist()


def test_length_count_seed_and_stop():
    model = untrained()
    first, second = model.samples(2, length=300, seed=1)
    assert len(first) == len(second) == 300
    assert second != first == model.sample(length=300, seed=1)
    stop = first[100:103]
    assert model.sample(length=300, seed=1, stop=stop) == first[: first.index(stop) + 3]


def test_a_count_is_not_ignored():
    with pytest.raises(m.InputError, match=r"call samples\(count\)"):
        untrained().sample(count=3)


def test_no_prime_is_needed_even_without_a_line_end_in_the_vocabulary():
    assert set(untrained("中文").sample(length=50, seed=0)) == set("中文")


def test_a_line_model_writes_whole_lines():
    lines = untrained(lines=True).samples(20, "the", seed=0)
    assert all(line.startswith("the") and "\n" not in line for line in lines)
    assert len({len(line) for line in lines}) > 5


def test_unknown_characters_are_named():
    with pytest.raises(m.InputError, match=r"'Q' \(U\+0051\), '😀' \(U\+1F600\): `skip_unknown`"):
        untrained().sample("the 😀Q")
    assert untrained().score("the 😀cat", skip_unknown=True).text == "he cat"


def test_a_stream_is_scored_with_its_state_carried(monkeypatch):
    monkeypatch.setattr(scoring, "TOKENS", 17)
    model = untrained()
    score = model.score(TEXT.replace("\n", "\r\n"))
    assert_close(score.losses, plain_losses(model, TEXT), 1e-12)
    assert score.predictions == len(TEXT) - 1
    assert score.perplexity == pytest.approx(2**score.bits) == pytest.approx(math.exp(score.loss))
    assert [line.text for line in score.by_line()] == TEXT[1:].splitlines(keepends=True)


@pytest.mark.parametrize("tokens", [17, 4096])
def test_lines_are_scored_each_from_zero_with_their_ends(tokens, monkeypatch):
    monkeypatch.setattr(scoring, "TOKENS", tokens)
    model, lines = untrained(lines=True), [*TEXT.splitlines(), "a", "the cat " * 40]
    for line, score in zip(lines, model.score("\n\n \n".join(lines)).by_line(), strict=True):
        assert_close(score.losses, plain_losses(model, f"\n{line}\n"), 1e-12)


@pytest.mark.parametrize("size", [3, 12_347])
def test_validation_covers_every_held_out_character(size):
    text = sentences(1200)[: 2 * size - 1] + "Q"
    corpus, model = m.Corpus(text, val=0.5), untrained(text)
    expected = plain_losses(model, text[size - 1 :])
    assert len(expected) == size
    assert m.validation_loss(model.network, corpus.val) == pytest.approx(expected.mean(), abs=1e-9)
