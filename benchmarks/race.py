"""Race the solvers, and PyTorch's, to a validation loss: LSTM 2x128, batches of 50 x 50.

python benchmarks/race.py sweep TEXT [NAME...]                 tune each contestant
python benchmarks/race.py race TEXT [NAME...] [--chart FILE]   time them with three seeds
"""

import argparse
import math
import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import islice, pairwise
from pathlib import Path
from statistics import fmean, median

from speed import header, row
from timing import PEERS, allocator

import minirnn
from minirnn import CharRNN, Corpus, Graph, StreamBatches, WarmupDecay
from minirnn.training.recipe import SHAMPOO_FOR_TEXT

TARGET, SWEEP_STEPS, LAST_BATCH = 1.50, 800, 800
SWEEP_SEEDS, RACE_SEEDS = (3, 4), (0, 1, 2)  # apart, so that no lucky seed is carried over
# Each contestant's best rate, momentum, weight decay, and share of the run over which the rate
# falls. RMSprop has no momentum, so its second number is how slowly its cache decays.
BEST = {
    "Shampoo": (0.025, 0.8, 0.1, 0.6),
    "Shampoo, fast": (0.025, 0.8, 0.1, 0.6),
    "Adam": (0.03, 0.0, 0.1, 0.6),
    "RMSprop": (0.03, 0.9, 0.1, 0.6),
    "NAG": (6.8, 0.9, 0.00015, 0.3),
    "PyTorch": (0.03, 0.0, 0.1, 0.6),
}
MOMENTA, FALLS = [0.0, 0.3, 0.6, 0.8, 0.9, 0.95, 0.99, 0.999], [0.3, 0.6, 0.9]
# The rate decays to 0 by a run's last step, so each point of a curve is a run of its own.
BUDGETS = {"Shampoo": (560, 640, 720, 800), "NAG": (800, 1200, 1500)}
BUDGETS["Shampoo, fast"] = 640, 720, 800
OTHER_BUDGETS = (800, 1200, 1400)


def train_minirnn(name, model, batches, schedule, lr, momentum, decay) -> float:
    name, _, precision = name.partition(", ")
    minirnn.set_precision(precision or "exact")
    options = {
        "Shampoo": {"momentum": momentum, **SHAMPOO_FOR_TEXT},
        "Adam": {"beta1": momentum, "beta2": 0.99},
        "RMSprop": {"decay_rate": momentum},
        "NAG": {"momentum": momentum, "clip_norm": 0.25},
    }[name]
    solver = getattr(minirnn, name)(
        model.params(), lr, weight_decay=decay, schedule=schedule, **options
    )
    state, began = None, time.perf_counter()
    for inputs, targets, _, fresh in batches:
        state = minirnn.carry(state, fresh)
        with Graph() as graph:
            loss, state = model.loss(inputs, targets, state)
        graph.backward(loss)
        solver.step()
    return time.perf_counter() - began


def train_torch(_, model, batches, schedule, lr, momentum, decay) -> float:
    """Fused AdamW, from the same first weights. The trained ones go back, to be scored alike."""
    import torch
    import with_torch
    from work import Shape

    twin = with_torch.CharRNN(Shape("lstm", 2, 128, 50, 50, model.vocab_size))
    params = [p for name, p in twin.named_parameters() if "bias_hh" not in name]
    views = [mat.w if name == "embedding.W" else mat.w.T for name, mat in model.params().items()]
    for name, p in twin.named_parameters():
        p.requires_grad_("bias_hh" not in name).data.zero_()
    for p, w in zip(params, views, strict=True):
        p.data.copy_(torch.from_numpy(w))
    solver = torch.optim.AdamW(params, lr, (momentum, 0.99), weight_decay=decay, fused=True)
    state, began = None, time.perf_counter()
    for t, (inputs, targets, _, fresh) in enumerate(batches, 1):
        state = state and tuple(s * torch.from_numpy(~fresh[:, None]) for s in state)
        loss, state = twin.loss(*(torch.from_numpy(x).long() for x in (inputs, targets)), state)
        loss.backward()
        solver.param_groups[0]["lr"] = lr * schedule(t)
        solver.step()
        solver.zero_grad()
    seconds = time.perf_counter() - began
    for p, w in zip(params, views, strict=True):
        w[...] = p.detach().numpy()
    return seconds


def trial(text: Path, name: str, settings: tuple, steps: int, seed: int) -> tuple[float, float]:
    """The validation loss after a whole run, and the seconds that its steps took."""
    corpus, train = Corpus(text), train_torch if name == "PyTorch" else train_minirnn
    *rates, fall = settings
    for length in 2, steps:  # the first, short run loads whatever the library loads at first use
        model = CharRNN(len(corpus.vocabulary), 128, 2, seed=seed)
        # The loss moves by 0.02 with what was read last, so all runs end at one place in the text.
        stream = StreamBatches(corpus.train.ids, 50, 50)
        stream.position["taken"][...] = LAST_BATCH - length
        batches = islice(stream, length)
        seconds = train(name, model, batches, WarmupDecay(length, decay=fall), *rates)
    loss = minirnn.validation_loss(model, corpus.val)
    return loss if math.isfinite(loss) else math.inf, seconds


def neighbours(settings: tuple, axis: int) -> list[tuple]:
    value = settings[axis]
    if choices := {1: MOMENTA, 3: FALLS}.get(axis):
        i = choices.index(value)
        others = choices[max(i - 1, 0) : i] + choices[i + 1 : i + 2]
    else:
        others = [float(f"{value * (1.5, 0, 2)[axis] ** power:.2g}") for power in (-1, 1)]
    return [(*settings[:axis], other, *settings[axis + 1 :]) for other in others]


def sweep(text: Path, names: list[str]) -> None:
    """Walk along each axis in turn for as long as that helps. Untimed, so one trial to a core."""
    os.environ |= dict.fromkeys(["MINIRNN_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")
    header("Contestant", "Rate", "Momentum", "Decay", "Fall", f"Loss after {SWEEP_STEPS} steps")
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        for name in names:
            losses, best = {}, BEST[name]
            for axis in 3, 1, 0, 2:
                while new := [x for x in [best, *neighbours(best, axis)] if x not in losses]:
                    for settings in new:
                        runs = pool.map(
                            partial(trial, text, name, settings, SWEEP_STEPS), SWEEP_SEEDS
                        )
                        losses[settings] = fmean(loss for loss, _ in runs)
                        row(name, *settings, f"{losses[settings]:.4f}")
                    best = min(losses, key=losses.get)
            row(f"**{name}**", *best, f"{losses[best]:.4f}")


def race(text: Path, names: list[str], chart: Path | None) -> None:
    header("Contestant", "Steps", "Loss by seed", "Median loss", "Median seconds")
    budgets = {name: BUDGETS.get(name, OTHER_BUDGETS) for name in names}
    results = {(name, steps): [] for name in names for steps in budgets[name]}
    spawn = multiprocessing.get_context("spawn")
    for seed in RACE_SEEDS:  # outermost, so that all contestants meet the same background load
        for (name, steps), runs in results.items():
            with allocator(tuned=name in PEERS), ProcessPoolExecutor(1, spawn) as pool:
                runs.append(pool.submit(trial, text, name, BEST[name], steps, seed).result())
    curves = {name: [] for name in names}
    for (name, steps), runs in results.items():
        losses, seconds = zip(*runs, strict=True)
        curves[name].append((steps, median(seconds), median(losses)))
        row(
            name,
            steps,
            ", ".join(f"{x:.3f}" for x in losses),
            f"{median(losses):.3f}",
            f"{median(seconds):.1f}",
        )

    header("Contestant", f"Steps to {TARGET:.2f}, interpolated", "Seconds")
    for name, curve in curves.items():
        for above, below in pairwise(curve):
            if above[2] > TARGET >= below[2]:
                share = (above[2] - TARGET) / (above[2] - below[2])
                steps, seconds = (above[i] * (below[i] / above[i]) ** share for i in (0, 1))
                row(name, f"{steps:.0f}", f"{seconds:.1f}")
    if chart:
        draw(curves, chart)


def draw(curves: dict[str, list[tuple]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((8, 3.6), layout="constrained")
    styles = zip(
        ["#0072B2", "#56B4E9", "#E69F00", "#009E73", "#CC79A7", "#000000"], "oDs^vx", strict=True
    )
    panels = figure.subplots(1, 2, sharey=True)
    for (name, curve), (colour, marker) in zip(curves.items(), styles, strict=False):
        *columns, losses = zip(*curve, strict=True)
        for axes, x in zip(panels, columns, strict=True):
            label = "PyTorch AdamW" if name == "PyTorch" else name
            axes.plot(x, losses, color=colour, marker=marker, label=label)
    for axes, label in zip(panels, ["steps in the run", "seconds"], strict=True):
        axes.axhline(TARGET, color="grey", linestyle=":")
        axes.set(xlabel=label, xlim=0)
    panels[0].set_ylabel("final validation loss, nats")
    figure.legend(handles=panels[0].lines[:-1], loc="outside upper center", ncols=3)
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["sweep", "race"])
    parser.add_argument("text", type=Path)
    parser.add_argument("names", nargs="*", default=list(BEST))
    parser.add_argument("--chart", type=Path)
    arguments = parser.parse_args()
    if arguments.what == "sweep":
        sweep(arguments.text, arguments.names)
    else:
        race(arguments.text, arguments.names, arguments.chart)


if __name__ == "__main__":
    main()
