"""The built-in cells: the core's three, and some that came after them."""

from minirnn.checks import Mat
from minirnn.checks.cell import Mats, cell
from minirnn.checks.watching import watch
from minirnn.core import cells as core
from minirnn.core.functions import sigmoid, tanh
from minirnn.ops.arrays import layer_norm
from minirnn.ops.elementwise import relu

rnn = cell(gates=1)(core.rnn)
lstm = cell(gates=4, states=("h", "c"))(core.lstm)
gru = cell(gates=3, recurrent_bias=True)(core.gru)


@cell(gates=1)
def relu_rnn(x: Mats, r: Mats, state: Mats) -> Mat:
    """The RNN of recurrentjs."""
    return relu(x[0] + r[0])


@cell(gates=4, states=("h", "c"), params={"peep_i": 0.0, "peep_f": 0.0, "peep_o": 0.0})
def peephole_lstm(x: Mats, r: Mats, state: Mats, peep_i: Mat, peep_f: Mat, peep_o: Mat) -> Mats:
    """An LSTM whose gates can see c (Gers and Schmidhuber 2000), as Graves (2013) writes it."""
    i = watch("input", sigmoid(x[0] + r[0] + peep_i * state[1]))
    f = watch("forget", sigmoid(x[1] + r[1] + peep_f * state[1]))
    g = watch("candidate", tanh(x[2] + r[2]))
    c = f * state[1] + i * g
    o = watch("output", sigmoid(x[3] + r[3] + peep_o * c))
    return o * tanh(c), c


GAINS_AND_BIASES = {f"gain_{k}": 1.0 for k in "ifgoc"} | {f"bias_{k}": 0.0 for k in "ifgoc"}


@cell(gates=4, states=("h", "c"), params=GAINS_AND_BIASES)
def layernorm_lstm(x: Mats, r: Mats, state: Mats, **learned: Mat) -> Mats:
    """An LSTM with layer normalisation (Ba et al. 2016) of each gate and of c (Ha et al. 2017)."""

    def norm(k: str, a: Mat) -> Mat:
        return layer_norm(a, learned[f"gain_{k}"], learned[f"bias_{k}"])

    i = watch("input", sigmoid(norm("i", x[0] + r[0])))
    f = watch("forget", sigmoid(norm("f", x[1] + r[1])))
    g = watch("candidate", tanh(norm("g", x[2] + r[2])))
    o = watch("output", sigmoid(norm("o", x[3] + r[3])))
    c = f * state[1] + i * g
    return o * tanh(norm("c", c)), c


@cell(gates=2)
def min_gru(x: Mats, r: Mats, state: Mats) -> Mat:
    """A GRU whose gates do not see h (Feng et al. 2024), so it has no Wh and no product with it."""
    z = watch("update", sigmoid(x[0]))
    return state[0] + z * (watch("candidate", x[1]) - state[0])


CELLS = {
    known.name: known
    for known in (lstm, gru, rnn, relu_rnn, layernorm_lstm, peephole_lstm, min_gru)
}
