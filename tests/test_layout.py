"""Imports run one way, in the order that docs/architecture.md gives."""

import ast
import re

from support import TESTS

import minirnn

PACKAGE = TESTS.parent / "minirnn"


def imports(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}".split(".") for alias in node.names)


def test_a_module_imports_only_from_the_rows_above_it():
    page = (TESTS.parent / "docs" / "architecture.md").read_text("utf-8")
    table = page.partition("| Job |")[2].partition("##")[0]
    order = re.findall(r"`(\w+)/?`", " ".join(re.findall(r"(?m)^\| (.*?) \|", table)))
    for path in PACKAGE.rglob("*.py"):
        if path.parent == PACKAGE and path.stem.startswith("__"):
            continue
        place = path.relative_to(PACKAGE).with_suffix("").parts[0]
        for library, *inner in imports(path):
            if library == "minirnn" and inner:
                assert order.index(inner[0]) <= order.index(place), (path, inner)
            assert place == "compiler" or library not in ("numba", "llvmlite"), path
            assert place == "backend" or library != "cupy", path


def test_nothing_above_the_layers_reaches_inside_a_charrnn():
    insides = {*vars(minirnn.CharRNN(2, 2)), "features", "widths", "embed", "losses", "loss"}
    for path in PACKAGE.rglob("*.py"):
        below = {"core", "ops", "checks", "compiler", "layers"} & set(
            path.relative_to(PACKAGE).parts
        )
        if below or path.name == "recurrentjs.py":
            continue
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Attribute) and ast.unparse(node.value).endswith("network"):
                assert node.attr not in insides, (path, node.lineno)
            if isinstance(node, ast.Attribute):
                assert node.attr not in {"embedding", "output", "features", "widths"}, path


def test_every_public_name_loads_and_is_in_the_docs():
    docs = "".join(page.read_text("utf-8") for page in (TESTS.parent / "docs").glob("*.md"))
    for name in minirnn.__all__:
        assert getattr(minirnn, name) is not None
        assert re.search(rf"\b{name}\b", docs), name
