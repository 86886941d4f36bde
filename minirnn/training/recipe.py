"""Fill in what a Config leaves open, to suit the text."""

import math
from collections.abc import Mapping
from typing import Any

from minirnn.checks import Mat
from minirnn.checks.cell import Cell
from minirnn.errors import InputError
from minirnn.formats.records import Recipe, SolverOptions
from minirnn.layers.charrnn import Sizes
from minirnn.solvers import NAG, Adam, RMSprop, Shampoo, Solver, WarmupDecay
from minirnn.text.corpus import Corpus
from minirnn.training.config import Config, Own

# alpha is larger for a weight's first axis. That one meets the layer's inputs, and undoing their
# correlations gains the most.
SHAMPOO_FOR_TEXT = {"alpha": [1.5, 0.8], "relative_eps": 0.15, "stats_every": 8, "roots_every": 80}
# Each solver's class and options, at or near the best of the sweeps in docs/performance.md.
SOLVERS: dict[str, tuple[type[Solver], dict[str, Any]]] = {
    "shampoo": (Shampoo, {"lr": 0.02, "weight_decay": 0.1, **SHAMPOO_FOR_TEXT}),
    "adam": (Adam, {"lr": 0.03, "weight_decay": 0.1, "beta1": 0.0, "beta2": 0.99}),
    "rmsprop": (RMSprop, {"lr": 0.03, "weight_decay": 0.1, "decay_rate": 0.9}),
    "nag": (NAG, {"lr": 3.0, "weight_decay": 1.5e-4, "momentum": 0.95, "clip_norm": 0.25}),
}
# Without gates to hold it steady, a cell needs smaller steps.
RATE_FACTOR = {
    "lstm": 1.0,
    "layernorm_lstm": 1.0,
    "peephole_lstm": 1.0,
    "gru": 0.5,
    "rnn": 0.25,
    "relu_rnn": 0.25,
}
OWN_MODEL_FACTOR = FINE_TUNING_FACTOR = 0.25


def make_solver(recipe: Recipe, params: Mapping[str, Mat], own: Any) -> Solver:
    schedule = WarmupDecay(recipe.steps, recipe.warmup, recipe.decay)
    solver_class = own or SOLVERS[recipe.solver][0]
    return solver_class(params, schedule=schedule, **recipe.solver_options.keywords())


def solver_name(own: Any) -> str:
    return "custom:" + type(_example_of(own)).__name__


def _example_of(own: Any) -> Solver:
    solver = own({"w": Mat([[0.0]])})
    if not isinstance(solver, Solver):
        raise InputError("`solver` must be a name, or a subclass of minirnn.Solver")
    return solver


def choose_sizes(config: Config, corpus: Corpus, cell: Cell) -> Sizes:
    width = config.hidden or default_width(corpus.train.predictions)
    return Sizes(cell, [width] * (config.layers or 2), config.embed or 64)


def choose_recipe(
    config: Config, corpus: Corpus, sizes: Sizes | None, own: Own, fine_tuning: bool
) -> Recipe:
    """`sizes` are those of a CharRNN, or None for a model of the user's own."""
    size = corpus.train.predictions
    batch, seq = batch_shape(*wanted_batch(config), corpus)
    mean_length = size / len(corpus.train)  # of a line, or of the one stream
    per_step = batch * min(seq, mean_length)
    steps = config.steps or default_steps(size)
    dropout = config.dropout or 0.0
    if sizes and config.dropout is None:
        dropout = default_dropout(
            size, steps * per_step, sizes.count_params(len(corpus.vocabulary))
        )

    # A prediction costs a third as much to validate as to train on, so this is 4% of the time.
    eval_every = max(math.ceil(8 * corpus.val.predictions / per_step), steps // 20, 10)
    return Recipe(
        hidden=sizes.hidden if sizes else None,
        embed=sizes.embed if sizes else None,
        dropout=float(dropout),
        batch=batch,
        seq=seq,
        steps=steps,
        solver=solver_name(own.solver) if own.solver else config.solver,
        solver_options=_solver_options(config, sizes, own, fine_tuning),
        warmup=min(20, steps // 5),
        decay=0.6,
        seed=config.seed,
        val=float(corpus.val_share),
        encoding=config.encoding,
        eval_every=config.eval_every or 10 * math.ceil(eval_every / 10),
        save_every=float(config.save_every),
        keep_blank_lines=False,
    )


def _solver_options(
    config: Config, sizes: Sizes | None, own: Own, fine_tuning: bool
) -> SolverOptions:
    if own.solver:
        example = _example_of(own.solver)
        options = SolverOptions(float(example.lr), float(example.weight_decay))
    else:
        options = SolverOptions(**SOLVERS[config.solver][1])
        factor = RATE_FACTOR.get(sizes.cell.name, 0.5) if sizes else OWN_MODEL_FACTOR
        options.lr *= factor * (FINE_TUNING_FACTOR if fine_tuning else 1)
        if sizes is None:
            options.alpha = None  # it is for weights of two axes, whose first meets the inputs
    if config.lr is not None:
        options.lr = float(config.lr)
    if config.weight_decay is not None:
        options.weight_decay = float(config.weight_decay)
    if options.lr * options.weight_decay >= 1:
        raise InputError(
            f"`lr` {options.lr:g} is too large: with a weight decay of "
            f"{options.weight_decay:g}, one step would wipe out the weights"
        )
    return options


def default_steps(size: int) -> int:
    """2,000 for a million characters. A shorter text is read more often, but in less time."""
    return min(max(int(round(2 * math.sqrt(size), -2)), 200), 5000)


def default_width(size: int) -> int:
    if size < 2_000_000:
        return 128
    return 192 if size < 5_000_000 else 256


def default_dropout(size: int, characters_read: float, params: int) -> float:
    """A model learns a text by heart when it reads it often, and has many parameters for it."""
    risk = (characters_read / size) * (params / size)
    return round(min(max(0.06 * math.log2(risk / 1.5), 0.0), 0.5), 2)


def wanted_batch(config: Config) -> tuple[int, int]:
    return config.batch or (128 if config.lines else 50), config.seq or 50


def batch_shape(batch: int, seq: int, corpus: Corpus) -> tuple[int, int]:
    """What is wanted, or less if the text does not fill it."""
    seq = min(seq, int(corpus.train.lengths.max()))
    most_lanes = len(corpus.train) if corpus.lines else corpus.train.predictions // seq
    return min(batch, most_lanes), seq
