"""Against a recording of the recurrentjs demo."""

import json

import numpy as np
import pytest
from support import assert_close, backprop, reference, sentences, values

import minirnn as m
from minirnn.formats.recurrentjs import our_weights


@pytest.fixture(params=["lstm", "rnn"])
def recorded(request):
    return reference(f"recurrentjs_{request.param}")


def imported(checkpoint, folder):
    (path := folder / "model.json").write_text(json.dumps(checkpoint))
    return m.load(path)


def cost(model, sentence):
    ids = model.vocabulary.encode(f"\n{sentence}\n")[:, None]
    return backprop(lambda: model.network.loss(ids[:-1], ids[1:])[0] * (len(ids) - 1))


@pytest.mark.parametrize("fused", [True, False])
def test_logits_state_cost_and_gradients(recorded, fused, tmp_path):
    saved = recorded["checkpoint"]
    model = imported(saved, tmp_path)
    for layer in *model.network.layers, model.network.output:
        layer.fused = fused
    logits, state = model.network(np.array(recorded["inputs"])[:, None])
    assert_close(logits[:, 0], recorded["logits"], 1e-10)
    for i, layer in enumerate(state):
        for mat, name in zip(layer, ["final_h", "final_c"], strict=False):
            assert_close(mat[0], recorded[name][i], 1e-10)

    assert_close(cost(model, recorded["sentence"]), recorded["cost"], 1e-10)
    grads = {k: np.reshape(g, (saved["model"][k]["n"], -1)) for k, g in recorded["grads"].items()}
    for name, gradient in our_weights(grads, saved["generator"], 2).items():
        assert_close(model.network.params()[name].dw, gradient, 1e-10)


def test_twelve_training_steps(recorded, tmp_path):
    model, run = imported(recorded["checkpoint"], tmp_path), recorded["training"]
    solver = m.RMSprop(model.network.params(), run["lr"], regc=run["regc"], clip=run["clipval"])
    for sentence, expected, ratio in zip(
        run["sentences"], run["costs"], run["ratio_clipped"], strict=True
    ):
        assert_close(cost(model, sentence), expected, 1e-10)
        assert solver.step().ratio_clipped == ratio
    for name, p in imported(run["checkpoint_after"], tmp_path).network.params().items():
        assert_close(solver.params[name], p, 1e-10)


def test_score_and_greedy_sentence_survive_export_and_import(recorded, tmp_path):
    saved = {key: x for key, x in recorded["checkpoint"].items() if key != "solver"}
    m.export_recurrentjs(first := imported(saved, tmp_path), tmp_path / "again.json")
    for model in first, m.load(tmp_path / "again.json"):
        score = model.score(recorded["sentence"])
        assert score.loss * score.predictions == pytest.approx(recorded["cost"], abs=1e-10)
        assert model.sample(length=101, temperature=0) == recorded["argmax_sentence"]
    exported = json.loads((tmp_path / "again.json").read_text())
    assert {key: exported[key] for key in saved} == saved


def test_a_run_is_exported_and_an_import_is_fine_tuned(tmp_path):
    text, options = "\tx\n" + sentences(30), {"lines": True, "steps": 5, "quiet": True}
    model = m.train(text, tmp_path / "a", hidden=8, **options).model  # "\t" sorts before "\n"
    m.export_recurrentjs(model, path := tmp_path / "a.json")
    assert_close(m.load(path).score(text).losses, model.score(text).losses, 1e-5)
    tuned = m.train(text, tmp_path / "b", init_from=path, lr=1e-9, **options).model
    assert_close(tuned.score(text).losses, model.score(text).losses, 1e-5)
    with pytest.raises(m.InputError, match="already exists"):
        m.export_recurrentjs(model, path)


@pytest.mark.parametrize(
    ("cell", "lines", "message"),
    [(m.gru, True, "not gru"), (m.rnn, True, "not rnn"), (m.lstm, False, "`lines`")],
)
def test_export_refuses_what_recurrentjs_lacks(cell, lines, message, tmp_path):
    model = m.TextModel(m.CharRNN(2, 3, cell=cell), m.Vocabulary("\na"), lines)
    with pytest.raises(m.InputError, match=message):
        m.export_recurrentjs(model, tmp_path / "out.json")
    assert not list(tmp_path.iterdir())


def test_a_cell_that_the_file_does_not_use_is_refused(recorded, tmp_path):
    imported(recorded["checkpoint"], tmp_path)
    with pytest.raises(m.InputError, match=r"uses the cell .* not .*gru"):
        m.load(tmp_path / "model.json", m.gru)


def test_an_emoji_is_two_letters_as_in_javascript(recorded, tmp_path):
    saved = recorded["checkpoint"]
    plain = imported(saved, tmp_path)
    pair = saved["indexToLetter"]["1"] + saved["indexToLetter"]["2"]
    saved["indexToLetter"] |= {"1": "\ud83d", "2": "\ude00"}
    model = imported(saved, tmp_path)
    assert_close(model.score("😀").losses, values(plain.score(pair).losses), 0)
    assert model.vocabulary.decode([1, 2]) == "😀"


@pytest.mark.parametrize(
    "damage",
    [{"hidden_sizes": [10**9, 4]}, {"generator": "gru"}, {"model": {}}, {"indexToLetter": None}],
    ids=str,
)
def test_a_damaged_file_is_named(recorded, damage, tmp_path):
    with pytest.raises(m.InputError, match=r"model\.json is damaged"):
        imported(recorded["checkpoint"] | damage, tmp_path)
