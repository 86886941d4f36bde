"""Files that may be cut short: writing them whole, and reporting those that are damaged."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from minirnn.errors import InputError

DRAFT = ".draft"


def write_atomically(path: Path, data: bytes) -> None:
    """A crash or a full disk leaves the old file as it was."""
    draft = path.with_name(path.name + DRAFT)
    try:
        with draft.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())  # or a power cut could leave the new name on an empty file
        draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def damage_reported(path: Path) -> Iterator[None]:
    """Turn whatever goes wrong in making sense of a file's contents into one line."""
    try:
        yield
    except InputError:
        raise
    except KeyError as error:
        raise InputError(f"{path} is damaged: {error} is missing or unknown") from error
    except (ValueError, TypeError, AttributeError, IndexError, OverflowError, EOFError) as error:
        raise InputError(f"{path} is damaged: {error}") from error
