import gzip
import math
import os
import unicodedata
from collections import Counter, defaultdict
from itertools import islice

import numpy as np
import pytest
from hypothesis import given, strategies as st
from support import sentences

from minirnn import Corpus, InputError, LineBatches, StreamBatches, Vocabulary, read_text
from minirnn.text import copying, passages, reading
from minirnn.text.ngrams import best_ngram, ngram_losses

TEXT = "Zoë's café\n\n한글 😀 中文\nend"


def lines_of(corpus, part):
    return corpus.vocabulary.decode(part.joined()).split("\n")[1:-1]


@pytest.mark.parametrize("chunk", [1, 3, 1000])
@pytest.mark.parametrize(
    ("data", "encoding"),
    [
        (TEXT.encode(), "utf-8"),
        (TEXT.encode("utf-8-sig"), "utf-8"),
        (TEXT.replace("\n", "\r\n").encode(), "utf-8"),
        (TEXT.replace("\n", "\r").encode(), "utf-8"),
        (unicodedata.normalize("NFD", TEXT).encode(), "utf-8"),
        (TEXT.encode("utf-16"), "utf-16"),
    ],
    ids=["clean", "bom", "crlf", "cr", "decomposed", "utf-16"],
)
def test_a_file_reads_the_same_however_it_was_saved(data, encoding, chunk, tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "CHUNK", chunk)
    (path := tmp_path / "a.txt").write_bytes(data)
    assert read_text(path, encoding) == TEXT
    assert Corpus(path, encoding=encoding).digest == Corpus(data.decode(encoding)).digest
    assert Corpus(path, encoding=encoding).vocabulary.chars == sorted(set(TEXT))


def test_a_folder_is_its_visible_files_in_order_each_on_a_new_line(tmp_path):
    files = {"b/c.txt": "\ufeffthree", "a.txt": "one\ntwo\n", "d": "", "e": "four", ".git/x": "\0"}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text, "utf-8")
    assert read_text(tmp_path) == "one\ntwo\nthree\nfour"
    assert read_text([tmp_path / "e", tmp_path / "b"]) == "four\nthree"


@pytest.mark.skipif(os.name != "posix", reason="needs symbolic links")
def test_linked_folders_are_read_once_each(tmp_path):
    for name in "data/a", "elsewhere/b", "beside":
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(name)
    links = {"data/l": "elsewhere", "data/m": "elsewhere", "elsewhere/back": "data", "data/up": ""}
    for link, target in links.items():
        (tmp_path / link).symlink_to(tmp_path / target)
    assert read_text(tmp_path / "data") == "data/a\nelsewhere/b"
    (tmp_path / "data/gone").symlink_to("nowhere")
    with pytest.raises(InputError, match="gone is a broken link"):
        read_text(tmp_path / "data")


def test_a_gzip_file_is_unpacked_unless_it_is_cut_short(tmp_path):
    packed = gzip.compress(TEXT.encode("utf-16"))
    (path := tmp_path / "a.txt.gz").write_bytes(packed)
    assert read_text(path, "utf-16") == read_text(tmp_path, "utf-16") == TEXT
    path.write_bytes(packed[:-9])
    with pytest.raises(InputError, match=r"a\.txt\.gz is not a whole gzip file"):
        read_text(path, "utf-16")


@pytest.mark.parametrize(
    ("name", "data", "advice"),
    [
        ("a.PDF", b"%PDF-1.4\n1 0 obj", r"save its text as a \.txt file"),
        ("a.docx", b"PK\x03\x04\x14\0", r"save its text as a \.txt file"),
        ("a.tar.gz", gzip.compress(b"a.txt\0"), "unpack it"),
    ],
    ids=["pdf", "docx", "tar"],
)
def test_a_document_or_an_archive_is_named_as_such(name, data, advice, tmp_path):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(InputError, match=f"{name} .*{advice}$"):
        read_text(tmp_path / name)
    with pytest.raises(InputError, match=f"{name} .*{advice}, or move it out of"):
        read_text(tmp_path)


@pytest.mark.parametrize("string", ["data", "data/", "..", "README", "~/data"])
def test_a_string_that_names_a_folder_or_file_is_refused(string, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").mkdir()
    (tmp_path / "README").touch()
    with pytest.raises(InputError, match=r"pass Path.*end it with a line end"):
        Corpus(string)
    assert Corpus(string + "\n").size == len(string) + 1


@pytest.mark.parametrize("chunk", [1, 1000])
def test_lines_of_spaces_are_no_examples(chunk, monkeypatch):
    monkeypatch.setattr(reading, "CHUNK", chunk)
    corpus = Corpus("  \n anna  \n\t\n\u3000\xa0\nbob\n ", lines=True, val=0)
    assert lines_of(corpus, corpus.train) == [" anna  ", "bob"]
    assert "\t" not in corpus.vocabulary.chars
    with pytest.raises(InputError, match="empty"):
        Corpus(" \n \n", lines=True)


@pytest.mark.parametrize("block", [7, 1 << 18])
def test_beginnings_are_hashed_as_if_the_lines_were_cut_there(block, monkeypatch):
    monkeypatch.setattr(passages, "BLOCK", block)
    corpus = Corpus("short\n" + sentences(5), lines=True, val=0)
    lines, points = corpus.train, corpus.vocabulary.points
    starts, lengths = np.transpose(
        [
            (i, t)
            for i, n in zip(lines.starts, lines.lengths, strict=True)
            for t in range(10, n + 1, 10)
        ]
    )
    expected = passages.Passages(lines.ids, starts, lengths).fingerprints(points)
    assert lines.beginnings(points).tolist() == expected.tolist()


@pytest.mark.parametrize("before", [b"", b"\xef\xbb\xbfcaf", "é".encode() * 1_000_001], ids=len)
@pytest.mark.parametrize("after", [b"", b" noir"])
def test_a_byte_that_does_not_decode_is_located(before, after, tmp_path):
    (path := tmp_path / "old.txt").write_bytes(before + b"\xe9" + after)
    with pytest.raises(InputError, match=rf"old\.txt.* offset {len(before)} .*`encoding`"):
        read_text(path)


@given(st.text(min_size=1))
def test_encoding_round_trips(text):
    vocabulary = Vocabulary.of(text)
    assert vocabulary.decode(vocabulary.encode(text)) == text


def test_a_stream_holds_out_its_end_and_knows_the_characters_there():
    corpus = Corpus("abababababababababXY")
    assert corpus.vocabulary.decode(corpus.val.ids) == "bXY"
    assert (corpus.train.predictions, corpus.val.predictions) == (17, 2)
    assert corpus.train.ids.itemsize == 1
    assert len(Corpus("abab", val=0).val) == 0


@given(st.integers(2, 60), st.integers(1, 5), st.integers(1, 9))
def test_one_epoch_of_stream_batches_skips_nothing(size, batch, seq):
    epoch = list(islice(StreamBatches(np.arange(size), batch, seq), -(-size // (batch * seq)) + 1))
    inputs, targets = (np.concatenate([each[i] for each in epoch]) for i in (0, 1))
    assert set(targets.ravel()) == set(range(1, size))
    assert (targets == inputs + 1).all()
    assert (inputs[1:] == targets[:-1] % (size - 1)).all()  # each lane goes on where it stopped


@pytest.mark.parametrize("block", [7, 1 << 18])
def test_lines_are_split_by_a_seeded_shuffle_with_twins_together(block, monkeypatch):
    monkeypatch.setattr(passages, "BLOCK", block)
    lines = sorted([f"name{i:03}" for i in range(200)] * 2)
    splits = []
    for seed in 0, 0, 1:
        corpus = Corpus("\n\n".join(lines), lines=True, seed=seed)
        train, val = lines_of(corpus, corpus.train), lines_of(corpus, corpus.val)
        assert sorted(train + val) == lines
        assert len(set(val)) == 20
        assert not set(train) & set(val)
        assert val[0] < "name100" < val[-1]
        splits.append(val)
    assert splits[0] == splits[1] != splits[2]


def test_line_batches_give_every_line_whole_and_stay_small():
    lines = ["a", "bb", "ccc", "d" * 1000]
    corpus = Corpus("\n".join(lines), lines=True, val=0)
    lanes, seen = ["", ""], Counter()
    for inputs, targets, mask, fresh in islice(LineBatches(corpus.train, 2, 8), 300):
        assert len(inputs) <= 8
        for b in range(2):
            if fresh[b]:
                seen[lanes[b]] += 1
                lanes[b] = corpus.vocabulary.decode(inputs[:1, b])
            lanes[b] += corpus.vocabulary.decode(targets[mask[:, b], b])
    assert set(seen) == {"", *(f"\n{line}\n" for line in lines)}


def plain_kneser_ney(corpus, order):
    """The textbook's recursion, with dictionaries."""
    text = corpus.vocabulary.decode(corpus.train.joined())
    whole = text + corpus.vocabulary.decode(corpus.val.joined()[1:])

    def gram(i, n):
        context = whole[max(0, i - n + 1) : i]
        if corpus.lines and "\n" in context:
            context = context[context.rindex("\n") :]
        return context + whole[i]

    def level(n):
        tokens = [(gram(i, n + 1), gram(i, n)) for i in range(1, len(text))]
        counts = Counter(short for _, short in (tokens if n == order else set(tokens)))
        sizes, followers = Counter(counts.values()), defaultdict(list)
        for key, count in counts.items():
            followers[key[:-1]].append(count)
        return counts, followers, (sizes[1] + 1) / (sizes[1] + 2 * sizes[2] + 2)

    levels, total = [level(n) for n in range(1, order + 1)], 0
    for i in range(len(text), len(whole)):
        p = 1 / len(corpus.vocabulary)
        for n, (counts, followers, D) in enumerate(levels, 1):
            if seen := followers[gram(i, n)[:-1]]:
                p = (max(counts[gram(i, n)] - D, 0) + D * len(seen) * p) / sum(seen)
        total -= math.log(p)
    return total / (len(whole) - len(text))


@pytest.mark.parametrize("lines", [False, True])
def test_ngrams_match_a_plain_count(lines):
    corpus = Corpus(sentences(40) + "Q", lines=lines)
    losses = list(ngram_losses(corpus))
    for order in 1, 2, 4:
        assert losses[order - 1] == pytest.approx(plain_kneser_ney(corpus, order), rel=1e-12)
    best = best_ngram(corpus)
    assert best.loss == losses[best.order - 1] <= losses[3]


@given(
    st.text("ab", min_size=5, max_size=30),
    st.text("ab", min_size=5, max_size=40),
    st.integers(1, 5),
)
def test_copied_spans_match_a_plain_search(sample, text, shortest):
    vocabulary, n = Vocabulary("ab"), len(sample)
    spans = [(i, j) for i in range(n) for j in range(i + shortest, n + 1) if sample[i:j] in text]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(copying, "BLOCK", 8)
        covered, longest = copying.copied_spans(*map(vocabulary.encode, (sample, text)), shortest)
    assert covered.tolist() == [any(i <= k < j for i, j in spans) for k in range(n)]
    assert sample[longest] in text
    assert len(sample[longest]) == max((j - i for i, j in spans), default=0)
