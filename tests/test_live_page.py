"""`export`, and the model that runs in a page, against Python's."""

import itertools
import re

import numpy as np
import pytest
import safetensors.numpy
from support import NASTY, assert_close, leaky, sentences

import minirnn as m
from minirnn.compiler.javascript import javascript_step
from minirnn.compiler.program import SPELLING
from minirnn.layers.cells import CELLS

TEXTS = {
    "latin": "Zoë sees the café.\nA naïve fox",
    "chinese": "天下大势，分久必合，合久必分。\n𠮷",
    "emoji": "😀🎉😀 👩‍🔬👍🏽\n🇫🇷❤️😀",
}
MASK = np.array([True, False, True, True, False, True, True])


@m.cell(gates=2, params={"gain": 1.0, "leak": 0.3, "scale": lambda rng, H: np.ones(1)})
def mine(x, r, state, gain, leak, scale):
    """Learned vectors, a learned number, an array, and a sum and a maximum over the units."""
    a = x[1] + m.watch("recurrent", r[1]) * m.watch("gate", m.sigmoid(x[0] + r[0]))
    size = m.watch("size", m.sqrt((a * a).mean(-1, keepdims=True) + 1e-5))
    n = m.tanh(gain * a / size - scale * a.max(-1, keepdims=True))
    n = m.dropout(m.where(MASK, n, -n), 0.5)
    return state[0] + m.watch("leak", m.sigmoid(leak)) * (n - state[0])


def all_that_kernels_can(x):
    tests = (x > 0.1) * 1.0 + (x >= 0.2) * 2.0 - (x < -0.1) * 3.0 + (x <= -2.0) * 4.0
    floor = np.maximum(x, -0.5)
    tests += (floor == -0.5) * 0.3 - (np.minimum(x, 0.5) != 0.5) * 0.7
    size = abs(x) + 1
    curves = np.sin(x) * np.cos(x) + np.log1p(size) - np.expm1(-size) + np.log(size) / np.sqrt(size)
    return np.tanh(0.2 * (tests + curves) + size**-1.5 - np.exp(np.where(x > 0, -np.inf, x)))


@m.cell(gates=1)
def every_op(x, r, state):
    return m.pointwise("all", all_that_kernels_can, lambda x, y: y)(x[0] + r[0])


def model_of(text, cell=m.lstm, lines=False, hidden=(7, 7), dtype="float32"):
    """Every weight is random, since a bias of zeros or a gain of ones could hide a mistake."""
    vocabulary, rng = m.Vocabulary.of(text), np.random.default_rng(0)
    network = m.CharRNN(len(vocabulary), hidden, embed=5, cell=cell, fused=False, dtype=dtype)
    network.load_state_dict({k: rng.normal(0, 0.5, p.shape) for k, p in network.params().items()})
    return m.TextModel(network, vocabulary, lines)


@pytest.fixture
def live(visit, tmp_path):
    """A function that exports a model and opens its page, once that has written and read."""
    numbers = itertools.count()

    def open_page(model):
        page = visit(m.export(model, tmp_path / f"{next(numbers)}.html"))
        written(page)
        return page

    return open_page


def written(page, **fields):
    for name, value in fields.items():
        page.fill("#" + name.replace("_", "-"), str(value))
    page.locator("#stop:disabled").wait_for()
    return page.text_content("#written")


def read(page, text):
    page.fill("#typed", text)
    page.locator("#score:has-text('Mean')").wait_for()


def tooltip(page, text, t):
    page.locator(f"#typed-{text} span").nth(t).dispatch_event("click")
    return page.text_content("#tip")


def probabilities(page, text):
    script = """(text) => {
        let state;
        return network.split(text).map((char) => {
            state = network.read(char, state);
            return [...network.probabilities(state)];
        });
    }"""
    return np.array(page.evaluate(script, text))


def in_python(model, text):
    return m.softmax(model.network(model.vocabulary.encode(text)[:, None])[0])[:, 0]


@pytest.mark.parametrize("cell", [*CELLS.values(), leaky, mine, every_op], ids=lambda x: x.name)
def test_the_pages_probabilities_are_pythons(live, cell):
    model = model_of("".join(TEXTS.values()), cell)
    page = live(model)
    for text in TEXTS.values():
        assert_close(probabilities(page, text), in_python(model, text), 1e-4)


def test_the_test_above_spells_every_op():
    source = javascript_step(every_op, {}, np.dtype("float32"), 3).source
    functions = {"pow", "abs", "max", "min", "tanh", "exp", "log", "sqrt", "sin", "cos"}
    assert set(re.findall(r"Math\.(\w+)", source)) == functions | {"log1p", "expm1"}
    signs = {text.split()[1] for text in SPELLING.values() if text.startswith("{} ")}
    assert all(f" {sign} " in source for sign in signs)


@pytest.mark.parametrize("hidden", [[1], [3, 1, 9]])
def test_any_widths_and_float64(live, hidden):
    model = model_of(text := TEXTS["latin"], m.layernorm_lstm, hidden=hidden, dtype="float64")
    assert_close(probabilities(live(model), text), in_python(model, text), 1e-4)


def test_a_vocabulary_of_half_characters_reads_an_emoji_as_python_does(live):
    model = model_of(["\n", "a", "\ud83d", "\ude00"])
    assert_close(probabilities(live(model), "a😀a"), in_python(model, "a😀a"), 1e-4)


@pytest.mark.parametrize(("script", "lines"), [("latin", 0), ("chinese", 1), ("emoji", 0)])
def test_typed_text_shows_pythons_surprise_guesses_and_gates(live, script, lines):
    model = model_of(text := TEXTS[script], lines=bool(lines))
    page, seen = live(model), m.probe(model, text)
    read(page, text[:5] + text)  # so that the start is kept, and the rest is read again
    read(page, text)
    assert page.text_content("#typed-surprise") == text.replace("\n", "↵\n")
    assert page.text_content("#score") == f"Mean surprise: {seen.losses.mean():.2f} nats"
    assert f"cost {seen.losses[-1]:.2f} nats" in tooltip(page, "surprise", len(text) - 1)
    best = np.argsort(-seen.probabilities[-1])[:5]
    expected = [model.vocabulary.chars[i].replace("\n", "↵") for i in best]
    assert page.locator("#guesses kbd").all_text_contents() == expected

    before = page.inner_html("#typed-activity")
    page.select_option("#row", "layer 1, forget")
    page.fill("#number", "99")  # the nearest unit is the last
    assert page.inner_html("#typed-activity") != before
    forget = seen.values[1]["forget"][-1, 6]
    assert tooltip(page, "activity", len(text) - 1) == f"layer 1, forget[6] is {forget:.3f}"
    page.locator("#map div").nth(1).locator("span").nth(3).click()
    assert tooltip(page, "activity", 0).startswith("layer 0, c[3] is")


def test_it_writes_as_python_does_at_temperature_0_and_at_a_small_top_p(live):
    model = model_of(TEXTS["latin"], m.gru)
    page = live(model)
    assert written(page, temperature=0, amount=30) == model.sample("", 30, temperature=0)
    expected = model.sample("café", 30, temperature=0)
    assert written(page, prime="cafe\u0301") == expected
    assert written(page, temperature=0.3, top_p=0.05) == expected
    assert written(page, temperature=2, top_p=1) != expected
    stop = expected[6:8]
    found = written(page, temperature=0, stop_text=stop.replace("\n", r"\n"))
    assert found == model.sample("café", 30, temperature=0, stop=stop)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("temperature", "top_p", "shares"), [(0.5, 1, [25, 9, 4]), (1, 0.75, [5, 3, 0])]
)
def test_characters_are_drawn_as_often_as_they_should_be(live, temperature, top_p, shares):
    model = model_of("abc")
    model.network.output.W.w[:] = 0
    model.network.output.b.w[:] = m.Mat(np.log([0.5, 0.3, 0.2]), "float32").w
    text = written(live(model), temperature=temperature, top_p=top_p, amount=20000)
    found = np.array([text.count(char) for char in "abc"]) / 20000
    assert_close(found, np.array(shares) / sum(shares), 0.02)  # over 5 standard deviations


def test_a_model_of_lines_writes_lines(live):
    model = model_of("ab\n", lines=True)
    page = live(model)
    lines = written(page, prime="ba", amount=30).splitlines()
    assert len(lines) == 30
    assert len(set(lines)) > 1
    assert all(line.startswith("ba") for line in lines)
    assert written(page, amount=2, temperature=0) == 2 * (model.sample("ba", temperature=0) + "\n")


@pytest.mark.slow
def test_the_page_answers_while_it_writes_and_can_be_stopped(live):
    page = live(model_of(TEXTS["latin"], hidden=(200, 200)))
    page.fill("#amount", "20000")
    read(page, "the fox")
    page.click("#stop")  # it can be clicked only while the writing goes on
    assert 0 < len(text := written(page)) < 20000
    read(page, "a fox")
    assert written(page) == text


def test_a_clamped_state_is_pythons_and_freeing_it_brings_the_writing_back(live):
    model = model_of(text := TEXTS["latin"])
    page = live(model)
    free = written(page)
    page.select_option("#row", "layer 1, c")
    page.fill("#number", "2")
    page.fill("#level", "-3")
    page.check("#clamped")
    assert_close(probabilities(page, text), in_python(m.clamp(model, (1, "c", 2), -3), text), 1e-4)
    assert written(page) != free
    assert page.text_content("#echo") == written(page)[:300]
    page.uncheck("#clamped")
    assert written(page) == free


@pytest.mark.parametrize(
    ("cell", "name", "gate", "level"), [(m.lstm, "forget", 1, 0.5), (m.min_gru, "candidate", 1, 0)]
)
def test_a_clamped_gate_is_one_whose_weights_are_zero(live, cell, name, gate, level):
    model = model_of(text := TEXTS["latin"], cell)
    page = live(model)
    page.check("#clamped")
    page.fill("#level", str(level))
    page.select_option("#row", f"layer 1, {name}")
    page.fill("#number", "2")
    for weights in model.network.layers[1].params().values():
        weights.w[..., 7 * gate + 2] = 0
    assert_close(probabilities(page, text), in_python(model, text), 1e-4)


def test_only_values_that_change_and_have_units_can_be_chosen():
    layer = m.Recurrent(2, 7, mine)
    step = javascript_step(mine, layer.vectors(), np.dtype("float32"), 7)
    assert step.names == ["h", "recurrent", "gate"]


def test_an_overflow_and_a_bad_amount_get_a_message(live):
    page = live(model_of(TEXTS["latin"], m.relu_rnn))
    page.fill("#level", "1e39")
    page.check("#clamped")
    assert "overflowed" in page.text_content("#progress")
    assert "overflowed" in page.text_content("#score")
    page.uncheck("#clamped")
    before = written(page, amount=9)
    assert len(before) == 9
    assert written(page, amount=-5) == before
    assert "greater than or equal to 1" in page.text_content("#progress")


def test_an_unknown_character_is_pointed_out_and_skipped(live):
    model = model_of(TEXTS["latin"])
    page = live(model)
    read(page, "😀the Q fox")
    assert "'😀' (U+1F600), 'Q' (U+0051)" in page.text_content("#typed-notice")
    assert page.locator("#typed-surprise .unknown").all_text_contents() == ["😀", "Q"]
    assert f"{model.score('the  fox').loss:.2f}" in page.text_content("#score")
    assert "never seen 'Q'" in tooltip(page, "surprise", 5)
    found = written(page, prime="tQhe", stop_text="!", temperature=0, amount=9)
    assert found == model.sample("the", 9, temperature=0)
    assert re.search("'Q'.*'!'", page.text_content("#prime-notice"))


@pytest.mark.slow
def test_a_long_text_is_read_in_part_and_the_page_says_so(live):
    page = live(model_of("ab"))
    read(page, "ab" * 2600)
    assert page.locator("#typed-surprise span").count() == 5000
    assert "first 5,000 characters" in page.text_content("#typed-notice")


def test_markup_stays_text(live):
    def equations(x, r, state):
        return m.watch(NASTY, m.tanh(x[0] + r[0]))

    equations.__name__ = "<b>cell</b>"
    page = live(model_of(dict.fromkeys(NASTY), m.cell(gates=1)(equations)))
    read(page, NASTY)
    shown = NASTY.replace("\x1b", "␛")
    assert written(page, prime=NASTY).startswith(shown)
    assert page.text_content("#typed-activity") == shown.replace("\n", "↵\n")
    assert "(<b>cell</b>, 7 + 7 units" in page.text_content("main")
    assert f"layer 0, {NASTY}" in page.text_content("#map")
    assert (page.locator("script").count(), page.locator("b").count()) == (1, 0)
    assert page.title() == "A character model"


def test_the_default_models_page_is_small(tmp_path):
    model = m.TextModel(m.CharRNN(65), m.Vocabulary(map(chr, range(32, 97))))
    assert m.export(model, tmp_path / "a.html").stat().st_size <= 1_600_000


def test_an_export_holds_no_path_and_no_text(tmp_path):
    (diary := tmp_path / "secret-diary.txt").write_text(sentences(60), "utf-8")
    sizes = {"hidden": 8, "batch": 4, "steps": 20, "lines": True, "quiet": True}
    run = m.train(diary, tmp_path / "private-run", **sizes)
    for name in "a.html", "a.safetensors", "a.json":
        content = m.export(run, tmp_path / name).read_bytes()
        for private in "secret", "private", tmp_path.name, "the cat", "the river", "one bird":
            assert private.encode() not in content
    stored = safetensors.numpy.load_file(tmp_path / "a.safetensors")
    assert stored.keys() == {f"model/{name}" for name in run.model.network.params()}
    for name in "a.safetensors", "a.json":
        loss = m.load(tmp_path / name).score("the cat").loss
        assert loss == pytest.approx(run.model.score("the cat").loss, abs=1e-5)


class Doubled(m.CharRNN):
    def __call__(self, inputs, state=None):
        logits, state = super().__call__(inputs, state)
        return 2 * logits, state


@m.cell(gates=1, params={"U": lambda rng, H: np.eye(H)})
def deep(x, r, state, U):
    return m.tanh(x[0] + r[0] @ U)


def diverged():
    network = m.CharRNN(2, 3)
    network.output.b.w[0] = np.nan
    return network


@pytest.mark.parametrize(
    ("network", "name", "format", "message"),
    [
        (lambda: m.CharRNN(2, 700), "a.html", None, "too large.* 6,066,330 parameters.* 32 MB"),
        (lambda: Doubled(2, 3), "a.html", None, "only a plain CharRNN"),
        (lambda: m.CharRNN(2, 3, cell=deep), "a.html", None, "deep cannot be compiled"),
        (diverged, "a.html", None, "output.b is not all finite"),
        (lambda: m.CharRNN(2, 3), "a.txt", "html", "must end in .html"),
        (lambda: m.CharRNN(2, 3), "a.txt", None, "give a `format`"),
        (lambda: m.CharRNN(2, 3), "a.html", "onnx", "one of html, safetensors, recurrentjs"),
        (lambda: m.CharRNN(2, 3), "kept", "safetensors", "already exists"),
    ],
)
def test_what_cannot_be_exported_is_refused(tmp_path, network, name, format, message):
    (tmp_path / "kept").write_text("mine")
    with pytest.raises(m.InputError, match=message):
        m.export(m.TextModel(network(), m.Vocabulary("ab")), tmp_path / name, format)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"kept": "mine"}
