"""Find out whether text is being piped in, without waiting for ever on a pipe that stays idle."""

import io
import sys
import time
from typing import cast

from minirnn.errors import InputError


def stream() -> io.BufferedReader:
    if sys.stdin is None:
        raise InputError("standard input is closed: name a file")
    return cast(io.BufferedReader, sys.stdin.buffer)


def has_text(patience: float) -> bool:
    """Does standard input bring anything within so many seconds? Nothing is consumed."""
    if sys.stdin is None or sys.stdin.isatty():
        return False
    deadline = time.monotonic() + patience
    try:
        while _would_block(sys.stdin.fileno()):
            if time.monotonic() >= deadline:
                return False
            time.sleep(0.02)
        return bool(stream().peek(1))
    except OSError:  # nohup, notebooks and test runners leave one that cannot be read
        return False


def _would_block(descriptor: int) -> bool:
    if sys.platform == "win32":  # its select takes only sockets
        import _winapi
        import msvcrt

        try:
            return _winapi.PeekNamedPipe(msvcrt.get_osfhandle(descriptor))[0] == 0
        except OSError:  # it is a file, or a pipe that has ended
            return False
    else:
        import select

        readable, _, _ = select.select([descriptor], [], [], 0)
        return not readable
