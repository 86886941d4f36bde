"""Containers, and machines for which not every wheel exists."""

import tomllib

import pytest
from packaging.requirements import Requirement
from support import TESTS, sentences

import minirnn as m
from minirnn.training import memory

MB = 10**6


def version_2(limit, cached):
    return {
        "memory.max": limit,
        "memory.current": 490 * MB,
        "memory.stat": f"anon 1\nactive_file {cached // 2}\ninactive_file {cached // 2}",
    }


def version_1(limit, cached):
    return {
        "memory.limit_in_bytes": 2**63 - 4096 if limit == "max" else limit,
        "memory.usage_in_bytes": 490 * MB,
        "memory.stat": f"total_active_file {cached // 2}\ntotal_inactive_file {cached // 2}",
    }


@pytest.mark.parametrize("limited", ["", "pod", "pod/job"])
@pytest.mark.parametrize(
    ("files", "own", "root"),
    [(version_2, "0::/pod/job", "."), (version_1, "4:memory:/pod/job\n1:cpu:/\n0::/", "memory")],
)
def test_a_containers_limit_is_heeded(files, own, root, limited, tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "ALL_GROUPS", tmp_path)
    monkeypatch.setattr(memory, "OWN_GROUPS", tmp_path / "own")
    (tmp_path / "own").write_text(own)

    def train(cached):
        for group in "pod/job", "pod", "":
            (folder := tmp_path / root / group).mkdir(parents=True, exist_ok=True)
            for name, value in files(500 * MB if group == limited else "max", cached).items():
                (folder / name).write_text(f"{value}\n")
        return m.train(sentences(150), tmp_path / "run", steps=1, solver="adam", quiet=True)

    with pytest.raises(m.InputError, match=r"0\.01 GB is free within the container's limit"):
        train(cached=0)
    assert train(cached=300 * MB).step == 1


@pytest.mark.parametrize(
    ("system", "machine", "newest"),
    [("darwin", "x86_64", "0.62.1"), ("darwin", "arm64", "0.63.0"), ("linux", "x86_64", "0.63.0")],
)
def test_only_an_intel_mac_is_held_to_the_last_numba_with_wheels_for_it(system, machine, newest):
    project = tomllib.loads((TESTS.parent / "pyproject.toml").read_text("utf-8"))["project"]
    versions = ["0.62.1", "0.63.0"]
    for needed in map(Requirement, project["dependencies"]):
        platform = {"sys_platform": system, "platform_machine": machine}
        if needed.name == "numba" and (not needed.marker or needed.marker.evaluate(platform)):
            versions = list(needed.specifier.filter(versions))
    assert versions[-1] == newest
