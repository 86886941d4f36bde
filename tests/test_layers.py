"""The fused layers against the plain tape."""

import numpy as np
import pytest
from support import assert_all_close, assert_close, backprop, leaky, values

import minirnn as m
from minirnn import CharRNN, Graph, Mat
from minirnn.layers import protocol
from minirnn.layers.charrnn import Sizes

CELLS = pytest.mark.parametrize(
    "cell", [m.lstm, m.gru, m.rnn, m.relu_rnn, leaky], ids=lambda cell: cell.name
)
PRECISIONS = pytest.mark.parametrize(("dtype", "tol"), [("float64", 1e-12), ("float32", 2e-5)])


def run_layer(run, cell, dtype, T, B, H, D=5):
    """All outputs, and the gradients of all inputs, for a loss that uses every output."""
    rng, width = np.random.default_rng(0), cell.gates * H
    sizes = [(T, B, D), (D, width), (H, width), (width,)] + [(width,)] * cell.recurrent_bias
    xs, *weights = (Mat(rng.normal(size=size) / size[0] ** 0.5, dtype) for size in sizes)
    state = [Mat(rng.normal(size=(B, H)), dtype) for _ in cell.states]
    with Graph() as graph:
        hs, final = run(cell, xs, state, *weights)
        loss = sum((y * rng.normal(size=y.shape)).sum() for y in (hs, *final))
    graph.backward(loss)
    return [hs, *final, *(x.dw for x in (xs, *weights, *state))]


@CELLS
@PRECISIONS
@pytest.mark.parametrize(
    "size", [(1, 1, 1), (1, 13, 7), (4, 1, 100), (5, 13, 100), (3, 2, 33), (2, 9, 130)], ids=str
)
def test_scan_equals_unroll(cell, dtype, tol, size):
    assert_all_close(*(run_layer(run, cell, dtype, *size) for run in (m.scan, m.unroll)), tol)


@CELLS
def test_scan_passes_finite_differences(cell):
    rng, width = np.random.default_rng(0), cell.gates * 2
    sizes = [(3, 2, 2), (2, 2), (2, width), (2, width)] + [(width,)] * (1 + cell.recurrent_bias)

    def f(xs, h, *weights):
        return m.scan(cell, xs, [h] * len(cell.states), *weights)[0]

    assert m.gradcheck(f, *(rng.normal(size=size) for size in sizes)) < 1e-6


def two_batches(model, rng):
    results, state = [], None
    for _ in range(2):
        ids, mask = rng.integers(model.vocab_size, size=(8, 13)), rng.random((7, 13)) < 0.8
        with Graph() as graph:
            loss, after = model.loss(ids[:-1], ids[1:], state, mask)
            logits, _ = model(ids[:-1], state)
            total = 3 * loss + (logits * logits).mean()
        graph.backward(total)
        results += [loss, logits, model.losses(ids[:-1], ids[1:], state)[0].astype(loss.w.dtype)]
        state = after
    return results + [p.dw for p in model.params().values()]


@PRECISIONS
@pytest.mark.parametrize(("vocab_size", "cell"), [(1, m.lstm), (65, m.lstm), (700, m.gru)])
def test_a_fused_model_equals_a_plain_one(dtype, tol, vocab_size, cell):
    options = {"cell": cell, "dropout": 0.25, "seed": 0, "dtype": dtype}
    models = [CharRNN(vocab_size, [100, 37], fused=fused, **options) for fused in (True, False)]
    assert_all_close(*(two_batches(model, np.random.default_rng(0)) for model in models), tol)


@pytest.mark.parametrize("fused", [True, False])
def test_carried_state_and_the_reader_continue_a_sequence(fused):
    model = CharRNN(9, [7, 20], cell=m.lstm, seed=0, dtype="float64", fused=fused)
    ids = np.random.default_rng(0).integers(9, size=(8, 1))
    whole, (_, state) = values(model(ids)[0]), model(ids[:3])
    assert_close(model(ids[3:], state)[0], whole[3:], 1e-14)
    reader = protocol.reader(model)
    for start, given in (3, state), (0, None):
        reader.restart(given)
        assert_close(np.array([reader(token) for token in ids[start:, 0]]), whole[start:, 0], 1e-14)


def test_two_live_graphs_and_held_results_are_not_overwritten():
    rng = np.random.default_rng(0)
    batches = rng.integers(20, size=(2, 2, 30, 16))
    together, apart = CharRNN(20, 64, seed=0), CharRNN(20, 64, seed=0)
    held, state = together.features(batches[0, 0])
    before = [values(x).copy() for x in (held, *state[0])]

    live = []
    for inputs, targets in batches:
        with Graph() as graph:
            live.append((graph, together.loss(inputs, targets)[0]))
    for (graph, loss), batch in zip(live, batches, strict=True):
        graph.backward(loss)
        backprop(lambda batch=batch: apart.loss(*batch)[0])
    assert_all_close(*([p.dw for p in x.params().values()] for x in (together, apart)), 0)
    assert_all_close((held, *state[0]), before, 0)


def test_dropout_acts_only_inside_a_graph():
    model, ids = CharRNN(5, 8, dropout=0.5, seed=0), [[1], [2]]
    assert_close(model(ids)[0], CharRNN(5, 8, seed=0)(ids)[0], 0)
    with Graph():
        assert (values(model(ids)[0]) != values(model(ids)[0])).any()


@CELLS
@pytest.mark.parametrize("name", ["embedding.W", "layers.0.Wh", "layers.1.b", "output.b"])
def test_nan_reaches_the_loss(cell, name):
    model = CharRNN(3, 9, cell=cell)
    model.params()[name].w[0] = np.nan
    with np.errstate(all="ignore"):
        assert np.isnan(float(model.loss([[0], [1]], [[1], [2]])[0]))


def test_wrong_shapes_are_refused_before_any_kernel_runs():
    model, ids = CharRNN(5, 8), np.zeros((3, 2), int)
    _, state = model(ids)
    for call, message in [
        (lambda: model(ids[:, :1], state), r"h must be .* \(1, 8\), not \(2, 8\)"),
        (lambda: model(ids[:0]), "none of them 0"),
        (lambda: model(ids[0]), r"\(time, batch\)"),
        (lambda: model.loss(ids, ids.T), r"targets must have shape \(3, 2\)"),
        (lambda: model.layers[1](Mat(np.ones((3, 2, 7)))), r"7 inputs .* Wx must be \(7, 32\)"),
        (lambda: model.output(Mat(np.ones((3, 7)))), r"linear of shapes \(3, 7\)"),
        (lambda: CharRNN(5, [8, 8], layers=3), "3 layers"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


@CELLS
def test_count_params(cell):
    made = sum(p.w.size for p in CharRNN(7, [3, 5], embed=2, cell=cell).params().values())
    assert Sizes(cell, [3, 5], 2).count_params(7) == made


def test_watching_collects_the_gates_of_each_step():
    with m.watching() as seen:
        m.Recurrent(2, 3)(Mat(np.zeros((4, 1, 2))))
    assert list(seen) == ["input", "forget", "candidate", "output"]
    assert_close(m.stack(seen["forget"]), np.full((4, 1, 3), 0.5), 0)


def test_params_are_found_in_tuples_and_dicts():
    layer = m.Layer()
    layer.parts = ({"a": m.Linear(1, 1)}, Mat(1.0))
    assert list(layer.params()) == ["parts.0.a.W", "parts.0.a.b", "parts.1"]
