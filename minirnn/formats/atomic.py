"""Write a file whole or not at all."""

import os
import time
from contextlib import suppress
from pathlib import Path

DRAFT = ".draft"


def write_atomically(path: Path, data: bytes) -> None:
    """A crash or a full disk leaves the old file as it was."""
    target = Path(os.path.realpath(path))  # if it is a link, the link stays
    draft = target.with_name(target.name + DRAFT)
    try:
        with draft.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())  # or a power cut could leave the new name on an empty file
        _replace(draft, target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        with suppress(OSError):
            draft.unlink()


def _replace(draft: Path, path: Path) -> None:
    """Windows refuses while the old file is being read, as by `sample` during a run, so wait."""
    for _ in range(50):
        with suppress(PermissionError):
            draft.replace(path)
            return
        time.sleep(0.1)
    draft.replace(path)
