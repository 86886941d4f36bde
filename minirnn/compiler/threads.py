"""Share work among the cores. Kernels and NumPy release the GIL, so plain threads are enough."""

import os
import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from contextvars import copy_context
from functools import cache, partial
from itertools import pairwise
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from minirnn.compiler import host
from minirnn.errors import InputError

# A thread must have more to do than the 20 µs that waking it takes. A core with 32-byte vectors
# does about a million multiply-adds in that time, and one with wider vectors does more.
WORK_PER_VECTOR_BYTE = 47_000
CPU_QUOTA = Path("/sys/fs/cgroup/cpu.max")

_chosen: int | None = None


def set_threads(count: int | None) -> None:
    """Use at most this many threads. None means MINIRNN_THREADS, or else every usable core."""
    global _chosen
    if count is not None and count < 1:
        raise InputError(f"the number of threads must be at least 1, not {count}")
    _chosen = count
    get_threads.cache_clear()


@cache
def get_threads() -> int:
    """The most threads that minirnn will use."""
    if _chosen:
        return _chosen
    if setting := os.environ.get("MINIRNN_THREADS"):
        if not setting.isdecimal() or int(setting) < 1:
            raise InputError(f"MINIRNN_THREADS is {setting!r}: set it to a whole number above 0")
        return int(setting)
    affinity = getattr(os, "sched_getaffinity", None)  # only Linux has it
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    with suppress(OSError, ValueError):  # a container may see many cores and be allowed few
        quota, period = map(int, CPU_QUOTA.read_text().split())
        cores = min(cores, -(-quota // period))
    return cores


def shares(size: int, work: float, grain: int = 1) -> list[tuple[int, int]]:
    """Cut range(size) at multiples of `grain`, for as many threads as `work` multiply-adds pay."""
    waking = WORK_PER_VECTOR_BYTE * host.vector_bytes()
    if work < 2 * waking:
        return [(0, size)]
    grains = -(-size // grain)
    count = int(min(get_threads(), grains, work // waking))
    # The caller takes the first share, and works on it while the others wake, so that is larger.
    each = max(1, grains * (1 - 1.5 * waking / work) / count)
    cuts = [0] + [min(size, round(grains - each * i) * grain) for i in reversed(range(count))]
    return list(pairwise(cuts))


def run(task: Callable[..., object], jobs: Sequence[tuple[Any, ...]], *common: Any) -> None:
    """Call `task(*common, *job)` for every job, at the same time, and wait for all of them."""
    if len(jobs) == 1:
        task(*common, *jobs[0])
        return
    # Any thread takes the next call, so one that is late holds up nobody, and keeps no array alive.
    # A deque gives each call out once, even on a Python without the GIL. An iterator would not.
    waiting = deque([partial(task, *common, *job) for job in jobs])
    outcomes: SimpleQueue[BaseException | None] = SimpleQueue()

    def work() -> None:
        while True:
            try:
                call = waiting.popleft()
            except IndexError:
                return
            outcome = None
            try:
                call()
            except BaseException as error:  # Ctrl-C too: it waits until nothing is being written
                outcome = error
            outcomes.put(outcome)

    for number in range(min(len(jobs), get_threads()) - 1):
        _helper(number).put(partial(copy_context().run, work))  # np.errstate travels with it
    work()
    for outcome in [outcomes.get() for _ in jobs]:
        if outcome is not None:
            raise outcome


@cache
def _helper(number: int) -> SimpleQueue[Callable[[], None]]:
    """Start a thread, and return its inbox. (An executor's futures cost several times more.)"""
    inbox: SimpleQueue[Callable[[], None]] = SimpleQueue()

    def serve() -> None:
        while True:
            inbox.get()()

    threading.Thread(target=serve, name=f"minirnn-{number}", daemon=True).start()
    return inbox


@cache
def _blas() -> tuple[Any, list[Any]]:
    from threadpoolctl import ThreadpoolController

    return threading.RLock(), ThreadpoolController().select(user_api="blas").lib_controllers


def run_with_blas(task: Callable[..., object], jobs: Sequence[tuple[Any, ...]]) -> None:
    """`run`, with BLAS held to one thread: its idle threads spin, and would fight ours."""
    lock, libraries = _blas()

    def restore() -> None:
        for library, count in zip(libraries, before, strict=True):
            library.set_num_threads(count)
        # threadpoolctl 3.8 would keep OpenBLAS for this thread, and ignore every other one.
        for library in libraries:
            if hasattr(library, "clear_controlling_thread"):
                library.clear_controlling_thread()

    with lock:  # the setting belongs to the whole process, so callers take turns
        before = [library.num_threads for library in libraries]
        try:
            for library in libraries:
                library.set_num_threads(1)
            run(task, jobs)
            restore()
        except BaseException:  # unlike `finally`, this also covers a Ctrl-C in the line above
            restore()
            raise


if hasattr(os, "register_at_fork"):  # a forked child has none of its parent's threads
    os.register_at_fork(after_in_child=_helper.cache_clear)
    os.register_at_fork(after_in_child=_blas.cache_clear)
    os.register_at_fork(after_in_child=get_threads.cache_clear)
