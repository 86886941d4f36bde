"""The core stands alone, and stays short."""

from support import TESTS, python

CORE = TESTS.parent / "minirnn" / "core"

TRAINS_AN_LSTM = """
import sys
sys.modules["numba"] = None  # so that importing it fails

import numpy as np
from minirnn.core.cells import lstm, unroll
from minirnn.core.functions import cross_entropy
from minirnn.core.solver import RMSprop
from minirnn.core.tape import Graph, Mat

# What follows "a" depends on the letters before it, so only a network with a memory can learn this.
ids = np.array([[0, 1, 0, 2, 0, 3] * 4]).T
rng, V, H = np.random.default_rng(0), 4, 8
shapes = {"Wx": (V, 4 * H), "Wh": (H, 4 * H), "b": (4 * H,), "Wy": (H, V)}
p = {name: Mat(rng.normal(0, 0.3, shape)) for name, shape in shapes.items()}
solver, zeros = RMSprop(p, lr=0.01), Mat(np.zeros((1, H)))
for _ in range(100):
    with Graph() as graph:
        hs, _ = unroll(lstm, Mat(np.eye(V)[ids[:-1]]), [zeros, zeros], p["Wx"], p["Wh"], p["b"])
        loss = cross_entropy(hs @ p["Wy"], ids[1:])
    graph.backward(loss)
    solver.step()
print(loss.w)
print(*{name.split(".")[1] for name in sys.modules if name.startswith("minirnn.")})
"""


def test_the_core_trains_an_lstm_with_numpy_alone():
    loss, imported = python("-c", TRAINS_AN_LSTM, MINIRNN_BACKEND="numpy").stdout.splitlines()
    assert float(loss) < 0.02  # with no memory, the best is 0.57
    assert {"ops", "checks", "compiler", "layers", "solvers"}.isdisjoint(imported.split())


def test_the_core_is_short_and_starts_with_the_chain_rule():
    texts = {path.name: path.read_text("utf-8") for path in CORE.glob("*.py")}
    assert sum(text.count("\n") for text in texts.values()) <= 400
    assert "x.add_grad(dx)" in "".join(texts["tape.py"].splitlines()[:80])
