"""Train one character model in several processes, each on its own share of every batch.

pip install ".[mpi]" mpich        mpich is an MPI, for a machine that has none
mpiexec -n 2 python examples/data_parallel.py [BATCH] [STEPS]        BATCH is for each process
"""

import random
import sys
from itertools import islice

import numpy as np
from mpi4py import MPI

import minirnn as m

batch = int(sys.argv[1]) if len(sys.argv) > 1 else 16
steps = int(sys.argv[2]) if len(sys.argv) > 2 else 400
world = MPI.COMM_WORLD  # it has `size` processes, and this one's number is `rank`
m.set_threads(1)  # the other cores are for the other processes


def average_gradients(params: list[m.Mat]) -> None:
    """Give every process the mean of all their gradients. One long message beats many short."""
    flat = np.concatenate([m.to_numpy(p.dw).ravel() for p in params])
    world.Allreduce(MPI.IN_PLACE, flat, op=MPI.SUM)
    ends = np.cumsum([p.w.size for p in params])
    for p, part in zip(params, np.split(flat / world.size, ends[:-1]), strict=True):
        p.dw = part.reshape(p.shape)


# With the same seeds, all processes make the same text and the same first weights. They then take
# the same steps, so the weights stay the same and never have to be sent.
rng = random.Random(0)
words = ["".join(rng.choices("abcdefghijklmnop", k=rng.randint(3, 8))) for _ in range(100)]
corpus = m.Corpus(" ".join(rng.choices(words, k=20_000)))
model = m.CharRNN(len(corpus.vocabulary), hidden=[96], embed=16, seed=0)
params = model.params()
solver = m.NAG(params, lr=1.0, clip_norm=1, schedule=m.WarmupDecay(steps))

batches = m.StreamBatches(corpus.train.ids, batch * world.size, seq=32)
mine = slice(world.rank * batch, (world.rank + 1) * batch)  # this process's columns of each batch
state = None
for whole in islice(batches, steps):
    with m.Graph() as graph:
        loss, state = model.loss(whole.inputs[:, mine], whole.targets[:, mine], state)
    graph.backward(loss)
    average_gradients(list(params.values()))  # before the step, which clips the whole gradient
    solver.step()

if world.rank == 0:
    _, bigram = islice(m.ngram_losses(corpus), 2)
    print(f"{steps} steps, each on {world.size} x {batch} sequences")
    print(f"validation loss {m.validation_loss(model, corpus.val):.3f}")
    print(f"a bigram gets {bigram:.3f}")
    m.save_weights(model, "data_parallel.safetensors")
    print("saved data_parallel.safetensors")
