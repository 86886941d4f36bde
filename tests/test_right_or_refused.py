"""Small programs on which an engine could give a wrong number with no error."""

import copy
import pickle
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from support import TESTS, assert_close, backprop, python, sentences, values

import minirnn as m
from minirnn import Graph, Mat
from minirnn.layers import protocol

SOLVERS = pytest.mark.parametrize("kind", [m.RMSprop, m.NAG, m.Adam, m.Shampoo])
FUSED = pytest.mark.parametrize("fused", [True, False])


# Inputs and constants


def test_integer_input_whatever_the_hash_seed():
    code = "import minirnn as m, numpy as np; y = m.Linear(3, 2, seed=0)(np.array([[1, 2, 3]]))"
    for seed in 0, 1:
        printed = python("-c", code + "; print(*m.to_numpy(y.w)[0])", PYTHONHASHSEED=seed).stdout
        assert_close(np.array(printed.split(), float), [0.183, 0.047], 1e-3)


@FUSED
@pytest.mark.parametrize("given", [np.asarray, np.ndarray.tolist, Mat, lambda x: x > 0])
def test_a_layer_computes_in_its_own_precision_whatever_it_is_given(given, fused):
    xs, h = np.eye(3, dtype=int)[:, None], np.ones((1, 4), int)
    linear, gru = m.Linear(3, 2, seed=0, fused=fused), m.Recurrent(3, 4, m.gru, seed=0, fused=fused)
    for actual, expected in [
        (linear(given(xs)), linear(Mat(xs, "float32"))),
        (gru(given(xs), (given(h),))[0], gru(Mat(xs, "float32"), (Mat(h, "float32"),))[0]),
    ]:
        assert actual.w.dtype == "float32"
        assert_close(actual, expected, 0)


def test_no_op_makes_a_mat_of_integers_or_widens_float32():
    x = Mat([0.5, -1.5], "float32")
    step = m.op(lambda a: (a > 0, lambda dy: dy))
    ints, doubles = np.array([1, 2]), np.ones(2)
    for f in step, lambda x: m.where(ints > 1, x, ints), lambda x: m.stack([x, doubles]):
        assert f(x).w.dtype == "float32"
    backprop(lambda: (0.25 * step(x)).sum())
    assert_close(x.dw, [0.25, 0.25], 0)
    x.w = ints
    assert x.w.dtype == "float32"


def test_raw_integers_and_compared_constants_take_a_float_precision():
    assert_close(m.sigmoid(np.array([1, 200], "uint8")), [1 / (1 + np.exp(-1)), 1], 1e-15)
    x = Mat([0.1], "float32")
    assert all(values(x == tenth).all() for tenth in (0.1, [0.1], np.float64(0.1)))


def test_complex_numbers_are_refused():
    for call in lambda: Mat(np.array([1j])), lambda: Mat([1.0]) * np.array([1j]):
        with pytest.raises(TypeError, match="complex128"):
            call()


def test_a_mask_edited_after_it_was_used():
    w, done = Mat([2.0, 2.0]), np.array([False, False])
    with Graph() as graph:
        h = Mat([1.0, 1.0])
        for ended in [True, False], [False, False], [False, True]:
            h = m.where(done, h, h * w)
            done |= ended
        loss = h.sum()
    graph.backward(loss)
    assert_close(w.dw, [1, 12], 0)


@pytest.mark.parametrize(
    "key", [lambda i: i, lambda i: (..., i), lambda i: slice(i[0, ...], None, 3)]
)
def test_an_index_edited_after_it_was_used(key):
    x, i, total = Mat(np.zeros(3)), np.array([0]), 0
    with Graph() as graph:
        for _ in range(2):
            total = total + x[key(i)].sum()
            i += 1
    graph.backward(total)
    assert_close(x.dw, [1, 1, 0], 0)


def test_the_constants_of_a_users_op_edited_after_they_were_used():
    times = m.op(
        lambda a, first, second: (a * first[0] * second[0], lambda dy: dy * first[0] * second[0])
    )
    x, array, numbers = Mat(1.0), np.array([2.0]), [3.0]
    with Graph() as graph:
        loss = times(x, array, second=numbers)
    array[0] = numbers[0] = 0
    graph.backward(loss)
    assert float(x.dw) == 6


def test_a_mat_hidden_in_a_list_is_refused():
    first = m.op(lambda mats: (mats[0].w, lambda dy: None))
    with pytest.raises(TypeError, match="inside a list"), Graph():
        first([Mat(1.0)])


# Graphs


@pytest.mark.parametrize("read", [lambda b: b, lambda b: b.detach(), lambda b: b.reshape(1)[0]])
def test_a_weight_that_moved_between_forward_and_backward(read):
    a, b = Mat(1.0), Mat(3.0)
    with Graph() as first:
        square = b * b
    with Graph() as second:
        product = a * read(b)
    with Graph() as third:
        unrelated = a * 2
        b * a  # the loss does not depend on it
    first.backward(square)
    m.NAG({"b": b}, lr=1, momentum=0).step()
    with pytest.raises(RuntimeError, match=r"moved 'b' since .* call backward before step"):
        second.backward(product)
    third.backward(unrelated)
    assert float(a.dw) == 2


def in_a_nested_graph(f):
    with Graph():
        return f()


def in_a_thread(f):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(f).result()


@pytest.mark.parametrize("elsewhere", [in_a_nested_graph, in_a_thread])
def test_ops_that_the_tape_never_saw(elsewhere):
    w = Mat(3.0)
    with pytest.raises(RuntimeError, match=r"part of the gradient would be lost.*detach"):
        backprop(lambda: elsewhere(lambda: w * w) + w)
    backprop(lambda: elsewhere(lambda: w * w).detach() + w)
    assert float(w.dw) == 1


def test_a_result_of_an_earlier_graph_is_a_constant_once_that_has_run_backward():
    w = Mat(3.0)
    with Graph() as first:
        y = w * w
    with pytest.raises(RuntimeError, match="has not run backward"):
        backprop(lambda: y + w)
    first.backward(y)
    backprop(lambda: y + w)
    assert float(w.dw) == 6 + 1


def test_a_copy_that_would_leave_the_tape_is_refused():
    with pytest.raises(RuntimeError, match="detach"), Graph():
        copy.deepcopy(Mat(3.0) * 2)


def test_gradcheck_leaves_a_layer_as_it_was():
    layer = m.Recurrent(2, 3, seed=0)
    assert m.gradcheck(lambda xs: layer(xs)[0], np.ones((2, 1, 2))) < 1e-8
    assert all(p.w.dtype == "float32" and not values(p.dw).any() for p in layer.params().values())


# Evaluation


def test_dropout_does_nothing_outside_a_graph():
    assert_close(m.dropout(Mat(np.ones(8)), 0.5), np.ones(8), 0)


@FUSED
def test_evaluation_inside_a_graph_has_no_dropout_and_records_nothing(fused):
    corpus = m.Corpus(sentences(30))
    network = m.CharRNN(len(corpus.vocabulary), 8, dropout=0.5, seed=0, fused=fused)
    model = m.TextModel(network, corpus.vocabulary)

    def evaluate():
        losses = m.validation_loss(network, corpus.val), model.score("the cat").loss
        return *losses, model.sample("the cat", 30, temperature=0), m.probe(model, "the").losses[0]

    outside = evaluate()
    with Graph() as graph:
        assert evaluate() == outside
    assert not graph.tape


def test_a_saturated_sigmoid_keeps_its_slope():
    x = Mat(-20.0, "float32")
    assert_close(backprop(lambda: -m.log(m.sigmoid(x) + 1e-12)), 20, 1e-3)
    assert_close(x.dw, -1, 1e-3)
    layer = m.Recurrent(1, 1, m.cell(gates=1)(lambda x, r, state: m.log(m.sigmoid(x[0] - 20))))
    assert_close(layer(np.zeros((1, 1, 1)))[0], [[[-20]]], 1e-5)


def test_padding_that_holds_nan_spoils_no_gradient():
    logits = Mat([[0.0, 0.0], [np.nan, np.inf]])
    assert_close(backprop(lambda: m.cross_entropy(logits, [0, 0], [True, False])), np.log(2), 1e-15)
    assert_close(logits.dw, [[-0.5, 0.5], [0, 0]], 1e-15)


# Solvers


@SOLVERS
def test_a_parameter_of_rank_0_moves_as_one_of_rank_1(kind):
    def final(s):
        solver = kind({"s": s}, lr=0.1, clip_norm=1)
        for scale in 1000, 1, 0.01:
            backprop(lambda scale=scale: (scale * s).sum())
            solver.step()
            s.w = np.clip(values(s), -5, 5)
        return float(s)

    assert final(Mat(1.0)) == pytest.approx(final(Mat([1.0])), abs=1e-12)


def test_clipping_a_parameter_of_rank_0():
    s = Mat(1.0)
    backprop(lambda: 1000 * s)
    m.NAG({"s": s}, lr=0.1, momentum=0, clip_norm=1).step()
    assert float(s) == pytest.approx(0.9)


@SOLVERS
def test_a_parameter_with_no_gradient_stays_as_it_is(kind):
    a, b = Mat([1.0]), Mat([1.0])
    solver = kind({"a": a, "b": b}, lr=0.1, weight_decay=0.1)
    backprop(lambda: (a * b).sum())
    solver.step()
    before = float(b)
    for _ in range(10):
        backprop(lambda: (a * b.detach()).sum())
        b.dw = values(b.dw) / 2
        solver.step()
    assert float(b) == before
    b.dw[0] = 1  # but a gradient that is written in by hand counts
    solver.step()
    assert float(b) != before


def test_adam_counts_each_parameters_own_steps_and_saves_the_count():
    early, late = Mat([0.0]), Mat([0.0])
    solver = m.Adam({"early": early, "late": late}, lr=0.1)
    for _ in range(50):
        early.dw = [1.0]
        solver.step()
    again = m.Adam({"early": early, "late": late}, lr=0.1)
    again.load_state_dict(solver.state_dict())
    late.dw = [1.0]
    again.step()
    assert float(late) == pytest.approx(-0.1)


def test_two_mats_over_one_memory_are_refused():
    layer = m.Layer()
    layer.E = Mat(np.ones((2, 2)))
    layer.O = layer.E.T
    for use in (
        lambda: m.Adam(layer.params()),
        lambda: pickle.dumps(layer),
        lambda: copy.deepcopy(layer),
    ):
        with pytest.raises(ValueError, match=r"'E' and 'O' are two Mats over one memory. To tie"):
            use()
    layer.O = Mat(np.ones((2, 2)))
    solver = m.Adam(layer.params())
    layer.O.w = layer.E.w
    with pytest.raises(ValueError, match="one memory"):
        solver.step()
    assert len(m.Adam({"left": layer.E[:, 0], "right": layer.E[:, 1]}).params) == 2


def test_a_hand_written_update_of_the_mat_itself_is_refused():
    p, layer = Mat([1.0]), m.Linear(1, 1)
    backprop(p.sum)
    with pytest.raises(TypeError, match=r"write `p.w -= x`"):
        p -= 0.1 * p.dw
    with pytest.raises(TypeError, match=r"write `p.w \*= x`"):
        for weight in layer.params().values():
            weight *= 0.5
    total = start = Mat(0.0)
    total += p
    with Graph():
        h = p
        h += 1
    assert [float(x) for x in (start, total, p, h)] == [0, 1, 1, 2]


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        (lambda w, g: g * len(w.shape), "asks for a shape"),
        (lambda w, g: g * (w.shape == ()), "asks for a shape"),
        (lambda w, g: g * np.random.default_rng().random(), "random number"),
        (lambda w, g: (3 * g).astype(int), "converts"),
    ],
)
def test_a_rule_that_would_mean_something_else_when_compiled_is_refused(step, reason):
    class Mine(m.Solver):
        pointwise = True

        def update(self, w, g, state, lr):
            w -= step(w, g)

    p = Mat(np.zeros((2, 2)))
    p.dw = np.ones((2, 2))
    with pytest.raises(m.TraceError, match=f"{reason}.*Set `pointwise = False`"):
        Mine({"p": p}).step()
    Mine.pointwise = False
    p.w += 1
    Mine({"p": p}).step()
    assert (values(p) <= 1).all()


def own_rate(self, w, g, state, lr):
    w -= (10 if w is self.params["p"].w else 1) * g


def counts_calls(self, w, g, state, lr):
    self.calls = getattr(self, "calls", 0) + 1
    w -= g if self.calls < 1000 else 2 * g


def keeps_a_copy(self, w, g, state, lr):
    self.saved = w.copy()
    w -= g


def late_noise(self, w, g, state, lr):
    w -= g + (np.random.default_rng().random() if self.t > 1 else 0)


@pytest.mark.parametrize("update", [own_rate, counts_calls, keeps_a_copy, late_noise])
def test_a_compiled_rule_must_be_the_same_for_every_parameter(update):
    p = Mat([0.0])
    solver = type("Mine", (m.Solver,), {"pointwise": True, "update": update})({"p": p})
    with pytest.raises(m.TraceError, match="pointwise = False"):
        for _ in range(2):
            p.dw = [1.0]
            solver.step()


def test_a_rule_that_loses_its_last_change_is_refused():
    class Clipped(m.Solver):
        def update(self, w, g, state, lr):
            w -= lr * g
            w = w.clip(-1, 1)

    with pytest.raises(TypeError, match=r"`w\[...\] = new`"):
        Clipped({"p": Mat([1.0])}).step()


def test_a_rule_that_returns_its_weights_is_refused():
    class Pure(m.Solver):
        def update(self, w, g, state, lr):
            return w - lr * g

    with pytest.raises(TypeError, match="write `w -= step`"):
        Pure({"p": Mat([1.0])}).step()


@SOLVERS
def test_a_loss_that_is_not_finite_skips_the_step_though_its_gradient_is(kind):
    p = Mat([1.0])
    loss = backprop(lambda: p.sum() + np.inf)
    assert kind({"p": p}).step(loss).skipped
    assert float(p) == 1


def test_a_run_skips_such_steps_too(tmp_path, monkeypatch):
    plain_loss = m.CharRNN.loss

    def infinite(*arguments):
        loss, state = plain_loss(*arguments)
        return loss + np.inf, state

    monkeypatch.setattr(m.CharRNN, "loss", infinite)
    with pytest.raises(m.InputError, match="10 steps in a row were not finite"):
        m.train(sentences(30), tmp_path, hidden=4, batch=2, seq=4, steps=20, quiet=True)


# Layers


def test_a_shared_layer_is_counted_once_and_none_is_missed():
    layer = m.Layer()
    layer.a = layer.b = m.Linear(10, 10)
    assert repr(layer).startswith("Layer with 110 parameters")
    layer.c = SimpleNamespace(queue=deque([Mat(1.0)]))
    assert list(layer.params()) == ["a.W", "a.b", "c.queue.0"]


@pytest.mark.parametrize("run", [m.unroll, m.scan])
def test_a_state_may_be_a_bare_h_or_one_row_for_the_whole_batch(run):
    weights = m.Recurrent(2, 3, m.gru, seed=0, dtype="float64").params().values()
    xs, row, rows = np.ones((2, 4, 2)), Mat([[1.0, 2.0, 3.0]]), Mat([[1.0, 2.0, 3.0]] * 4)
    losses = [backprop(lambda h=h: run(m.gru, xs, h, *weights)[0].sum()) for h in (row, (rows,))]
    assert_close(*losses, 1e-14)
    assert_close(row.dw, rows.dw.sum(0, keepdims=True), 1e-14)


@pytest.mark.parametrize("run", [m.unroll, m.scan])
def test_a_wrong_weight_or_state_is_named(run):
    Wx, Wh, b = m.Recurrent(2, 3).params().values()
    with pytest.raises(ValueError, match=r"Wh must be \(3, 12\), not \(12, 3\): transpose it"):
        run(m.lstm, np.ones((2, 4, 2)), None, Wx, Wh.T, b)
    with pytest.raises(ValueError, match=r"the state of lstm is a tuple \('h', 'c'\)"):
        run(m.lstm, np.ones((2, 4, 2)), Mat(np.ones((4, 3))), Wx, Wh, b)


def test_impossible_axes_and_cuts_are_refused():
    x = Mat(np.ones((3, 3)))
    for call in lambda: x.transpose(1, 2), lambda: x.transpose(0, 0), lambda: m.split(x, [2, 1]):
        with pytest.raises(ValueError, match=r"transpose|rising order"):
            call()


class OwnFeatures(m.CharRNN):
    def features(self, inputs, state=None):
        hs, state = super().features(inputs, state)
        return -3 * hs, state


class OwnCall(m.CharRNN):
    def __call__(self, inputs, state=None):
        logits, state = super().__call__(inputs, state)
        return -3 * logits, state


class Doubled(m.Recurrent):
    def __call__(self, xs, state=None):
        return super().__call__(2 * xs, state)


def other_network(how):
    network = {"features": OwnFeatures, "call": OwnCall}.get(how, m.CharRNN)(3, 4, embed=4, seed=0)
    if how == "tied":
        network.layers[1] = network.layers[0]
    if how == "layer":
        network.layers[0] = Doubled(4, 4, seed=1)
    model = m.TextModel(network, m.Vocabulary("\nab"), lines=True)
    return m.clamp(model, (1, "h", 0), 5.0) if how == "clamped" else model


@pytest.mark.parametrize("how", ["features", "call", "tied", "layer", "clamped"])
def test_another_network_is_sampled_and_scored_as_it_is_and_never_saved_as_a_charrnn(how, tmp_path):
    model, ids = other_network(how), np.array([[0], [1], [2], [1]])
    network = model.network
    logits = network(ids)[0]
    if how in ("tied", "layer"):
        by_hand = network.layers[1](network.layers[0](network.embedding(ids))[0])[0]
        assert_close(logits, network.output(by_hand), 1e-6)
    reader = protocol.reader(network)
    assert_close(np.array([reader(token) for token in ids[:, 0]]), values(logits)[:, 0], 1e-6)
    expected = m.cross_entropy(logits, ids)
    assert_close(network.loss(ids, ids)[0], expected, 1e-6)
    assert_close(network.losses(ids, ids)[0].mean(), expected, 1e-6)
    with pytest.raises(m.InputError, match="cannot describe this network"):
        m.export_recurrentjs(model, tmp_path / "file")
    with pytest.raises(m.InputError, match=r"cannot describe this network|with model=\.\.\."):
        m.save(model, tmp_path / "file")
        m.load(tmp_path / "file")
    if how in ("features", "call"):
        again = m.load(tmp_path / "file", model=lambda V: type(network)(V, 4, embed=4))
        assert_close(again.network(ids)[0], logits, 0)


OPENS_AN_OLD_PICKLE = """
import pickle, sys
with open(sys.argv[1], "rb") as file:
    saved = pickle.load(file)
import minirnn as m
for model, solver, expected in saved:
    for _ in range(2):
        with m.Graph() as graph:
            loss, _ = model.network.loss([[0], [1]], [[1], [2]])
        graph.backward(loss)
        solver.step()
    assert abs(model.score("abcab").loss - expected) < 1e-5, solver
print(len(saved))
"""


def test_what_format_1_pickled_opens_and_trains_on():
    path = TESTS / "fixtures" / "version-1.pickle"
    assert python("-c", OPENS_AN_OLD_PICKLE, path, MINIRNN_BACKEND="numpy").stdout == "4\n"
