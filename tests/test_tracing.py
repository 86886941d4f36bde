"""What a user's own cell may and may not do."""

import numpy as np
import pytest
from support import assert_close, backprop, values

import minirnn as m
from minirnn import Mat, cell, tanh

XS = np.random.default_rng(0).normal(size=(3, 2, 4))


def outputs_and_gradients(kind, fused, dtype="float64"):
    layer, xs = m.Recurrent(4, 11, kind, seed=0, dtype=dtype, fused=fused), Mat(XS, dtype)
    backprop(lambda: layer(xs)[0].sum())
    return layer(xs)[0], xs.dw, layer.Wh.dw


def test_the_generated_source_can_be_printed():
    source = m.kernel_source(m.lstm)
    assert source.count("tanh(") == 5  # the backward kernel computes none of them again
    assert "cell_forward" in source
    assert "cell_backward" in source


wave = m.pointwise("wave", lambda x: np.sin(x) + np.expm1(x), lambda x, y: np.cos(x) + np.exp(x))
fold = m.pointwise("fold", lambda x: np.log1p(abs(x)), lambda x, y: np.sign(x) / (1 + np.abs(x)))


@cell(gates=3, states=("h", "unchanged", "twin"))
def kitchen_sink(x, r, state):
    a = x[0] + r[0]  # x[2] and r[1] are never used
    b = m.where(a > 0.1, m.log(1 + m.exp(-a)), a * (a < -0.2)) + m.sqrt(1 + r[2] ** 2) ** -1.5
    h = tanh(wave(b) * fold(x[1]) + state[1] + state[2])
    return h, state[1], h


@pytest.mark.parametrize(("dtype", "tol"), [("float64", 1e-12), ("float32", 1e-5)])
def test_every_traceable_function(dtype, tol):
    both = [outputs_and_gradients(kitchen_sink, fused, dtype) for fused in (True, False)]
    for fused, plain in zip(*both, strict=True):
        assert values(fused).dtype == dtype
        assert_close(fused, plain, tol)


GAIN = Mat(2.0)


@pytest.mark.parametrize(
    ("equations", "reason"),
    [
        (lambda x, r, state: x[0] if x[0] > 0 else r[0], "branches"),
        (lambda x, r, state: x[0] if x[0] else r[0], "branches"),
        (lambda x, r, state: x[0] * GAIN, "not one of its arguments"),
        (lambda x, r, state: x[0] * m.sigmoid(GAIN), "not .* argument"),
        (lambda x, r, state: x[0] * np.ones(11), "not pointwise|not one of its arguments"),
        (lambda x, r, state: x[0] - x[0].mean(), "not pointwise"),
        (lambda x, r, state: m.softmax(x[0]), "not pointwise"),
        (lambda x, r, state: m.dropout(x[0], 0.5), "array of its own"),
        (lambda x, r, state: m.pointwise("f", np.arctan, None)(x[0]), "no np.arctan"),
    ],
)
def test_what_cannot_be_traced_raises(equations, reason):
    with pytest.raises(m.TraceError, match=f"({reason}).*fused=False"):
        outputs_and_gradients(cell(gates=1)(equations), fused=True)


def test_a_changed_constant_is_noticed():
    @cell(gates=1)
    def scaled(x, r, state):
        return gain * x[0]

    gain = 2.0
    assert "2.0" in m.kernel_source(scaled)
    gain = 3.0
    assert "3.0" in m.kernel_source(scaled)


def test_a_cell_must_return_all_its_states():
    with pytest.raises(TypeError, match="returned 1 values"):
        m.kernel_source(cell(gates=1, states=("h", "c"))(lambda x, r, state: x[0]))
