"""minirnn: a small, readable autograd engine that trains recurrent networks fast."""

import importlib
from typing import TYPE_CHECKING, Any

from minirnn.backend import to_numpy
from minirnn.backend.threads import get_threads, set_threads
from minirnn.cells import Cell, cell, gru, lstm, relu_rnn, rnn, watch, watching
from minirnn.charrnn import CharRNN
from minirnn.engine import Graph, Mat, exp, log, op, pointwise, relu, sigmoid, sqrt, tanh
from minirnn.errors import InputError
from minirnn.fuse.scan import kernel_source, scan
from minirnn.fuse.symbol import TraceError
from minirnn.gradcheck import GradientError, gradcheck
from minirnn.layers import Embedding, Layer, Linear, Recurrent, unroll
from minirnn.ops import (
    concatenate,
    cross_entropy,
    dropout,
    log_softmax,
    row_pluck,
    softmax,
    split,
    stack,
    where,
)
from minirnn.solvers import NAG, Adam, RMSprop, Shampoo, Solver, WarmupDecay
from minirnn.text.batches import LineBatches, StreamBatches
from minirnn.text.corpus import Corpus
from minirnn.text.model import TextModel
from minirnn.text.ngrams import ngram_losses
from minirnn.text.reading import read_text
from minirnn.text.scoring import validation_loss
from minirnn.text.vocabulary import Vocabulary
from minirnn.viz import signals
from minirnn.viz.probe import clamp, probe

# These bring in several libraries, so they are imported when they are first used.
if TYPE_CHECKING:
    from minirnn.runs import resume, train
    from minirnn.training.loading import load
    from minirnn.training.recurrentjs import export_recurrentjs
    from minirnn.viz.curves import plot, save_plot
    from minirnn.viz.report import report
    from minirnn.viz.tape import draw_tape

_LATER = {
    "train": "runs",
    "resume": "runs",
    "load": "training.loading",
    "export_recurrentjs": "training.recurrentjs",
    "plot": "viz.curves",
    "save_plot": "viz.curves",
    "report": "viz.report",
    "draw_tape": "viz.tape",
}


def __getattr__(name: str) -> Any:
    if name not in _LATER:
        raise AttributeError(f"module 'minirnn' has no attribute {name!r}")
    return getattr(importlib.import_module(f"minirnn.{_LATER[name]}"), name)


__all__ = [
    "NAG",
    "Adam",
    "Cell",
    "CharRNN",
    "Corpus",
    "Embedding",
    "GradientError",
    "Graph",
    "InputError",
    "Layer",
    "LineBatches",
    "Linear",
    "Mat",
    "RMSprop",
    "Recurrent",
    "Shampoo",
    "Solver",
    "StreamBatches",
    "TextModel",
    "TraceError",
    "Vocabulary",
    "WarmupDecay",
    "cell",
    "clamp",
    "concatenate",
    "cross_entropy",
    "draw_tape",
    "dropout",
    "exp",
    "export_recurrentjs",
    "get_threads",
    "gradcheck",
    "gru",
    "kernel_source",
    "load",
    "log",
    "log_softmax",
    "lstm",
    "ngram_losses",
    "op",
    "plot",
    "pointwise",
    "probe",
    "read_text",
    "relu",
    "relu_rnn",
    "report",
    "resume",
    "rnn",
    "row_pluck",
    "save_plot",
    "scan",
    "set_threads",
    "sigmoid",
    "signals",
    "softmax",
    "split",
    "sqrt",
    "stack",
    "tanh",
    "to_numpy",
    "train",
    "unroll",
    "validation_loss",
    "watch",
    "watching",
    "where",
]
