"""Train one model with each solver, from the same weights, and plot them in solver_race.png.

python examples/solver_race.py [FILE] [STEPS]
"""

import random
import sys
import time
from itertools import islice

import matplotlib.pyplot as plt

import minirnn
from minirnn import NAG, Adam, CharRNN, Corpus, Graph, RMSprop, Shampoo, StreamBatches, WarmupDecay
from minirnn.viz.style import COLOURS

RATES = {NAG: 1.0, RMSprop: 0.003, Adam: 0.02, Shampoo: 0.02}  # reasonable, but not tuned

rng = random.Random(0)
words = ["".join(rng.choices("abcdefghijklmnop", k=rng.randint(3, 8))) for _ in range(200)]
made_up = " ".join(rng.choices(words, k=20_000))
corpus = Corpus(minirnn.read_text(sys.argv[1]) if len(sys.argv) > 1 else made_up)
steps = int(sys.argv[2]) if len(sys.argv) > 2 else 200

figure, panels = plt.subplots(1, 2, figsize=(9, 4), sharey=True, layout="constrained")
for (kind, lr), colour, marker in zip(RATES.items(), COLOURS, "os^D", strict=False):
    model = CharRNN(len(corpus.vocabulary), hidden=[64], embed=16, seed=0)
    solver = kind(model.params(), lr, clip_norm=1, schedule=WarmupDecay(steps))
    state, seconds, curve = None, 0.0, []
    for step, batch in enumerate(islice(StreamBatches(corpus.train.ids, 32, 32), steps), 1):
        start = time.perf_counter()
        with Graph() as graph:
            loss, state = model.loss(batch.inputs, batch.targets, state)
        graph.backward(loss)
        solver.step()
        if step > 1:  # the first step compiles the kernels
            seconds += time.perf_counter() - start
        if step % max(steps // 12, 1) == 0 or step == steps:
            curve.append((step, seconds, minirnn.validation_loss(model, corpus.val)))
    *clocks, losses = zip(*curve, strict=True)
    for axes, clock in zip(panels, clocks, strict=True):
        axes.plot(clock, losses, color=colour, marker=marker, label=f"{kind.__name__}, lr {lr}")
    print(f"{kind.__name__:<8} validation loss {losses[-1]:.3f} in {seconds:.1f} s")

baseline = min(minirnn.ngram_losses(corpus))
print(f"the best n-gram gets {baseline:.3f}")
for axes, unit in zip(panels, ["steps", "seconds of training"], strict=True):
    axes.axhline(baseline, color="grey", linestyle="--", label="best n-gram")
    axes.set_xlabel(unit)
panels[0].set_ylabel("validation loss (nats a character)")
panels[1].legend()
figure.savefig("solver_race.png", dpi=110)
print("saved solver_race.png")
