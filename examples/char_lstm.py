"""Train a character LSTM on a text, and let it write.

python examples/char_lstm.py [FILE] [STEPS]
"""

import argparse
import sys
from itertools import islice

from minirnn import (
    CharRNN,
    Corpus,
    Graph,
    Shampoo,
    StreamBatches,
    TextModel,
    WarmupDecay,
    ngram_losses,
    read_text,
    validation_loss,
)

path = sys.argv[1] if len(sys.argv) > 1 else argparse.__file__  # any long file will do
steps = int(sys.argv[2]) if len(sys.argv) > 2 else 300

corpus = Corpus(read_text(path))  # encodes the text, and holds out its last tenth
model = CharRNN(len(corpus.vocabulary), hidden=128, layers=2, dropout=0.1, seed=0)
solver = Shampoo(model.params(), lr=0.02, weight_decay=0.1, schedule=WarmupDecay(steps))
batches = StreamBatches(corpus.train.ids, batch=32, seq=50)

state = None  # carried from batch to batch, so the model remembers more than one batch's length
for step, batch in enumerate(islice(batches, steps), 1):
    with Graph() as graph:
        loss, state = model.loss(batch.inputs, batch.targets, state)
    graph.backward(loss)
    solver.step()
    if step % 50 == 0:
        print(f"step {step}: loss {float(loss):.3f}")

_, bigram = islice(ngram_losses(corpus), 2)
print(f"validation loss {validation_loss(model, corpus.val):.3f}")
print(f"a bigram, which sees only the last character, gets {bigram:.3f}\n")
print(TextModel(model, corpus.vocabulary).sample(length=400, temperature=0.8, seed=0))
