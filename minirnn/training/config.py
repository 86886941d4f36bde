"""The settings of a run. Each is declared here once, and the command line is made from them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, get_args

from minirnn.errors import InputError

CellName = Literal["lstm", "gru", "rnn", "relu_rnn"]
SolverName = Literal["shampoo", "adam", "rmsprop", "nag"]


@dataclass(frozen=True, kw_only=True)
class Config:
    """What is left as None is chosen to suit the text."""

    steps: int | None = None
    """Training steps in all. With --resume, a new total."""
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
    save_every: float = 60.0
    """The most seconds between checkpoints."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if hasattr(value, "item"):  # a NumPy number, which JSON would refuse
                vars(self)[name] = value.item()
        for name in "steps", "hidden", "layers", "embed", "batch", "seq", "eval_every":
            self._require(name, lambda x: type(x) is int and x >= 1, "a whole number, at least 1")
        self._require("layers", lambda x: x <= 100, "at most 100")
        for name in "dropout", "val":
            self._require(name, lambda x: 0 <= x < 1, "at least 0 and below 1")
        for name in "weight_decay", "save_every":
            self._require(name, lambda x: 0 <= x < math.inf, "finite and at least 0")
        self._require("lr", lambda x: 0 < x < math.inf, "finite and above 0")
        self._require("seed", lambda x: type(x) is int and x >= 0, "a whole number, at least 0")
        for name, known in ("cell", get_args(CellName)), ("solver", get_args(SolverName)):
            self._require(name, known.__contains__, f"one of {', '.join(known)}")

    def _require(self, name: str, holds: Callable[[Any], bool], wanted: str) -> None:
        if (value := getattr(self, name)) is not None and not holds(value):
            raise InputError(f"{flag(name)} must be {wanted}, not {value}")


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")
