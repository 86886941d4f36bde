"""Run the chapters' code, which checks their claims and solutions and redraws their figures.

python tutorials/run.py [CHAPTER...]        figures go to figures/ in the folder given by --into
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import jupytext

HERE = Path(__file__).resolve().parent


def run(chapter: Path, into: Path) -> None:
    (into / "figures").mkdir(exist_ok=True)
    paths = os.pathsep.join(filter(None, [str(HERE), os.environ.get("PYTHONPATH")]))
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, f"chapter_{chapter.stem}.py")
        jupytext.write(jupytext.read(chapter), script, fmt="py:percent")
        environment = os.environ | {"MPLBACKEND": "agg", "PYTHONPATH": paths, "PYTHONUTF8": "1"}
        subprocess.run([sys.executable, script], cwd=into, env=environment, check=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("chapters", nargs="*", type=Path, default=sorted(HERE.glob("[0-9]*.md")))
    parser.add_argument("--into", type=Path, default=HERE)
    arguments = parser.parse_args()
    for chapter in arguments.chapters:
        print(f"== {chapter.name}", flush=True)
        run(chapter, arguments.into)
