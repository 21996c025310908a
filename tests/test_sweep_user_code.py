"""Which edits to a user's code and data make a sweep's row out of date, and which do not."""

import json
import os
import subprocess
import sys

import cv2
import gymnasium as gym
import numpy as np
import pytest
from conftest import ROOT

from optionchain.sweeps import environment, user_code
from optionchain.sweeps.environment import has_changed, prepare
from optionchain.sweeps.sample import Sample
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
    write(tmp_path, {name: f"# Only a comment.\n{PACKAGE[name]}"})
    assert UserCode.of([root]).digest == before.digest
    write(tmp_path, {name: f"{PACKAGE[name]}\nMORE = 2"})
    assert (UserCode.of([root]).digest == before.digest) == (name == "mine/unused.py")


def test_an_installed_package_counts_by_its_release(tmp_path, monkeypatch):
    write(tmp_path, PACKAGE)
    monkeypatch.syspath_prepend(tmp_path)
    before = UserCode.of(["mine.game:make"])
    monkeypatch.setattr(user_code, "library_version", lambda name: "0.1")
    assert "pytest" not in before.modules
    assert UserCode.of(["mine.game:make"]).digest != before.digest


def test_a_variable_counts_if_the_code_names_it(tmp_path, monkeypatch):
    write(tmp_path, {"late.py": "import os\ndef win(): return os.getenv('LAST_PRIZE')"})
    monkeypatch.syspath_prepend(tmp_path)
    before = UserCode.of(["late:win"]).digest
    monkeypatch.setenv("OTHER_PRIZE", "2")
    assert UserCode.of(["late:win"]).digest == before
    monkeypatch.setenv("LAST_PRIZE", "2")
    assert UserCode.of(["late:win"]).digest != before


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


READER = """
import importlib, os, pathlib, random, time
import cv2, gymnasium as gym, numpy as np, toy

class Rules:
    last_prize = int(cv2.imread("last.png").max())

class Game(gym.RewardWrapper):
    def __init__(self, log):
        super().__init__(toy.Rally())
        self.began, self.log, self.rng = time.time(), log, np.random.default_rng()
        self.bonus = os.environ["_".join(["THE", "BONUS"])]
        importlib.import_module("level_" + str(1))

    def reward(self, reward):
        with open(self.log, "a") as log:
            log.write("step")
        return cv2.imread("step.png").max() + random.random() + self.rng.random()

def unrepeatable():
    return gym.wrappers.TransformReward(toy.Rally(), lambda reward: time.time())
"""


@pytest.fixture
def reader(tmp_path, monkeypatch):
    """Gives a function that prepares a game which reads much that no keyword names."""
    write(tmp_path, {"reader.py": READER, "level_1.py": "", "log.txt": ""})
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("THE_BONUS", "1")
    for name in "last.png", "step.png":
        paint(name, 1)
    return lambda: prepare(EnvSettings("reader:Game", kwargs='{"log": "log.txt"}'), [])


def paint(name, value):
    cv2.imwrite(name, np.full((2, 2), value, np.uint8))


@pytest.mark.slow
def test_what_a_game_reads_counts_and_its_log_and_clock_do_not(reader, tmp_path, monkeypatch):
    first = reader()
    digests = [first.digest]
    assert reader().digest == first.digest and not has_changed(first)
    for edit in (
        lambda: monkeypatch.setenv("THE_BONUS", "2"),  # it shows only in an attribute
        lambda: paint("last.png", 2),  # only in a class
        lambda: write(tmp_path, {"level_1.py": "def late(): pass"}),
        lambda: paint("step.png", 2),  # only in play
    ):
        edit()
        digests.append(reader().digest)
        assert digests[-1] not in digests[:-1]
    assert has_changed(first) and first.code.edited() == ["level_1"]


CACHED = """
import datetime, functools, inspect, json, pathlib, toy

@functools.cache
def config():
    return json.loads(pathlib.Path("config.json").read_text())

class Game(toy.Rally):
    def __init__(self):
        super().__init__()
        config(), inspect.getsource(Game)
        now = datetime.datetime.fromtimestamp(pathlib.Path("clock").stat().st_mtime)
        self.logs = {"day": now.date(), "folder": pathlib.Path(now.strftime("logs/%Y%m%d-%H%M"))}
        self.name = now.strftime("run of %b %d")
        best = pathlib.Path("best.txt")
        best.read_text(), best.write_text(self.name)
"""


@pytest.mark.slow
def test_a_cached_file_counts_and_a_timestamp_does_not(tmp_path, monkeypatch):
    def digest():
        return prepare(EnvSettings("cached:Game"), []).digest

    write(tmp_path, {"cached.py": CACHED, "config.json": "1", "clock": "", "best.txt": ""})
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    first = digest()
    os.utime("clock", (1e9, 1e9))
    write(tmp_path, {"cached.py": f"# Only a comment.{CACHED}"})
    assert digest() == first
    write(tmp_path, {"config.json": "-5"})
    assert digest() != first


def test_a_crashed_sampler_is_not_taken_for_other_play(monkeypatch, capfd):
    samples = iter([Sample("a"), Sample("a"), Sample(), Sample("a"), Sample()])
    monkeypatch.setattr(environment, "_sample_in_new_process", lambda recipe: next(samples))
    assert not has_changed(prepare(EnvSettings("toy:Rally"), []))
    prepare(EnvSettings("toy:Rally"), [])
    assert "plays differently" not in capfd.readouterr().err


@pytest.mark.slow
def test_a_game_that_does_not_repeat_is_never_reused(reader, capfd):
    first, second = (prepare(EnvSettings("reader:unrepeatable"), []) for _ in range(2))
    assert first.digest != second.digest and not has_changed(first)
    assert "plays differently each time" in capfd.readouterr().err


@pytest.mark.parametrize("value", ["levels/a/1.png", ["levels"], "--level=levels/a/1.png"])
def test_files_and_folders_that_keywords_name_count(tmp_path, monkeypatch, value):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "levels" / "a").mkdir(parents=True)
    kwargs = json.dumps({"level": value, "here": ".", "long": "x" * 5000})
    digests = []
    for step, content in enumerate("112"):
        write(tmp_path, {"levels/a/1.png": content, "other.txt": str(step)})
        digests.append(prepare(EnvSettings(ARCADE, kwargs=kwargs), []).digest)
    assert digests[0] == digests[1] != digests[2]


@pytest.mark.slow
def test_a_detectors_weights_count_on_a_built_in_game(tmp_path, monkeypatch):
    detector = (
        "import pathlib, torch\n"
        "class Detector:\n"
        "    def reset(self):\n"
        "        text = pathlib.Path(__file__).with_name('weights.txt').read_text()\n"
        "        self.weight = torch.tensor(float(text))\n"
        "    def detect(self, frame): return {'Hero': (self.weight.item(), 1, 1)}\n"
    )
    write(tmp_path, {"weighted.py": detector, "weights.txt": "1"})
    monkeypatch.syspath_prepend(tmp_path)
    found = prepare(EnvSettings(ARCADE, objects="weighted:Detector"), ["weighted:Detector"])
    write(tmp_path, {"weights.txt": "2"})
    assert has_changed(found)
