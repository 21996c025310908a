import contextlib
import io
import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from toy import Rally

from optionchain.cli import main
from options.play.threads import one_thread
from rollouts.envs.collector import play_randomly
from rollouts.envs.game import Game
from rollouts.storage.recorder import Recorder
from rollouts.util.user_files import HOME_VARIABLE

ROOT = Path(__file__).parent.parent
ENV = "toy:Rally-v0"
STEPS = 5000

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def as_in_every_command():
    with one_thread():
        yield


@pytest.fixture(scope="session", autouse=True)
def not_the_users_own_lists(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(HOME_VARIABLE, str(tmp_path_factory.mktemp("home")))
        yield


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share a trained run are slow, and go to one worker, so that it is trained once."""
    for item in items:
        for fixture in {"trained", "mini", "discovered", "arcade", "tug", "doubles", "coins"} & set(
            item.fixturenames
        ):
            item.add_marker(pytest.mark.xdist_group(fixture))
            item.add_marker(pytest.mark.slow)


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


def command(*args):
    """Run a command in this process."""
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = main([str(arg) for arg in args])
    return Outcome(status, out.getvalue(), err.getvalue())


def script(name, flags, cwd):
    """Run a real script, through a shell."""
    done = subprocess.run(
        f'"{sys.executable}" "{ROOT / "scripts" / name}.py" {flags}',
        shell=True,
        cwd=cwd,
        env={**os.environ, "PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "tests")])},
        capture_output=True,
        text=True,
    )
    return Outcome(done.returncode, done.stdout, done.stderr)


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def record(env, folder, steps, seed=0):
    """Random play, as `(rollouts, frames)`."""
    game = Game(env, seed)
    recorder, frames = Recorder(folder, ENV, game.spaces), []
    game.listeners += [recorder.add, lambda step: frames.append(step.frame)]
    play_randomly(game, steps, np.random.default_rng(seed))
    return recorder.read(), frames


def play(policy, steps, seed=0):
    """Play Rally, as `(truth before each step, rewards)`."""
    env = Rally()
    frame, info = env.reset(seed=seed)
    policy.reset()
    truth, rewards = [], []
    for _ in range(steps):
        truth.append(info["truth"])
        frame, reward, over, _, info = env.step(policy.act(frame))
        rewards.append(reward)
        if over:
            frame, info = env.reset()
            policy.reset()
    return np.array(truth), np.array(rewards)


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """The main job on Rally, typed with the arrow unquoted: `(run folder, outcome)`."""
    cwd = tmp_path_factory.mktemp("trained")
    flags = f"--train-edge Paddle->Ball --env {ENV} --max-steps {STEPS} --json"
    outcome = script("train_edge", flags, cwd)
    assert outcome.status == 0, outcome.err
    outcome.out = (cwd / "Ball").read_text()
    return cwd / "runs" / "rally", outcome


@pytest.fixture
def run_copy(trained, tmp_path):
    """A copy of that run, which a test may change."""
    return Path(shutil.copytree(trained[0], tmp_path / "moved é run"))
