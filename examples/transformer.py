"""A small Transformer, passed to `train` and raced against the LSTM on the same batches.

python examples/transformer.py [FILE]
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import minirnn
from minirnn import Embedding, Layer, LayerNorm, Linear, relu, softmax, split

WIDTH, HEADS, CONTEXT, STEPS = 64, 4, 64, 300


class Block(Layer):
    """Each step looks at the steps up to itself, and then thinks about what it saw."""

    def __init__(self) -> None:
        self.norms = [LayerNorm(WIDTH), LayerNorm(WIDTH)]
        self.qkv, self.merge = Linear(WIDTH, 3 * WIDTH, bias=False), Linear(WIDTH, WIDTH)
        self.expand, self.shrink = Linear(WIDTH, 4 * WIDTH), Linear(4 * WIDTH, WIDTH)

    def __call__(self, x):
        B, T, _ = x.shape
        heads = self.qkv(self.norms[0](x)).reshape(B, T, 3 * HEADS, -1).swapaxes(1, 2)
        q, k, v = split(heads, 3, axis=1)  # queries, keys and values, each (B, HEADS, T, size)
        future = np.triu(np.full((T, T), -np.inf), 1)
        attention = softmax((q / q.shape[-1] ** 0.5) @ k.swapaxes(2, 3) + future)
        x = x + self.merge((attention @ v).swapaxes(1, 2).reshape(B, T, WIDTH))
        return x + self.shrink(relu(self.expand(self.norms[1](x))))


class Transformer(Layer):
    context = CONTEXT  # it has no state, so minirnn shows it up to this many characters at once

    def __init__(self, vocab_size: int) -> None:
        self.tokens = Embedding(vocab_size, WIDTH, scale=0.1)
        self.places = Embedding(CONTEXT, WIDTH, scale=0.1)
        self.blocks, self.norm = [Block(), Block()], LayerNorm(WIDTH)

    def __call__(self, inputs, state=None):
        x = self.tokens(inputs.T) + self.places(np.arange(len(inputs)))  # (B, T, WIDTH)
        for block in self.blocks:
            x = block(x)
        return self.tokens.logits(self.norm(x)).swapaxes(0, 1), None


if __name__ == "__main__":
    # In each made-up line, the last word repeats the first: a model must look back for it.
    rng = np.random.default_rng(0)
    animals, verbs = ["cat", "dog", "owl", "fox", "hen", "yak"], ["sees", "hears", "follows"]
    pairs = zip(rng.choice(animals, 4000), rng.choice(verbs, 4000), strict=True)
    made_up = "".join(f"the {animal} {verb} another {animal}\n" for animal, verb in pairs)
    text = Path(sys.argv[1]) if len(sys.argv) > 1 else made_up

    with tempfile.TemporaryDirectory() as folder:
        plan = {"steps": STEPS, "batch": 16, "seq": CONTEXT, "quiet": True}
        entries = {"Transformer": {"model": Transformer}, "LSTM": {"hidden": 80, "dropout": 0}}
        for name, options in entries.items():
            began = time.perf_counter()
            run = minirnn.train(text, Path(folder, name), **options, **plan)
            seconds = time.perf_counter() - began
            print(f"{name} validation loss {run.val_loss:.3f}, in {seconds:.0f} s. It writes:")
            print(run.model.sample(length=90, temperature=0.5, seed=0), end="\n\n")
    print(f"Here the best n-gram gets {run.ngram.loss:.3f}")
