"""Vocabularies of tokens other than characters."""

import pickle

import numpy as np
import pytest

import minirnn as m

WORDS = ["the", "cat", "saw", "the", "dog", "and", "the", "cat"]


@pytest.mark.parametrize("tokens", [WORDS, [60, 7, 60, 100], [("C", 4), ("A", 3), ("C", 4)]])
def test_any_tokens_go_there_and_back(tokens):
    vocabulary = pickle.loads(pickle.dumps(m.Vocabulary.of(iter(tokens))))
    assert vocabulary.tokens == sorted(set(tokens))
    ids = vocabulary.encode(tokens)
    assert ids.tolist() == [vocabulary.tokens.index(token) for token in tokens]
    assert vocabulary.decode(ids) == tokens
    assert repr(vocabulary.tokens[0]) in repr(vocabulary)


def test_ids_are_wide_enough():
    assert m.Vocabulary(range(70_000)).encode([69_999]).tolist() == [69_999]


def test_rare_and_new_words_become_the_unknown_one():
    vocabulary = m.Vocabulary.of(WORDS, unknown="<unk>", min_count=2)
    assert vocabulary.tokens == ["cat", "the", "<unk>"]
    assert vocabulary.encode(["the", "dog", "emu", "cat"]).tolist() == [1, 2, 2, 0]
    assert vocabulary.encode(["the", "dog"], skip_unknown=True).tolist() == [1]
    assert m.Vocabulary(["<unk>", "a"], "<unk>").encode(["a", "b"]).tolist() == [1, 0]


def test_without_an_unknown_token_new_words_are_named():
    with pytest.raises(m.InputError, match=r"lacks \['emu', 'yak'\].*`unknown`"):
        m.Vocabulary.of(WORDS).encode(["the", "emu", "yak", "emu"])


def test_a_string_is_not_mistaken_for_words():
    with pytest.raises(m.InputError, match=r"text\.split\(\)"):
        m.Vocabulary.of(WORDS, unknown="<unk>").encode("the cat")


@pytest.mark.parametrize("tokens", [[], ["the", "the"]])
def test_no_tokens_or_a_repeated_one_is_refused(tokens):
    with pytest.raises(ValueError, match="at least one token, and each only once"):
        m.Vocabulary(tokens)


def test_characters_get_the_same_ids_from_a_string_and_from_a_list():
    vocabulary = m.Vocabulary.of("Zoë 😀")
    assert np.array_equal(vocabulary.encode("😀ëZ"), vocabulary.encode(list("😀ëZ")))


def test_a_pickle_that_knows_only_characters_opens():
    old = m.Vocabulary("ab")
    for name in vars(old).keys() - {"chars", "points", "dtype", "_ids", "_halves"}:
        delattr(old, name)
    opened = pickle.loads(pickle.dumps(old))
    assert opened.tokens == ["a", "b"]
    assert opened.decode(opened.encode("ba")) == "ba"


@pytest.mark.parametrize("vocabulary", [m.Vocabulary(["an", "ox"]), m.Vocabulary("a", "?")])
def test_a_text_model_refuses_all_but_characters(vocabulary):
    with pytest.raises(m.InputError, match="single characters"):
        m.TextModel(m.CharRNN(2, 3), vocabulary)
