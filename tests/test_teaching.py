"""The tutorials, the examples, and the code in the README and the docs, as a reader runs them."""

import re

import pytest
from support import TESTS, python

ROOT = TESTS.parent
pytestmark = pytest.mark.slow


def each(*patterns):
    paths = [path for pattern in patterns for path in sorted(ROOT.glob(pattern))]
    return pytest.mark.parametrize("path", paths, ids=lambda path: path.name)


@each("tutorials/[0-9]*.md")
def test_a_chapters_claims_and_solutions_hold_and_it_draws_what_it_shows(path, tmp_path):
    python(ROOT / "tutorials" / "run.py", path, "--into", tmp_path)
    shown = set(re.findall(r"\]\(figures/(.*?)\)", path.read_text("utf-8")))
    assert shown == {figure.name for figure in (tmp_path / "figures").iterdir()} != set()
    assert all((path.parent / "figures" / name).exists() for name in shown)


@each("examples/*.py")
def test_an_example_runs_and_reports(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    output = python(path).stdout
    assert output.strip()
    assert not re.search(r"(loss|error|perplexity) nan", output)


@each("README.md", "docs/*.md")
def test_the_code_on_a_page_runs_and_its_links_lead_somewhere(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = path.read_text("utf-8")
    (tmp_path / "input.txt").write_text((ROOT / "docs" / "api.md").read_text("utf-8"), "utf-8")
    (tmp_path / "page.py").write_text(
        "\n".join(re.findall(r"(?s)```python\n(.*?)```", text)), "utf-8"
    )
    python("page.py")
    for link in re.findall(
        r"\]\((?!http|#)([^)#\s]+)[^)\s]*\)", re.sub(r"(?s)```.*?```", "", text)
    ):
        assert (path.parent / link).exists(), link
