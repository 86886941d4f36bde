"""Three recurrent cells, and `unroll`, which runs a cell along a sequence.

A cell takes one time step for B sequences at once. It has H units and G gates: values, most of
them between 0 and 1, that decide what is kept and what is let through. It is given:

    x       G Mats (B, H): the input's part of each gate, cut from input @ Wx + b
    r       G Mats (B, H): the recurrent part, cut from h @ Wh. h is the output of the step before
    state   a Mat (B, H) for each thing that it remembers, h first

It returns the new state. No cell has a backward pass: the tape works that out.
"""

from collections.abc import Callable, Sequence

from minirnn.backend import Array
from minirnn.core.functions import sigmoid, split, stack, tanh, unstack
from minirnn.core.tape import Mat, Result, op

Mats = Sequence[Mat]
Step = Callable[[Mats, Mats, Mats], Mats]


@op
def watch(name: str, value: Array) -> Result:
    """This changes nothing. It names a value, so that `minirnn.watching` can show it."""
    return value, lambda dy: (None, dy)


def rnn(x: Mats, r: Mats, state: Mats) -> Mats:
    """Elman's network (1990). G is 1, and the state is [h]."""
    return [tanh(x[0] + r[0])]


def lstm(x: Mats, r: Mats, state: Mats) -> Mats:
    """Long short-term memory (Hochreiter and Schmidhuber 1997). G is 4, and the state is [h, c]."""
    i = watch("input", sigmoid(x[0] + r[0]))
    f = watch("forget", sigmoid(x[1] + r[1]))
    g = watch("candidate", tanh(x[2] + r[2]))
    o = watch("output", sigmoid(x[3] + r[3]))
    _, c = state
    c = f * c + i * g  # a sum, so the gradient passes back through time scaled only by f
    return [o * tanh(c), c]


def gru(x: Mats, r: Mats, state: Mats) -> Mats:
    """Gated recurrent unit (Cho et al. 2014). G is 3. `reset` scales r, so r has a bias, bh."""
    reset = watch("reset", sigmoid(x[0] + r[0]))
    z = watch("update", sigmoid(x[1] + r[1]))
    n = watch("candidate", tanh(x[2] + reset * r[2]))
    return [n + z * (state[0] - n)]  # z keeps the old h, and 1 − z lets the candidate in


def unroll(
    cell: Step, xs: Mat, state: Mats, Wx: Mat, Wh: Mat, b: Mat, bh: Mat | None = None
) -> tuple[Mat, Mats]:
    """Run a cell along xs (T, B, D): T time steps of B sequences, with D numbers in each input.

    Wx: (D, G·H). Wh: (H, G·H). b and bh: (G·H,).
    Returns h at every step, (T, B, H), and the last state. The weights are used at every step, so
    the tape adds up their gradients over the steps: that is backpropagation through time.
    """
    hs, G = [], b.w.size // state[0].w.shape[1]
    for step_input in unstack(xs):
        x = step_input @ Wx + b
        r = state[0] @ Wh if bh is None else state[0] @ Wh + bh
        state = cell(split(x, G, axis=1), split(r, G, axis=1), state)
        hs.append(state[0])
    return stack(*hs), state
