"""What the tracer hands to a backend: straight-line code, valid both as Python and as C.

A line is like `v7 = v3 * v5`. It may call the functions named in FUNCTIONS. A comparison gives
1 or 0. The backend adds the loops, the types and the indexing.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeAlias

Names: TypeAlias = tuple[str, ...]

FUNCTIONS = (
    *("tanh", "exp", "log", "sqrt", "fabs", "sin", "cos", "log1p", "expm1", "pow"),
    *("maximum", "minimum", "where"),
)


@dataclass(frozen=True, eq=False)
class CellProgram:
    """One time step of a cell, for one unit of one sequence."""

    name: str
    gates: int
    recurrent_bias: bool
    forward: Names  # lines that read x0, x1, ..., r0, r1, ... and the old state s0, s1, ...
    new_state: Names
    saved: Names  # values that the backward lines need, other than the old and new states
    backward: Names  # lines that also read d0, d1, ...: the gradient of the new state
    dx: Names
    dr: Names
    dstate: Names

    @cached_property
    def dr_slot(self) -> int:
        """Where dr starts in a token's slots: after dx, or on top of it if the two are equal."""
        return 0 if self.dx == self.dr else self.gates

    @property
    def gradient_slots(self) -> Names:
        return self.dx[: self.dr_slot] + self.dr

    @cached_property
    def slots(self) -> int:
        """A token's row of H-wide slots holds x, then the saved values, then dx and dr."""
        return max(len(self.saved), len(self.gradient_slots))


class UpdateProgram(NamedTuple):
    """A change to several arrays of one shape, element by element."""

    lines: Names  # they read the arrays' elements a0, a1, ... and the numbers c0, c1, ...
    results: Names  # each array's new element: its old name if it does not change
    constants: int

    @property
    def changes(self) -> list[tuple[int, str]]:
        """Which arrays change, and to what."""
        return [(i, result) for i, result in enumerate(self.results) if result != f"a{i}"]
