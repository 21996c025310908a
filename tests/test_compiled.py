"""The disk cache of compiled code never gives the code of another version."""

import importlib
import sys

import numba
import pytest

from rollouts.util.compiled import KEPT_VERSIONS

SOURCES = {
    "cached_base": """
import enum
import numpy as np
from rollouts.util.compiled import compiled

STEP, OFFSET, UNUSED = 1, 20, 0
TABLE = np.zeros(5000, int)
TABLE[2500] = 300
ROW = np.dtype([("count", np.uint8)])

class Level(enum.IntEnum):
    HIGH = 4000

@compiled
def step():
    return STEP * 1
""",
    "cached_middle": """
from cached_base import step
from rollouts.util.compiled import compiled

@compiled
def middle():
    return step()
""",
    "cached_top": """
import numpy as np
import cached_base
from cached_base import ROW, TABLE, Level
from cached_middle import middle
from rollouts.util.compiled import compiled

@compiled
def total():
    width = np.empty(1, ROW).itemsize
    return middle() + cached_base.OFFSET + TABLE[2500] + Level.HIGH.value + 50_000 * width
""",
}


class Project:
    """Three modules, of which each imports from the one before."""

    def __init__(self, folder):
        self.folder = folder
        for name, source in SOURCES.items():
            (folder / f"{name}.py").write_text(source)

    def edit_base(self, old, new):
        path = self.folder / "cached_base.py"
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))

    def start(self):
        """The base module and the top function, as a new process would import them."""
        self.forget()
        importlib.invalidate_caches()
        total = importlib.import_module("cached_top").total
        return sys.modules["cached_base"], total

    def forget(self):
        for name in SOURCES:
            sys.modules.pop(name, None)


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    project = Project(tmp_path)
    yield project
    project.forget()


def test_compiled_code_follows_each_kind_of_edit_to_another_file(project):
    assert project.start()[1]() == 54_321
    for old, new, expected in [
        ("= 1, 20", "= 2, 20", 54_322),  # a constant that a callee's callee reads
        ("STEP * 1", "STEP * 3", 54_326),  # that callee's code
        ("20, 0", "70, 0", 54_376),  # a constant that is read through its module
        ("= 300", "= 800", 54_876),  # the middle of a long array
        ("4000", "9000", 59_876),  # a member of an enum
        ("uint8", "uint16", 109_876),  # a dtype
    ]:
        project.edit_base(old, new)
        assert project.start()[1]() == expected


def test_an_edit_that_the_code_does_not_depend_on_compiles_nothing(project):
    project.start()[1]()
    project.edit_base("20, 0", "20, 7\n\n")
    _, total = project.start()
    assert total() == 54_321
    assert total.stats.cache_hits and not total.stats.cache_misses


def test_a_patched_constant_is_used_and_reaches_no_other_process(project):
    project.start()[1]()
    base, total = project.start()
    base.STEP = 5
    assert total() == 54_325
    _, total = project.start()
    assert total() == 54_321
    assert not total.stats.cache_misses


def test_a_patch_that_comes_too_late_does_not_spoil_the_cache(project):
    base, total = project.start()
    base.step()
    base.STEP = 5
    assert total() == 54_321
    base, total = project.start()
    base.STEP = 5
    assert total() == 54_325


def test_the_cache_keeps_only_the_latest_versions(project):
    for value in range(KEPT_VERSIONS + 2):
        base, _ = project.start()
        base.STEP = value
        assert base.step() == value
    assert len(list(project.folder.rglob("*.nb[ic]"))) == 2 * KEPT_VERSIONS
