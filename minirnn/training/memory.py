"""Refuse a run that will not fit in memory, before the system kills it without a word."""

from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import psutil

from minirnn.errors import InputError
from minirnn.formats.records import Recipe
from minirnn.layers.charrnn import Sizes

# Linux limits a container through control groups. These are ours, and this is where they all are.
OWN_GROUPS = Path("/proc/self/cgroup")
ALL_GROUPS = Path("/sys/fs/cgroup")


def check_memory(recipe: Recipe, vocab_size: int, sizes: Sizes) -> None:
    params, cell = sizes.count_params(vocab_size), sizes.cell
    # Weights, gradients and solver state, and the copies of them that a checkpoint is made from.
    for_params = 4 * params * (22 if recipe.solver == "shampoo" else 12)
    per_unit = 2 * cell.gates + len(cell.states) + 3
    for_batch = 4 * recipe.batch * recipe.seq * (per_unit * sum(sizes.hidden) + vocab_size)
    free, in_container = free_memory()
    if for_params + for_batch > free:
        where = " within the container's limit" if in_container else ""
        raise InputError(
            f"not enough memory: {params:,} parameters need {for_params / 1e9:,.2f} GB, and a "
            f"batch of {recipe.batch} x {recipe.seq} with {vocab_size:,} distinct characters needs "
            f"{for_batch / 1e9:,.2f} GB, but {free / 1e9:.2f} GB is free{where}: "
            "lower `hidden`, `layers`, `batch` or `seq`"
        )


def free_memory() -> tuple[int, bool]:
    """The bytes that are free, and whether it is a container that limits them."""
    on_machine = psutil.virtual_memory().available
    return min([(on_machine, False), *((room, True) for room in _room_in_groups())])


def _room_in_groups() -> Iterator[int]:
    """The bytes left under each limit: that of our own group, and of every group above it."""
    if not OWN_GROUPS.exists():
        return
    for line in OWN_GROUPS.read_text("utf-8", "surrogateescape").splitlines():
        _, controllers, name = line.split(":", 2)
        if controllers == "":  # version 2 of control groups
            root, limit, usage, prefix = ALL_GROUPS, "memory.max", "memory.current", ""
        elif "memory" in controllers.split(","):
            root, prefix = ALL_GROUPS / "memory", "total_"
            limit, usage = "memory.limit_in_bytes", "memory.usage_in_bytes"
        else:
            continue
        # Inside a container, the root may be the only one of these that can be seen.
        own = PurePosixPath(name.lstrip("/"))
        for folder in (root / group for group in [own, *own.parents]):
            try:
                most = (folder / limit).read_text().strip()
                used = int((folder / usage).read_text())
                stats = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
            except OSError:
                continue
            if most != "max":
                # Cached files count as used, but the kernel drops them when memory is needed.
                cached = sum(int(stats.get(f"{prefix}{x}_file", 0)) for x in ("active", "inactive"))
                yield max(int(most) - used + cached, 0)
