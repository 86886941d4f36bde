"""Fill a template from pages/ and write it as one file, with its styles and scripts inside."""

import base64
import os
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2

from minirnn.errors import InputError
from minirnn.formats.atomic import write_atomically
from minirnn.text.terminal import printable


def page_path(out: str | os.PathLike[str]) -> Path:
    if Path(out).suffix.lower() != ".html":
        raise InputError(f"{Path(out)}: the page's name must end in .html")
    return Path(out)


def write_page(path: Path, template: str, **values: Any) -> None:
    """Every value is escaped, so that a user's text stays text."""
    loader = jinja2.PackageLoader("minirnn.viz", "pages")
    templates = jinja2.Environment(loader=loader, autoescape=True)
    templates.filters["printable"] = printable
    templates.globals["source"] = _source
    page = templates.get_template(template).render(values)
    write_atomically(path, page.encode("utf-8", "replace"))


def _source(name: str) -> str:
    """A style sheet or a script. `include` might take its braces for a template's."""
    return (files("minirnn.viz") / "pages" / name).read_text("utf-8")


def as_base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
