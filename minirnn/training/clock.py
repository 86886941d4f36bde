"""Fit a run into a given time."""

import time
from collections import deque

import numpy as np

from minirnn.checks import Graph
from minirnn.compiler.precision import at_precision, get_precision
from minirnn.layers import protocol
from minirnn.layers.protocol import Network
from minirnn.text.corpus import Corpus
from minirnn.training.config import Config
from minirnn.training.sizing import USUAL_READING, batch_shape, wanted_batch

SOLVER_SHARE = 0.2  # of a run's time goes to the solver and to validation
ENDING = 1.5  # seconds for the last sample, the check for copying, and the plot


def measure_speed(network: Network, corpus: Corpus, config: Config) -> float:
    """About how many characters a second it will train on. Its weights stay as they are."""
    batch, seq = batch_shape(*wanted_batch(config, USUAL_READING), corpus)
    ids = np.resize(corpus.train.joined(batch * (seq + 1)), (batch, seq + 1)).T
    times: list[float] = []
    while len(times) < 2 or (len(times) < 6 and sum(times[1:]) < 0.3):  # the first may compile
        began = time.perf_counter()
        with at_precision(config.precision or get_precision()):
            with Graph() as graph:
                loss, _ = protocol.loss(network, ids[:-1], ids[1:], None, None)
            graph.backward(loss)
        for p in network.params().values():
            p.zero_grad()
        loss.w.item()  # a GPU has finished only once its result has been read
        times.append(time.perf_counter() - began)
    filled = min(seq, corpus.train.predictions / len(corpus.train))  # a line may be shorter
    return (1 - SOLVER_SHARE) * batch * filled / min(times)


class Clock:
    """Keeps estimating how many steps will fit, so that the rate reaches 0 as the time runs out."""

    def __init__(self) -> None:
        self.recent = deque([0.001], maxlen=160)  # the seconds of each step, from a hopeful start

    def steps_left(self, step_took: float, seconds_left: float, validating: float) -> int:
        """`validating` is what one evaluation costs, counted in steps."""
        self.recent.append(step_took)
        # The slowest step is left out, since it may have had kernels to compile.
        each = (sum(self.recent) - max(self.recent)) / (len(self.recent) - 1)
        return max(round((seconds_left - ENDING) / each - validating), 0)
