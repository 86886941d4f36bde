"""Read files as normalised text: no byte-order mark, "\\n" for line ends, accents composed."""

import io
import os
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TypeAlias

from minirnn.errors import InputError

Files: TypeAlias = os.PathLike[str] | Iterable[str | os.PathLike[str]]
Source: TypeAlias = str | Files  # a string is the text itself
CHUNK = 1 << 20  # characters: a large text is never in memory as one string


def normalise(text: str) -> str:
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    return unicodedata.normalize("NFC", text)


def list_files(files: Files) -> list[Path]:
    """The files named, with each folder replaced by all that is below it and not hidden."""
    found = []
    for path in [Path(files)] if isinstance(files, os.PathLike) else map(Path, files):
        if not path.exists():
            raise InputError(f"{path}: no such file or folder")
        if not path.is_dir():
            found.append(path)
            continue
        inside = [
            file
            for file in path.rglob("*")
            if file.is_file() and not any(part[0] == "." for part in file.relative_to(path).parts)
        ]
        if not inside:
            raise InputError(f"{path}: the folder has no files")
        found += sorted(inside, key=lambda file: file.parts)
    return found


def read_chunks(source: Source, encoding: str = "utf-8") -> Iterator[str]:
    """The normalised text, a piece at a time. Each file starts on a new line."""
    if isinstance(source, str):
        text = normalise(source)
        yield from (text[i : i + CHUNK] for i in range(0, len(text), CHUNK))
        return
    last = "\n"
    for path in list_files(source):
        for i, chunk in enumerate(filter(None, _read_file(path, encoding))):
            if i == 0 and not last.endswith("\n"):
                yield "\n"
            yield (last := chunk)


def read_text(files: Files | str, encoding: str = "utf-8") -> str:
    """The normalised text of a file, a folder, or a list of them."""
    return "".join(read_chunks([files] if isinstance(files, str) else files, encoding))


def _read_file(path: Path, encoding: str) -> Iterator[str]:
    advice = "if it is text, name its encoding with --encoding, such as cp1252 or utf-16"
    try:
        with path.open("rb") as raw, io.TextIOWrapper(raw, encoding) as file:
            try:
                # Up to a line's end, so that no accent is parted from its letter.
                while chunk := file.read(CHUNK) + file.readline():
                    if "\0" in chunk:
                        raise InputError(f"{path} has NUL bytes, as binary files do: {advice}")
                    yield normalise(chunk)
            except UnicodeDecodeError as error:
                behind = len(error.object) - error.start  # the decoder saw only the last block
                place = f"at offset {raw.tell() - behind}" if file.seekable() else "in it"
                raise InputError(f"{path}: the byte {place} is not {encoding}: {advice}") from error
    except LookupError as error:
        raise InputError(f"--encoding {encoding}: no such text encoding") from error
    except UnicodeError as error:
        raise InputError(f"{path} is not {encoding} ({error}): {advice}") from error
