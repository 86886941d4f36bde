# The public names. This file is read when the package is imported, as well as by type checkers.

from .backend import to_numpy as to_numpy
from .backend.threads import get_threads as get_threads, set_threads as set_threads
from .cells import (
    Cell as Cell,
    cell as cell,
    gru as gru,
    lstm as lstm,
    relu_rnn as relu_rnn,
    rnn as rnn,
    watch as watch,
    watching as watching,
)
from .charrnn import CharRNN as CharRNN
from .engine import (
    Graph as Graph,
    Mat as Mat,
    exp as exp,
    log as log,
    op as op,
    pointwise as pointwise,
    relu as relu,
    sigmoid as sigmoid,
    sqrt as sqrt,
    tanh as tanh,
)
from .errors import InputError as InputError
from .formats.recurrentjs import export_recurrentjs as export_recurrentjs
from .formats.storing import load as load, save as save
from .fuse.scan import kernel_source as kernel_source, scan as scan
from .fuse.symbol import TraceError as TraceError
from .gradcheck import GradientError as GradientError, gradcheck as gradcheck
from .layers import (
    Embedding as Embedding,
    Layer as Layer,
    Linear as Linear,
    Recurrent as Recurrent,
    unroll as unroll,
)
from .ops import (
    concatenate as concatenate,
    cross_entropy as cross_entropy,
    dropout as dropout,
    log_softmax as log_softmax,
    row_pluck as row_pluck,
    softmax as softmax,
    split as split,
    stack as stack,
    where as where,
)
from .runs import resume as resume, train as train
from .solvers import (
    NAG as NAG,
    Adam as Adam,
    RMSprop as RMSprop,
    Shampoo as Shampoo,
    Solver as Solver,
    WarmupDecay as WarmupDecay,
)
from .text.batches import LineBatches as LineBatches, StreamBatches as StreamBatches
from .text.corpus import Corpus as Corpus
from .text.model import TextModel as TextModel
from .text.ngrams import ngram_losses as ngram_losses
from .text.reading import read_text as read_text
from .text.scoring import validation_loss as validation_loss
from .text.vocabulary import Vocabulary as Vocabulary
from .viz import signals as signals
from .viz.curves import plot as plot, save_plot as save_plot
from .viz.probe import clamp as clamp, probe as probe
from .viz.report import report as report
from .viz.tape import draw_tape as draw_tape
