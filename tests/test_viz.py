import shutil

import numpy as np
import pytest
from matplotlib.figure import Figure
from support import NASTY, assert_close, leaky, sentences, values

import minirnn as m
from minirnn import cli, signals
from minirnn.formats.folder import RunFolder

SMALL = {"hidden": 16, "batch": 8, "seq": 20, "quiet": True}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs") / r"_$x^$ Zoë"
    return m.train((NASTY + sentences(3)) * 30, folder, steps=150, **SMALL)


def test_plot_draws_the_logged_losses_and_the_baseline(run):
    records = [record for record in RunFolder(run.path).read_metrics() if "train_loss" in record]
    axes = Figure().subplots()
    assert m.plot(run.path, axes, x="seconds", smooth=0) is axes
    training, validation, baseline = axes.lines
    assert_close(training.get_xydata(), [[r["seconds"], r["train_loss"]] for r in records], 1e-12)
    assert min(validation.get_ydata()) == run.val_loss
    assert baseline.get_ydata()[0] == run.ngram.loss
    assert axes.get_legend().get_texts()[0].get_text() == f"{run.path.name}, training"
    assert m.plot(run)._repr_png_().startswith(b"\x89PNG")  # what a notebook shows
    smoothed = m.plot(run.path, smooth=0.5).lines[0].get_ydata()
    assert smoothed[5] == pytest.approx(np.mean([r["train_loss"] for r in records[4:7]]))


def test_training_and_validation_never_share_a_colour(run):
    for runs in [run], [run, run], [run, [3.0, 2.0]]:
        colours = [line.get_color() for line in m.plot(runs).lines]
        assert len(set(colours)) == len(colours)


@pytest.mark.parametrize(("name", "start"), [("a.png", b"\x89PNG"), ("a.svg", b"<?xml")])
def test_the_plot_command_takes_several_runs_and_one_in_progress(run, name, start, tmp_path):
    going = RunFolder(shutil.copytree(run.path, tmp_path / "going"))
    going.metrics.write_bytes(going.metrics.read_bytes()[:400])
    panels = ["--also=lr", "--also=grad_norm", "--also=ratio_clipped"]
    cli.main(["plot", str(run.path), str(going.path), *panels, "--out", str(tmp_path / name)])
    assert (tmp_path / name).read_bytes().startswith(start)
    assert (run.path / "loss.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("name", ["a.png", "a.svg"])
def test_a_plot_that_cannot_be_written_leaves_the_old_one(run, name, tmp_path):
    resource = pytest.importorskip("resource")
    m.save_plot(run, path := tmp_path / name)
    before, limits = path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            m.save_plot(run, path, smooth=0)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert path.read_bytes() == before
    assert list(tmp_path.iterdir()) == [path]


def test_a_name_that_the_font_cannot_draw_is_replaced_by_a_number(run, tmp_path):
    legend = m.plot([run, shutil.copytree(run.path, tmp_path / "中文")]).get_legend()
    assert legend.get_texts()[2].get_text() == "run 2, training"


@pytest.mark.parametrize("line", ["[]", "nonsense", '{"step": 1}', '{"step": 1, "seconds": "x"}'])
def test_damaged_metrics_are_named(run, line, tmp_path):
    RunFolder(shutil.copytree(run.path, tmp_path / "copy")).metrics.write_text(line + "\n")
    with pytest.raises(m.InputError, match=r"metrics\.jsonl is damaged"):
        m.plot(tmp_path / "copy")


def untrained(cell=m.lstm, lines=False):
    network = m.CharRNN(4, [5, 6], cell=cell, dropout=0.5, seed=0, dtype="float64")
    return m.TextModel(network, m.Vocabulary('\n"ab'), lines)


@pytest.mark.parametrize("cell", [m.lstm, m.gru, m.rnn, leaky], ids=lambda cell: cell.name)
def test_the_probes_values_and_gradients_equal_those_of_the_fused_path(cell):
    model, text = untrained(cell), 'ab"ba"\nab'
    seen, ids = m.probe(model, text), model.vocabulary.encode(text)[:, None]
    assert all(p._dw is None for p in model.network.params().values())
    assert_close(seen.losses, model.score(text).losses, 1e-12)
    for t in range(len(text)):
        _, state = model.network(ids[: t + 1])
        for layer, mats in enumerate(state):
            for name, mat in zip(cell.states, mats, strict=True):
                assert_close(seen.values[layer][name][t], mat[0], 1e-12)

    model.network.dropout = 0
    with m.Graph() as graph:
        hs, _ = model.network.features(ids[:-1])
        loss = model.network.output.cross_entropy(hs, ids[1:]) * (len(ids) - 1)
    graph.backward(loss)
    assert_close(seen.gradients[1]["h"][-2], values(hs.dw)[-1, 0], 1e-12)


def test_the_probes_gates_obey_the_cell_and_its_gradient_can_be_of_one_step():
    seen = m.probe(untrained(), "abbaab", at=3)
    gate, gradient = seen.values[0], seen.gradients[0]
    c = gate["forget"][1:] * gate["c"][:-1] + (gate["input"] * gate["candidate"])[1:]
    assert_close(gate["c"][1:], c, 1e-15)
    assert_close(gradient["input"], gradient["c"] * gate["candidate"], 1e-15)
    assert abs(gradient["c"]).any(1).tolist() == [True] * 4 + [False] * 2


def test_a_line_model_is_probed_line_by_line():
    model = untrained(lines=True)
    assert_close(m.probe(model, "ab\nbba\n").losses, model.score("ab\nbba").losses, 1e-12)


def test_units_are_ranked_by_a_signal():
    seen = m.probe(untrained(), 'ab"ba"\nabab"b')
    assert seen.rank(-seen.values[1]["c"][:, 4])[0] == (1, "c", 4, pytest.approx(-1))
    assert {unit.name for unit in seen.rank(signals.column(seen.text), "h")} == {"h"}
    assert signals.inside_quotes('a"b"“c”').tolist() == [0, 1, 1, 0, 1, 1, 0]
    assert signals.column("ab\ncd").tolist() == [1, 2, 0, 1, 2]


@pytest.mark.parametrize(
    ("title", "text", "expected"),
    [
        ("punctuation", "किताब।", [0, 0, 0, 0, 0, 1]),
        ("punctuation", "a_+ می\u200cر", [0, 0, 1, 0, 0, 0, 0, 0]),
        ("place in the word", "किताब ที่", [1, 2, 3, 4, 5, 0, 1, 2, 3]),
        ("length of the sentence", "है। ب؟ a.", [1, 2, 0, 1, 2, 0, 1, 2, 0]),
        ("length of the clause", "ب، あ、a,", [1, 0, 1, 2, 0, 1, 0]),
        ("a run of capitals", "ДА ÉTÉ Да", [1, 1, 0, 1, 1, 1, 0, 0, 0]),
        ("a vowel", "été", [1, 0, 1]),
    ],
)
def test_signals_know_other_scripts(title, text, expected):
    assert signals.SIGNALS[title](text).tolist() == expected


def test_a_clamped_unit_stays_put_and_steers_sampling():
    model = untrained()
    model.network.output.W.w[2, 3] = 100  # unit 2 of the top layer now means "b"
    held = m.clamp(model, (1, "h", 2), 1)
    assert held.sample(length=20, seed=0) == "b" * 20
    assert "b" not in m.clamp(model, (1, "h", 2), -1).sample(length=20, seed=0)
    assert m.probe(held, "abab").values[1]["h"][:, 2].tolist() == [1] * 4


def test_a_tape_is_drawn_with_values_and_gradients():
    axes = m.draw_tape(lambda x, y: x * y + x, x=3.0, y=5.0)
    labels = {text.get_text() for text in axes.texts} - {""}
    assert labels == {"x\nw  3\ndw 6", "y\nw  5\ndw 3", "mul\nw  15\ndw 1", "add\nw  18\ndw 1"}


def test_reprs():
    x = m.Mat([1.0, 2.5])
    x.dw = [0, 1]
    assert repr(x) == "Mat (2,) float64\n  w=[1.  2.5]\n dw=[0. 1.]"
    assert len(repr(m.Mat(np.ones((999, 999))))) < 400
    assert "CharRNN (lstm) with 1,972 parameters\n  embedding.W  (4, 64)" in repr(untrained())
