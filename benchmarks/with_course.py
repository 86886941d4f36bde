"""A training step of the models of a sequence course, in minirnn. `with_course_torch` has twins."""

import runpy
from pathlib import Path

from work import DATES, TRANSFORMER, WORDS, dates

import minirnn as m


def step_of(model: m.Layer, loss_of):
    solver = m.Adam(model.params())

    def step() -> None:
        with m.Graph() as graph:
            loss = loss_of()
        graph.backward(loss)
        solver.step()

    return step


def transformer():
    example = runpy.run_path(Path(__file__).parent.parent / "examples" / "transformer.py")
    model, (inputs, targets) = example["Transformer"](TRANSFORMER.vocab), TRANSFORMER.tokens()
    return step_of(model, lambda: m.cross_entropy(model(inputs)[0], targets))


def word_model():
    model, (inputs, targets) = m.Layer(), WORDS.tokens()
    model.words = words = m.Embedding(WORDS.vocab, WORDS.embed, scale=0.1)
    model.memory = memory = m.Recurrent(WORDS.embed, WORDS.hidden)
    return step_of(model, lambda: m.cross_entropy(words.logits(memory(words(inputs))[0]), targets))


def attention():
    """The model of examples/dates.py."""
    model, H, (letters, lengths, real, digits) = m.Layer(), DATES.hidden, dates()
    model.letters, model.digits = (m.Embedding(DATES.vocab, DATES.embed) for _ in range(2))
    model.encoder = m.Bidirectional(DATES.embed, H // 2, m.gru)
    model.decoder, model.output = m.Recurrent(DATES.embed, H, m.gru), m.Linear(2 * H, 12)

    def loss() -> m.Mat:
        memory = model.encoder(model.letters(letters), lengths=lengths)[0].swapaxes(0, 1)
        hs, _ = model.decoder(model.digits(digits[:-1]))
        weights = m.softmax(m.where(real, hs.swapaxes(0, 1) @ memory.swapaxes(1, 2), -1e9))
        logits = model.output(m.concatenate([hs, (weights @ memory).swapaxes(0, 1)], axis=2))
        return m.cross_entropy(logits, digits[1:])

    return step_of(model, loss)
