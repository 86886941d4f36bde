"""The report: its answers, and the page in a browser."""

import itertools
import json
import os
import re
import shutil

import numpy as np
import pytest
from support import NASTY, sentences

import minirnn as m
from minirnn import cli
from minirnn.formats.folder import Best, RunFolder
from minirnn.formats.records import CopyingNote, NgramNote, Notes
from minirnn.text.copying import copying
from minirnn.viz import live
from minirnn.viz.answers import answers

SMALL = {"hidden": 16, "batch": 8, "seq": 20, "quiet": True}
WORDS = ["".join(letters) for letters in itertools.product("abcdef", repeat=4)]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs") / "_$x^$ &amp; {{ Zoë }}"
    return m.train((NASTY + sentences(3)) * 50, folder, steps=150, **SMALL)


@pytest.fixture(scope="module")
def report(run, tmp_path_factory):
    path = tmp_path_factory.mktemp("page") / "page.html"
    cli.main(["report", str(run.path), "--out", str(path)])
    return path


@pytest.fixture(scope="module")
def names(tmp_path_factory):
    """Half of all the words of four letters, chosen at random: there is nothing else to learn."""
    text = "\n".join(np.random.default_rng(0).permutation(WORDS)[:648])
    sizes = SMALL | {"hidden": 8, "batch": 64}
    return m.train(text, tmp_path_factory.mktemp("names"), lines=True, steps=100, **sizes)


@pytest.mark.parametrize(
    ("losses", "good", "overfitting"),
    [
        ([(1.6, 1.7), (1.3, 1.4)], "Yes", "No."),
        ([(2.2, 2.3), (1.9, 2.0)], "Not yet", "No."),
        ([(1.2, 1.4), (0.5, 1.9)], "Yes", "Yes"),
        ([(1.2, 1.5), (0.9, 1.4)], "Yes", "It is beginning to"),
        ([(1.6, 1.7), (2.9, 3.0)], "Not yet", "No, but it got worse"),
        ([], "No:", "It is too early"),
    ],
)
def test_the_answers_about_the_loss(losses, good, overfitting):
    records = [{"step": 0, "val_loss": 4.2}]
    records += [{"step": i, "train_loss": a, "val_loss": b} for i, (a, b) in enumerate(losses, 1)]
    best = min(Best(record["val_loss"], record["step"]) for record in records)
    found = answers(best, records, Notes("ab", NgramNote(5, 1.6, False)), 65, lines=False)
    assert found["Is the loss good?"].startswith(good)
    assert found["Is it overfitting?"].startswith(overfitting)
    assert "when the run ends" in found["Is it copying?"]


@pytest.mark.parametrize(
    ("share", "chance", "verdict"),
    [(0.9, 0.88, "No"), (0.3, 0.17, "A little"), (0.9, 0.1, "Yes"), (0.9, None, "Perhaps")],
)
def test_only_more_than_chance_is_copying(share, chance, verdict):
    notes = Notes("ab", None, CopyingNote(share, "", "whole lines", [], chance))
    good, _, copied = answers(None, [], notes, 65, lines=True).values()
    assert "no text was held out" in good
    assert copied.startswith(verdict)


def test_chance_explains_the_matches_of_a_model_that_knows_only_the_pattern(names):
    assert names.copying.share == pytest.approx(0.45, abs=0.07)  # 0.9 of a half of all words
    assert names.copying.held_out_share == pytest.approx(0.45, abs=0.07)


@pytest.mark.slow
def test_chance_does_not_explain_lines_that_are_learnt_by_heart(tmp_path):
    text = "\n".join(list(np.random.default_rng(0).permutation(WORDS)[:20]) * 5)
    sizes = SMALL | {"hidden": 32, "batch": 32, "dropout": 0, "val": 0.2}
    m.train(text, tmp_path, lines=True, steps=300, **sizes)
    found = copying(m.load(tmp_path / "last.safetensors"), m.Corpus(text, lines=True, val=0.2))
    assert found.share > 0.9
    assert found.held_out_share < 0.1


def test_it_opens_with_answers_and_ends_with_shapes(visit, report, run):
    text = visit(report).inner_text("main")
    opening = text.partition("How it learnt")[0]
    for words in "loss good?", "overfitting?", "copying?", "is the nat", "An n-gram model":
        assert words in opening
    assert f"{run.val_loss:.3f} nats" in opening
    assert text.strip().endswith(repr(run.model.network))
    assert "h is its output" in text
    assert "c, in an LSTM, is its memory" in text


def test_the_text_stays_text_and_the_model_is_live(visit, report, run):
    excerpt = json.loads((run.path / "notes.json").read_text())["excerpt"]
    assert NASTY in excerpt
    page = visit(report)
    assert page.title() == f"{run.path.name}: a minirnn run"
    assert (page.locator("script").count(), page.locator("b").count()) == (1, 0)
    assert page.text_content("#surprise") == excerpt.replace("\n", "↵\n").replace("\x1b", "␛")
    assert page.locator("#copying mark").count() > 0

    page.locator("#surprise span").nth(9).hover()
    assert f"cost {run.model.score(excerpt).losses[8]:.2f} nats" in page.inner_text("#tip")
    assert page.inner_text("#tip").count("%") == 5
    page.fill("#typed", excerpt)
    page.get_by_text(f"Mean surprise: {run.model.score(excerpt).loss:.2f} nats").wait_for()


def test_a_model_too_large_for_a_page_still_gets_the_rest(visit, run, tmp_path, monkeypatch):
    monkeypatch.setattr(live, "MOST_PARAMETERS", 1000)
    name = "run" if os.name == "nt" else "<b>run"  # Windows allows no such name
    folder = RunFolder(shutil.copytree(run.path, tmp_path / name))
    folder.metrics.write_text('{"step": 0, "seconds": 0, "val_loss": 3.9}\n')  # it has just begun
    folder.samples.write_text('{"step": 0, "text": "xq"}\n')
    page = visit(m.report(folder.path))
    assert page.text_content("h1") == folder.path.name
    assert page.text_content("#progress-samples h3") == "Step 0 validation loss 3.90"
    assert re.search(r"too large.* parameters", page.text_content("#not-live"))
    assert (page.locator("#live").count(), page.locator("b").count()) == (0, 0)
    assert page.locator("#activity span").count() > 100


@pytest.mark.parametrize("width", [320, 390])
def test_nothing_runs_off_a_phones_screen(visit, report, width):
    page = visit(report, width, has_touch=True)
    page.locator("#score:has-text('Mean')").wait_for()
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    widest = "boxes => Math.max(...boxes.map((box) => box.scrollWidth - box.clientWidth))"
    assert page.locator(".text").evaluate_all(widest) == 0
    spans = page.locator("#surprise span")
    lefts = spans.evaluate_all("all => all.slice(0, 200).map((x) => x.getBoundingClientRect().x)")
    for t in np.argmin(lefts[1:]) + 1, np.argmax(lefts):
        spans.nth(int(t)).tap()
        tip = page.locator("#tip").bounding_box()
        assert 0 <= tip["x"] <= width - tip["width"]
        assert 0 <= tip["y"] <= 700 - tip["height"]


@pytest.mark.parametrize("scrolled", ["window", "byId('surprise').parentElement"])
def test_a_tapped_tooltip_goes_when_its_text_scrolls(visit, report, scrolled):
    page = visit(report, 360, has_touch=True)
    page.locator("#surprise span").nth(9).tap()
    assert page.is_visible("#tip")
    page.evaluate(f"{scrolled}.scrollBy(0, 40)")
    page.locator("#tip").wait_for(state="hidden")


def test_after_back_the_list_names_the_unit_that_colours_the_text(visit, report, tmp_path):
    page = visit(report)
    first = page.inner_html("#activity")
    page.select_option("#unit", index=7)
    colours = {"0": first, "7": page.inner_html("#activity")}
    assert colours["7"] != first
    page.select_option("#row", index=3)
    page.check("#clamped")
    (elsewhere := tmp_path / "elsewhere.html").write_text("Elsewhere")
    page.goto(elsewhere.as_uri())
    page.go_back()
    page.locator("#score:has-text('Mean')").wait_for()
    assert page.inner_html("#activity") == colours[page.input_value("#unit")]
    assert page.locator("#map div").nth(3).locator(".current").count() == (
        page.input_value("#row") != "layer 0, h"
    )
    assert page.is_checked("#clamped") == page.is_visible("#echo")


def test_guesses_can_be_reached_by_keyboard(visit, report):
    page = visit(report)
    page.focus("#search")
    for key in "Shift+Tab", "ArrowRight", "ArrowRight", "ArrowRight", "ArrowLeft":
        page.keyboard.press(key)
    second = page.locator("#surprise span").nth(1).text_content()
    assert page.inner_text("#tip").startswith(f"'{second}' cost")
    page.keyboard.press("End")  # this scrolls, which must not hide the tooltip
    page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
    assert page.is_visible("#tip")
    assert page.locator("#surprise span").last.get_attribute("class").endswith("current")
    page.keyboard.press("Escape")
    assert page.is_hidden("#tip")


def test_the_theme_follows_the_system(visit, report):
    page = visit(report)
    for scheme in "light", "dark":
        page.emulate_media(color_scheme=scheme)
        style = "[getComputedStyle(document.body)].flatMap((x) => [x.backgroundColor, x.color])"
        paper, ink = (int(re.search(r"\d+", colour)[0]) for colour in page.evaluate(style))
        assert (paper - ink if scheme == "light" else ink - paper) > 200
        plot = page.locator("img").evaluate("(img) => getComputedStyle(img).filter")
        assert ("invert" in plot) == (scheme == "dark")


def test_units_can_be_searched(visit, report):
    page = visit(report)
    labels = page.locator("#unit option").all_text_contents()
    (wanted,) = [label for label in labels if label.startswith("layer 1, c[1]")]
    page.select_option("#unit", label=wanted)
    colours = page.inner_html("#activity")
    page.fill("#search", "no such thing")
    assert page.text_content("#found") == "0 of 64 units"
    page.fill("#search", "C[1] layer 1")
    assert page.locator("#unit option").all_text_contents() == [wanted]
    assert page.inner_html("#activity") == colours


def test_short_lines_fill_several_columns(visit, names):
    page = visit(m.report(names))
    page.locator("#score:has-text('Mean')").wait_for()
    assert "Chance explains" in page.inner_text("#answers")
    width_used = """(pre) => {
        const range = new Range();
        range.selectNodeContents(pre);
        return range.getBoundingClientRect().width / pre.clientWidth;
    }"""
    for name in "copying", "surprise", "activity", "written":
        assert page.locator(f"#{name}").evaluate(width_used) > 0.5
