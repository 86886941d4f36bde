"""Pin down a run's text, so that the run can find the same text again when it is resumed."""

import os
from pathlib import Path

from minirnn.errors import InputError
from minirnn.formats.folder import RunFolder
from minirnn.text.reading import File, Source, Text, list_files, read_text

Settled = str | list[Path]
# Such a path may lead to an ordinary file now, but in another process it leads elsewhere.
DESCRIPTORS = ("/dev/stdin", "/dev/fd/", "/proc/")


def settle(source: Source, encoding: str) -> Settled:
    """The files, found once and for all; or the text itself, if they would not give it again."""
    if isinstance(source, str):
        return source
    files = list_files(source)
    lasting = [file for file in files if isinstance(file, Path) and _lasts(file)]
    return lasting if lasting == files else Text(read_text(files, encoding))


def _lasts(path: Path) -> bool:
    return path.is_file() and not os.path.abspath(path).startswith(DESCRIPTORS)  # noqa: PTH100


def name_of(first: File | str | os.PathLike[str]) -> str:
    """What to call a run whose text begins with this file."""
    if not isinstance(first, str | os.PathLike):
        return "stdin"
    return Path(os.path.abspath(first)).stem  # noqa: PTH100 (resolve would follow a link)


def record_source(source: Settled, folder: RunFolder) -> None:
    """Keep the names of the files in the run's folder, or else the text itself."""
    if isinstance(source, str):
        folder.save_text(source)
    folder.save_files([] if isinstance(source, str) else [str(x.absolute()) for x in source])


def recorded_source(files: list[str] | None, folder: RunFolder) -> Source:
    """The reverse of `record_source`. A checkpoint of version 1 names its own `files`."""
    files = files or folder.read_files()
    if files is None and not folder.text.exists():
        raise InputError(f"{folder.files}: no such file")
    if not files:
        return folder.read_text()
    for file in files:
        if not os.path.isfile(file):  # noqa: PTH113 (Path.is_file raises for some names)
            raise InputError(f"{file:.300}: no such file")
    return files
