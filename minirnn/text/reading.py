"""Read files as normalised text: no byte-order mark, "\\n" for line ends, accents composed."""

import io
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import chain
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
    """The files named, with each folder replaced by those below it."""
    found = []
    for path in [Path(files)] if isinstance(files, os.PathLike) else map(Path, files):
        if not path.exists():
            raise InputError(f"{path}: no such file or folder")
        if not path.is_dir():
            found.append(path)
            continue
        inside = list(_texts_below(path))
        if not inside:
            raise InputError(f"{path}: the folder has no files")
        found += inside
    return found


def _texts_below(folder: Path) -> Iterator[Path]:
    """All but what is hidden, and the runs that training has left there."""
    for path in sorted(folder.iterdir(), key=lambda path: path.name):
        if path.name.startswith("."):
            continue
        if path.is_file():
            yield path
        elif path.is_dir() and not path.is_symlink() and not (path / "last.safetensors").exists():
            yield from _texts_below(path)


def read_framed(source: Source, encoding: str, lines: bool) -> Iterator[str]:
    """`read_chunks`, for a model of lines with a line end before the first and after the last."""
    edge = ["\n"] if lines else []
    return chain(edge, read_chunks(source, encoding), edge)


def read_chunks(source: Source, encoding: str = "utf-8") -> Iterator[str]:
    """The normalised text, a piece at a time. Each file starts on a new line."""
    if isinstance(source, str):
        named = len(source) < 1000 and re.search(r"\w[./\\]\w", source)
        if named and (os.path.exists(source) or re.fullmatch(r"\S+\.txt", source)):  # noqa: PTH110
            raise InputError(f"a string is taken as the text itself: pass Path({source!r})")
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
