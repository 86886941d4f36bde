"""The benchmarks' work in minirnn."""

from collections.abc import Callable

from work import (
    CHAIN,
    CLIP,
    DECAY_RATE,
    EPS,
    LANGUAGES,
    LETTERS,
    LR,
    NAME_EMBED,
    NAME_HIDDEN,
    SAMPLED,
    SCORED,
    STANDARD,
    VALIDATED,
    Shape,
    padded_names,
    text_ids,
    weights_and_gradients,
)

import minirnn
from minirnn import CharRNN, Graph, RMSprop, cell, sigmoid, tanh

Work = Callable[[], object]


@cell(gates=2)
def mgu(x, r, state):
    f = sigmoid(x[0] + r[0])
    return state[0] + f * (tanh(x[1] + f * r[1]) - state[0])


def build(shape: Shape) -> CharRNN:
    kind = mgu if shape.cell == "mgu" else getattr(minirnn, shape.cell)
    return CharRNN(shape.vocab, shape.hidden, shape.layers, shape.embed, kind, seed=0)


def training_step(shape: Shape, precision: str = "exact") -> Work:
    minirnn.set_precision(precision)
    model = build(shape)
    solver = RMSprop(model.params(), LR, decay_rate=DECAY_RATE, eps=EPS, clip=CLIP)
    inputs, targets = shape.tokens()
    state = None

    def step() -> None:
        nonlocal state
        with Graph() as graph:
            loss, state = model.loss(inputs, targets, state)
        graph.backward(loss)
        solver.step()

    return step


def name_classifier() -> Work:
    model = minirnn.Layer()
    model.embedding = minirnn.Embedding(LETTERS, NAME_EMBED, seed=0)
    model.both_ways = minirnn.Bidirectional(NAME_EMBED, NAME_HIDDEN, seed=0)
    model.output = minirnn.Linear(2 * NAME_HIDDEN, LANGUAGES, seed=0)
    solver = RMSprop(model.params(), LR, decay_rate=DECAY_RATE, eps=EPS, clip=CLIP)
    letters, lengths, classes = padded_names()

    def step() -> None:
        with Graph() as graph:
            _, (ahead, behind) = model.both_ways(model.embedding(letters), lengths=lengths)
            loss = model.output.cross_entropy(
                minirnn.concatenate([ahead[0], behind[0]], 1), classes
            )
        graph.backward(loss)
        solver.step()

    return step


def text_model() -> minirnn.TextModel:
    vocabulary = minirnn.Vocabulary(map(chr, range(32, 32 + STANDARD.vocab)))
    return minirnn.TextModel(build(STANDARD), vocabulary)


def sampling() -> Work:
    model = text_model()
    return lambda: model.sample(length=SAMPLED)


def scoring() -> Work:
    model = text_model()
    text = model.vocabulary.decode(text_ids(SCORED))
    return lambda: model.score(text).loss


def validation() -> Work:
    model = text_model()
    corpus = minirnn.Corpus(model.vocabulary.decode(text_ids(2 * VALIDATED - 1)), val=0.5)
    return lambda: minirnn.validation_loss(model.network, corpus.val)


def op_chain() -> Work:
    a, b = minirnn.Mat([[0.1] * 4] * 4, "float32"), minirnn.Mat([[0.5] * 4] * 4, "float32")

    def chain() -> None:
        with Graph() as graph:
            x = a
            for _ in range(CHAIN // 4):
                x = tanh((x @ a) * b + b)
            loss = x.sum()
        graph.backward(loss)

    return chain


def solver_step(name: str, hidden: int) -> Work:
    arrays = weights_and_gradients(hidden)
    params = {str(i): minirnn.Mat(w) for i, (w, _) in enumerate(arrays)}
    solver = getattr(minirnn, name)(params, LR, clip=None)

    def step() -> None:
        for p, (_, gradient) in zip(params.values(), arrays, strict=True):
            p._dw, p.has_grad = gradient, True  # with no copy, as the layers hand theirs over
        solver.step()

    return step
