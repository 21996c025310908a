"""Which edits to a user's code and data make a sweep's row out of date, and which do not."""

import json
import os
import subprocess
import sys

import gymnasium as gym
import pytest
from conftest import ROOT

from optionchain.sweeps.environment import prepare
from optionchain.sweeps.user_code import UserCode
from rollouts.envs.domains import ARCADE
from rollouts.envs.environments import EnvSettings

PACKAGE = {
    "mine/__init__.py": "A = 1",
    "mine/game.py": (
        "import json, pytest\n"
        "from . import rules\n"
        "from .deep.prizes import B\n"
        "INNER = 'inner_game:make'\n"
        "def make():\n"
        "    import late_rules\n"
    ),
    "mine/rules.py": "from mine import game",
    "mine/deep/prizes.py": "B = 1",
    "mine/unused.py": "C = 1",
    "inner_game.py": "D = 1",
    "late_rules.py": "E = 1",
}
SCRIPT = """
import dataclasses, enum, functools
import gymnasium as gym, numpy as np
from optionchain.sweeps.user_code import UserCode

PRIZE, SEEDS = 1, [0]

class Move(enum.Enum):
    LEFT = 11

@dataclasses.dataclass
class Rules:
    lives: int = 12

@functools.cache
def cost():
    return 13

class Game(gym.Env):
    action_space, walls = gym.spaces.Discrete(14), np.arange(15)

    @property
    def speed(self):
        return 16

    def step(self, action, scale=17):
        return [PRIZE for _ in {"a", "b", "c"}], Move.LEFT, Rules(), cost(), super().step

def scaled(factor):
    return lambda size: (Game(), factor)

gym.register("Own-v0", scaled(18), max_episode_steps=19, kwargs={"size": 20})
digest = UserCode.of(["Own-v0"]).digest
"""


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


@pytest.mark.parametrize("name", PACKAGE)
@pytest.mark.parametrize("root", ["mine.game:make", "Mine-v0"])
def test_every_module_that_a_game_imports_counts(tmp_path, monkeypatch, root, name):
    write(tmp_path, PACKAGE)
    monkeypatch.syspath_prepend(tmp_path)
    spec = gym.envs.registration.EnvSpec("Mine-v0", "mine.game:make")
    monkeypatch.setitem(gym.registry, spec.id, spec)
    before = UserCode.of([root])
    assert before.libraries == {"pytest": pytest.__version__}
    write(tmp_path, {name: f"# Only a comment.\n{PACKAGE[name]}"})
    assert UserCode.of([root]).digest == before.digest
    write(tmp_path, {name: f"{PACKAGE[name]}\nMORE = 2"})
    assert (UserCode.of([root]).digest == before.digest) == (name == "mine/unused.py")


@pytest.mark.filterwarnings("ignore:.*Overriding environment")
def test_of_a_script_only_what_the_game_uses_counts(monkeypatch):
    def digest(script):
        variables = {"__name__": "__main__"}
        exec(script, variables)
        return variables["digest"]

    monkeypatch.setitem(gym.registry, "Own-v0", gym.spec("CartPole-v1"))  # so that it is removed
    first = digest(SCRIPT)
    assert digest("\n" + SCRIPT.replace("[0]", "[0, 1]")) == first
    for old in "1,", *map(str, range(11, 21)):
        assert digest(SCRIPT.replace(old, f"9{old}")) != first, old

    def in_new_process(hash_seed):
        variables = os.environ | {"PYTHONPATH": str(ROOT), "PYTHONHASHSEED": hash_seed}
        line = [sys.executable, "-c", f"{SCRIPT}\nprint(digest)"]
        return subprocess.check_output(line, env=variables)

    assert in_new_process("1") == in_new_process("2")


def test_files_that_a_game_reads_count_and_its_log_does_not(tmp_path, monkeypatch):
    game = (
        "import importlib, pathlib, toy\n"
        "HERE = pathlib.Path(__file__).parent\n"
        "PRIZE = (HERE / 'prize.txt').read_text()\n"
        "def make(level):\n"
        "    importlib.import_module(pathlib.Path(level).read_text())\n"
        "    with (HERE / 'log.txt').open('a') as log:\n"
        "        log.write('made')\n"
        "    (HERE / 'log.txt').read_text()\n"
        "    return toy.Rally()\n"
    )
    files = {"reader.py": game, "prize.txt": "1", "level.txt": "level_1", "level_1.py": ""}
    write(tmp_path, files)
    monkeypatch.syspath_prepend(tmp_path)
    kwargs = json.dumps({"level": str(tmp_path / "level.txt")})
    found = prepare(EnvSettings("reader:make", kwargs=kwargs), [])
    assert found.title == 'reader:make {"level": "***/level.txt"}'
    assert set(found.code.files) == {str(tmp_path / "prize.txt"), str(tmp_path / "level.txt")}
    write(tmp_path, {"prize.txt": "2", "level_1.py": "A = 1"})
    assert found.code.edited() == ["level_1", str(tmp_path / "prize.txt")]
    assert prepare(EnvSettings("reader:make", kwargs=kwargs), []).code.digest != found.code.digest


@pytest.mark.parametrize("value", ["levels/a/1.png", ["levels"], "--level=levels/a/1.png"])
def test_files_and_folders_that_keywords_name_count(tmp_path, monkeypatch, value):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "levels" / "a").mkdir(parents=True)
    kwargs = json.dumps({"level": value, "here": ".", "long": "x" * 5000})
    digests = []
    for step, content in enumerate("112"):
        write(tmp_path, {"levels/a/1.png": content, "other.txt": str(step)})
        digests.append(prepare(EnvSettings(ARCADE, kwargs=kwargs), []).code.digest)
    assert digests[0] == digests[1] != digests[2]


def test_a_detectors_weights_count_on_a_built_in_game(tmp_path, monkeypatch):
    detector = (
        "import pathlib\n"
        "class Detector:\n"
        "    def reset(self): pathlib.Path(__file__).with_name('weights.txt').read_text()\n"
        "    def detect(self, frame): return {}\n"
    )
    write(tmp_path, {"weighted.py": detector, "weights.txt": "1"})
    monkeypatch.syspath_prepend(tmp_path)
    found = prepare(EnvSettings(ARCADE, objects="weighted:Detector"), ["weighted:Detector"])
    assert set(found.code.files) == {str(tmp_path / "weights.txt")}
