"""Fill in what a Config leaves open, to suit the text."""

import math
from collections.abc import Callable, Mapping
from typing import Any

from minirnn.checks import Mat
from minirnn.checks.cell import Cell
from minirnn.compiler.precision import get_precision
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

# The rates above are for this run, of a million characters. The rules below scale it.
USUAL_READING, USUAL_STEPS, USUAL_WIDTH = 5_000_000, 2000, 128
READ_PER_WEIGHT = 22  # characters, for each weight of the recurrent layers
VALIDATION_COST = 0.45  # of validating on a character, beside training on one

Speed = Callable[[Sizes], float]  # measures the characters a second of such a model


def schedule_of(recipe: Recipe) -> WarmupDecay:
    return WarmupDecay(recipe.steps, recipe.warmup, recipe.decay)


def make_solver(recipe: Recipe, params: Mapping[str, Mat], own: Any) -> Solver:
    solver_class = own or SOLVERS[recipe.solver][0]
    return solver_class(params, schedule=schedule_of(recipe), **recipe.solver_options.keywords())


def solver_name(own: Any) -> str:
    return "custom:" + type(_example_of(own)).__name__


def _example_of(own: Any) -> Solver:
    solver = own({"w": Mat([[0.0]])})
    if not isinstance(solver, Solver):
        raise InputError("`solver` must be a name, or a subclass of minirnn.Solver")
    return solver


def choose_sizes(config: Config, corpus: Corpus, cell: Cell, speed: Speed) -> Sizes:
    """The width whose weights best match the reading. Only a timed run calls `speed`."""

    def sizes(width: int, layers: int = config.layers or 2) -> Sizes:
        return Sizes(cell, [width] * layers, config.embed or 64)

    if config.hidden:
        return sizes(config.hidden)
    size, V = corpus.train.predictions, len(corpus.vocabulary)
    if config.minutes:
        # A model with twice the weights reads half as much in the time.
        work = 60 * config.minutes * speed(sizes(USUAL_WIDTH)) * sizes(USUAL_WIDTH).count_params(V)

    def mismatch(width: int) -> float:
        reading = max(default_reading(size), USUAL_READING)
        if config.minutes:  # reading a text over and over does not make up for its being short
            reading = min(work / sizes(width).count_params(V), max(20 * size, USUAL_READING))
        return abs(math.log(READ_PER_WEIGHT * sizes(width, 2).count_params(0) / reading))

    return sizes(min(range(32, 2049, 16), key=mismatch))


def choose_recipe(
    config: Config,
    corpus: Corpus,
    sizes: Sizes | None,
    own: Own,
    fine_tuning: bool,
    speed: float = 0,
) -> Recipe:
    """`sizes` are None for a model of the user's own. A timed run has a measured `speed`."""
    size = corpus.train.predictions
    reading = 60 * config.minutes * speed if config.minutes and speed else default_reading(size)
    batch, seq = batch_shape(*wanted_batch(config, reading), corpus)
    per_step = batch * min(seq, size / len(corpus.train))  # a line may be shorter than seq
    steps = config.steps or default_steps(config, reading, size, per_step)
    dropout = config.dropout or 0.0
    if sizes and config.dropout is None:
        dropout = default_dropout(
            size, steps * per_step, sizes.count_params(len(corpus.vocabulary))
        )

    eval_every = max(25 * VALIDATION_COST * corpus.val.predictions / per_step, steps / 20, 10)
    return Recipe(
        hidden=sizes.hidden if sizes else None,
        embed=sizes.embed if sizes else None,
        dropout=float(dropout),
        batch=batch,
        seq=seq,
        steps=steps,
        solver=solver_name(own.solver) if own.solver else config.solver,
        solver_options=_solver_options(config, sizes, own, steps, fine_tuning),
        warmup=min(20, steps // 5),
        decay=0.6,
        seed=config.seed,
        val=float(corpus.val_share),
        encoding=config.encoding,
        eval_every=config.eval_every or 10 * math.ceil(eval_every / 10),
        save_every=float(config.save_every),
        keep_blank_lines=False,
        precision=config.precision or get_precision(),
        average=bool(corpus.val),
        minutes=config.minutes and float(config.minutes),
        prime=config.prime,
    )


def _solver_options(
    config: Config, sizes: Sizes | None, own: Own, steps: int, fine_tuning: bool
) -> SolverOptions:
    if own.solver:
        example = _example_of(own.solver)
        options = SolverOptions(float(example.lr), float(example.weight_decay))
    else:
        options = SolverOptions(**SOLVERS[config.solver][1])
        factor = RATE_FACTOR.get(sizes.cell.name, 0.5) if sizes else OWN_MODEL_FACTOR
        options.lr *= factor * (FINE_TUNING_FACTOR if fine_tuning else 1)
        options.lr *= min(USUAL_STEPS / steps, 1) ** 0.5
        options.lr *= min(USUAL_WIDTH / max(sizes.hidden), 1) ** 0.5 if sizes else 1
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


def default_reading(size: int) -> float:
    """A short text is read more often than a long one, but in less time."""
    return min(max(5000 * math.sqrt(size), 3.2 * size, 500_000), 25e6)


def default_steps(config: Config, reading: float, size: int, per_step: float) -> int:
    return max(round(reading / per_step), 1)


def default_dropout(size: int, characters_read: float, params: int) -> float:
    """A model learns a text by heart when it reads it often, and has many parameters for it."""
    risk = (characters_read / size) * (params / size)
    return round(min(max(0.06 * math.log2(risk / 1.5), 0.0), 0.5), 2)


def wanted_batch(config: Config, reading: float) -> tuple[int, int]:
    return config.batch or (128 if config.lines else 50), config.seq or 50


def batch_shape(batch: int, seq: int, corpus: Corpus) -> tuple[int, int]:
    """What is wanted, or less if the text does not fill it."""
    seq = min(seq, int(corpus.train.lengths.max()))
    most_lanes = len(corpus.train) if corpus.lines else corpus.train.predictions // seq
    return min(batch, most_lanes), seq
