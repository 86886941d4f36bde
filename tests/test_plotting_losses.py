"""Plotting the losses of a loop of your own."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from support import sentences

import minirnn as m

LOSSES = [3.0, 2.0, 1.5]


def labels(axes):
    return [text.get_text() for text in axes.get_legend().get_texts()]


@pytest.mark.parametrize(
    "kind", [list, np.array, iter, m.Mat, lambda losses: [m.Mat(x) for x in losses]]
)
@pytest.mark.parametrize("named", [True, False])
def test_a_list_has_one_loss_for_each_step(kind, named):
    axes = m.plot({"mine": kind(LOSSES)} if named else kind(LOSSES), smooth=0)
    assert axes.lines[0].get_xydata().tolist() == [[1, 3], [2, 2], [3, 1.5]]
    assert labels(axes) == ["mine" if named else "loss"]
    assert axes.get_ylabel() == "loss"


def test_a_dict_gives_the_steps_and_is_not_smoothed():
    by_step = {30: 1.0, 10: 4.0, 20: 9.0}
    for given in by_step, {"validation": by_step}:
        assert m.plot(given).lines[0].get_xydata().tolist() == [[10, 4], [20, 9], [30, 1]]


def test_losses_go_beside_runs_and_a_run_can_be_renamed(tmp_path):
    run = m.train(sentences(40), tmp_path / "a", steps=10, hidden=8, batch=4, quiet=True)
    found = labels(m.plot([run, {"mine": LOSSES}, LOSSES]))
    assert found[:4] == ["a, training", "a, validation", "mine", "loss 3"]
    assert labels(m.plot({"mine": LOSSES, "theirs": run}))[:2] == ["mine", "theirs, training"]


def test_names_stay_text(tmp_path):
    given = {"_hidden": LOSSES, r"$\nonsense^$": LOSSES, 0.01: [], "中文": LOSSES}
    assert labels(m.plot(given)) == ["_hidden", r"$\nonsense^$", "0.01", "run 4"]
    m.save_plot(given, tmp_path / "a.png")
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


def test_a_loss_that_is_not_finite_spoils_no_other():
    drawn = m.plot([1, np.nan, 5, np.inf, 3], smooth=0.5).lines[0].get_ydata()
    np.testing.assert_array_equal(drawn, [1, np.nan, 3, np.inf, 3])


@pytest.mark.parametrize(
    ("given", "options", "message"),
    [
        ([], {}, "nothing to plot"),
        ({}, {}, "nothing to plot"),
        (1.5, {}, "list of numbers"),
        ([1.0, None], {}, r"not \[1.0, None\]"),
        ({"mine": 1.5}, {}, "list of numbers"),
        ({"mine": [[1, 2], [3, 4]]}, {}, "list of numbers"),
        (LOSSES, {"x": "seconds"}, "only a run has loss against seconds"),
        (LOSSES, {"y": "lr"}, "only a run has lr"),
    ],
)
def test_what_cannot_be_plotted_is_refused(given, options, message):
    with pytest.raises(m.InputError, match=message):
        m.plot(given, **options)


def test_a_live_plot_replaces_its_last_picture(monkeypatch):
    display = pytest.importorskip("IPython.display")
    shown, axes = [], Figure().subplots()
    monkeypatch.setattr(display, "clear_output", lambda wait: shown.append(f"clear, wait={wait}"))
    monkeypatch.setattr(display, "display", lambda image: shown.append(image.data))
    for count in 2, 3:
        m.plot(LOSSES[:count], axes, live=True)
    assert shown[::2] == ["clear, wait=True"] * 2
    assert [picture[:4] for picture in shown[1::2]] == [b"\x89PNG"] * 2
    assert shown[1] != shown[3]
    assert [len(line.get_xdata()) for line in axes.lines] == [3]


FALLING = 1.2 + 0.5 * np.linspace(1, 0, 1000) + 2.5 * np.exp(-np.arange(1000) / 10)


def test_the_first_fall_runs_off_the_top_and_the_plot_says_from_where():
    validation = {step: FALLING[step] + 0.2 for step in (0, 5, 10, 20, 40, 80, 400, 999)}
    axes = m.plot({"training": FALLING, "validation": validation})
    low, high = axes.get_ylim()
    assert low < FALLING.min() < validation[80] < high
    assert (validation[80] - FALLING.min()) / (high - low) > 0.7
    assert [text.get_text() for text in axes.texts] == ["↑ falls from 4.4"]


@pytest.mark.parametrize("losses", [np.linspace(4, 1, 100), [*FALLING, 9.0], [4.0, 1.0, 1.0]])
def test_a_steady_fall_or_a_late_rise_is_shown_whole(losses):
    axes = m.plot(losses, smooth=0)
    assert axes.get_ylim()[1] > max(losses)
    assert not axes.texts


def test_the_limits_follow_later_curves_unless_the_caller_has_set_them():
    axes = m.plot([7.0, 8.0], m.plot(FALLING))
    assert axes.get_ylim()[1] > 8
    assert not axes.texts
    axes.set_ylim(0, 20)
    assert m.plot(FALLING, axes).get_ylim() == (0, 20)
