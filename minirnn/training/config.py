"""The settings of a run. Each is declared here once, and the command line is made from them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, get_args

from minirnn.errors import InputError
from minirnn.formats.records import SolverName

CellName = Literal["lstm", "gru", "rnn", "relu_rnn", "layernorm_lstm", "peephole_lstm", "min_gru"]


class Own(NamedTuple):
    """The user's own code for a run. None of it is stored, so `resume` needs it again."""

    cell: Any = None
    model: Any = None  # makes a network from the vocabulary's size
    solver: Any = None  # makes a Solver from the parameters and keywords
    on_evaluation: Any = None  # is called with the metrics and the TextModel


@dataclass(frozen=True, kw_only=True)
class Config:
    """What is left as None is chosen to suit the text."""

    steps: int | None = None
    """Training steps in all. With --resume, a new total."""
    minutes: float | None = None
    """End after this long, with a model that suits the time. With --resume, a new total."""
    cell: CellName | None = None
    """The recurrent cell; lstm if not given."""
    hidden: int | None = None
    """Units in each layer."""
    layers: int | None = None
    """Recurrent layers."""
    embed: int | None = None
    """Size of a character's embedding."""
    batch: int | None = None
    """Sequences in a step."""
    seq: int | None = None
    """Characters in a sequence: how far back the gradient reaches."""
    solver: SolverName = "shampoo"
    """The update rule."""
    lr: float | None = None
    """The highest learning rate; it warms up to this, and decays to 0."""
    weight_decay: float | None = None
    """Each step shrinks the weights by lr times this."""
    dropout: float | None = None
    """Share of each layer's outputs that is dropped."""
    precision: Literal["exact", "fast"] | None = None
    """fast, the command's default, multiplies to four digits and ends at the same loss."""
    seed: int = 0
    """Decides the first weights, the dropout, and the split and order of lines."""
    val: float | None = None
    """Share of the text held out; a tenth, up to a million characters, if not given."""
    lines: bool = False
    """Treat each line as one example."""
    encoding: str = "utf-8"
    """The files' encoding."""
    eval_every: int | None = None
    """Steps between evaluations."""
    prime: str = ""
    """Text that the samples shown on the way go on from."""
    save_every: float = 60.0
    """The most seconds between checkpoints."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            vars(self)[name] = _checked(name, value)
        if self.steps and self.minutes:
            raise InputError("give `steps` or `minutes`, not both")


Limit = tuple[Callable[[Any], bool], str]  # what a value must satisfy, and how to say so


def _one_of(names: Any) -> Limit:
    return lambda x: x in get_args(names), f"one of {', '.join(get_args(names))}"


SIZE: Limit = (lambda x: type(x) is int and x >= 1, "a whole number, at least 1")
SHARE: Limit = (lambda x: 0 <= x < 1, "at least 0 and below 1")
AMOUNT: Limit = (lambda x: 0 <= x < math.inf, "finite and at least 0")
LIMITS: dict[str, Limit] = {
    "steps": SIZE,
    "minutes": (lambda x: 0 < x <= 1e6, "above 0 and at most a million"),
    "precision": _one_of(Literal["exact", "fast"]),
    "prime": (lambda x: isinstance(x, str), "a string"),
    "cell": _one_of(CellName),
    "hidden": SIZE,
    "layers": (lambda x: type(x) is int and 1 <= x <= 100, "at least 1 and at most 100"),
    "embed": SIZE,
    "batch": SIZE,
    "seq": SIZE,
    "solver": _one_of(SolverName),
    "lr": (lambda x: 0 < x < math.inf, "finite and above 0"),
    "weight_decay": AMOUNT,
    "dropout": SHARE,
    "seed": (lambda x: type(x) is int and x >= 0, "a whole number, at least 0"),
    "val": SHARE,
    "eval_every": SIZE,
    "save_every": AMOUNT,
}


def _checked(name: str, value: Any) -> Any:
    """The value as a plain Python one, if it is within the option's limits."""
    if hasattr(value, "item"):  # a NumPy number, which JSON would refuse
        value = value.item()
    if value is not None and name in LIMITS:
        holds, wanted = LIMITS[name]
        if not holds(value):
            raise InputError(f"`{name}` must be {wanted}, not {value}")
    return value
