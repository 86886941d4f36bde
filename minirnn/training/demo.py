"""A text that every user has: source files of Python's standard library."""

import sysconfig
from pathlib import Path

MODULES = (
    *("argparse", "calendar", "configparser", "dataclasses", "difflib", "doctest", "enum"),
    *("functools", "inspect", "pickle", "shutil", "statistics", "subprocess", "textwrap"),
)
STEPS = 600  # so that a first run, compiling included, takes well under a minute


def demo_files() -> list[Path]:
    return [Path(sysconfig.get_path("stdlib")) / f"{module}.py" for module in MODULES]
