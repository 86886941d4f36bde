"""What every layer has: its parameters by name, and the choice between compiled and plain."""

import logging
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import is_dataclass
from functools import cache
from types import SimpleNamespace
from typing import Any, Self

import numpy as np

from minirnn.backend import to_numpy, xp
from minirnn.checks import Mat
from minirnn.checks.cell import Cell
from minirnn.checks.graph import note_moved
from minirnn.checks.mat import check_untied
from minirnn.checks.watching import watched
from minirnn.compiler.symbol import TraceError, Unrepeatable
from minirnn.ops.elementwise import cast

Seed = int | np.random.Generator | None


class Layer:
    """Anything with parameters: its Mats, and those of the layers that it holds."""

    fused = True  # whether to use compiled kernels, or only the plain tape

    def params(self) -> dict[str, Mat]:
        """Every parameter, by a name such as "layers.0.Wh". One that is shared is listed once."""
        found: dict[int, tuple[str, Mat]] = {}
        for attribute, value in vars(self).items():
            for name, mat in _mats_in(attribute, value):
                mat.is_parameter = True
                found.setdefault(id(mat), (name, mat))
        return dict(found.values())

    def _either(
        self, compiled: Callable[..., Any], plain: Callable[..., Any], *args: Any, **options: Any
    ) -> Any:
        """Call one of two functions that give the same result. No other code makes this choice."""
        if not self.fused or watched.get() is not None:
            return plain(*args, **options)
        try:
            return compiled(*args, **options)
        except Unrepeatable:
            raise
        except TraceError as error:
            reason = str(error)
        result = plain(*args, **options)  # first, so that a real mistake gets only its own error
        _say_once(
            f"{reason[0].upper()}{reason[1:]}. It runs on the plain tape, about 5 times slower."
        )
        return result

    def __repr__(self) -> str:
        params = self.params()
        kind = f" ({cell.name})" if isinstance(cell := getattr(self, "cell", None), Cell) else ""
        rows = [f"\n  {name:<{max(map(len, params))}}  {p.shape}" for name, p in params.items()]
        count = sum(p.w.size for p in params.values())
        return f"{type(self).__name__}{kind} with {count:,} parameters" + "".join(rows)

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __getstate__(self) -> Any:
        """Refuse what pickle or deepcopy would change."""
        params = self.params()
        check_untied(params)
        if "cell.0" in params:
            raise TypeError(
                "a copy would not hold the Mats that the cell reads from outside: "
                "declare them with @cell(params=...)"
            )
        return super().__getstate__()

    def state_dict(self) -> dict[str, np.ndarray]:
        """A copy of every parameter's values, as host arrays with the names of `params`."""
        return {name: to_numpy(p.w).copy() for name, p in self.params().items()}

    def load_state_dict(self, saved: Mapping[str, Any]) -> None:
        """Restore what `state_dict` gave. If any of it does not fit, nothing is changed."""
        params, arrays = self.params(), {}
        misfit = f"the weights do not fit this {type(self).__name__}"
        for name in [*params, *saved]:
            if name not in saved:
                raise ValueError(f"{misfit}: they have no {name!r}")
            if name not in params:
                raise ValueError(f"{misfit}: it has no {name!r}")
        for name, p in params.items():
            w = to_numpy(saved[name])
            if w.shape != p.shape:
                raise ValueError(f"{misfit}: {name!r} must have shape {p.shape}, not {w.shape}")
            if w.dtype.kind not in "fiu":
                raise ValueError(f"{misfit}: {name!r} must hold real numbers, not {w.dtype}")
            arrays[name] = xp.array(w, p.w.dtype)
        note_moved(params)  # a graph that has read the old weights can no longer run backward
        for name, p in params.items():
            p.w[...] = arrays[name]


def _mats_in(name: str, value: Any) -> Iterator[tuple[str, Mat]]:
    parts: Any = ()
    if isinstance(value, Mat):
        yield name, value
    elif isinstance(value, Layer):
        parts = value.params().items()
    elif isinstance(value, Mapping):
        parts = value.items()
    elif isinstance(value, list | tuple | deque):
        parts = enumerate(value)
    elif isinstance(value, SimpleNamespace) or (is_dataclass(value) and type(value) is not Cell):
        parts = getattr(value, "__dict__", {}).items()
    elif isinstance(value, set | frozenset) and any(isinstance(x, Mat | Layer) for x in value):
        raise TypeError(f"{name} is a set, whose order changes from run to run: use a list")
    for key, part in parts:
        yield from _mats_in(f"{name}.{key}", part)


@cache
def _say_once(message: str) -> None:
    logging.getLogger("minirnn").warning("%s", message)


def as_mat(x: Any, dtype: Any) -> Any:
    """A layer computes in its weights' precision, whatever it is given."""
    if not isinstance(x, Mat):
        return Mat(x, dtype)
    return x if x.w.dtype == dtype else cast(x, dtype)


def uniform(rng: np.random.Generator, shape: tuple[int, int], bound: float, dtype: Any) -> Mat:
    return Mat(rng.uniform(-bound, bound, shape), dtype)


def check_sizes(**sizes: int) -> None:
    for name, size in sizes.items():
        if size < 1:
            raise ValueError(f"{name} must be at least 1, not {size}")
