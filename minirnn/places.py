"""Where runs are kept, and how a run's folder is told from any other."""

from pathlib import Path

RUNS = Path("runs")  # where a run goes if it is not given a folder
LAST_CHECKPOINT = "last.safetensors"  # every run has one, from before its first step


def is_run(folder: Path) -> bool:
    return (folder / LAST_CHECKPOINT).exists()
