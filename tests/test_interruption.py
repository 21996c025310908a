"""Real runs, stopped at seeded moments, and then given the same command again."""

import errno
import json
import multiprocessing
import os
import signal
import sys
from itertools import count
from pathlib import Path

import numpy as np
import pytest
import torch
import toy
from conftest import ENV, command, contents, play
from test_version_1 import STORED_RUN, stored_run

from changepoint import CHAMP
from optionchain.run.locking import locked
from optionchain.run.request import RunRequest
from optionchain.run.run import open_run
from options import OptionChain
from rollouts import open_rollouts
from rollouts.storage.ledger import StepLedger

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="it forks, to spare start-ups"),
    pytest.mark.xdist_group("interruption"),
    pytest.mark.slow,
]
STATUS = {"kill": -signal.SIGKILL, "ctrl-c": 130, "full disk": 2}


@pytest.fixture(scope="module", autouse=True)
def warm():
    """Load once what every forked command would load again."""
    import sklearn.mixture  # noqa: F401

    import options.learners.sb3.agent  # noqa: F401

    torch.optim.Adam([torch.zeros(1)])
    play(OptionChain.load(STORED_RUN).policy(), 5)
    CHAMP().fit_predict(np.zeros((9, 2)))


def interrupted(flags, how, at, number, tally):
    """Run a command in a process of its own until its `number`th "step" or "write". Each step that
    the environment really takes adds a byte to `tally`."""

    def stop():
        if how == "full disk":
            raise OSError(errno.ENOSPC, "No space left on device")
        os.kill(os.getpid(), signal.SIGKILL if how == "kill" else signal.SIGINT)

    def child():
        step, replace, events = toy.Rally.step, Path.replace, count(1)
        file = os.open(tally, os.O_WRONLY | os.O_APPEND | os.O_CREAT)

        def counted(self, action):
            os.write(file, b".")
            if at == "step" and next(events) == number:
                stop()
            return step(self, action)

        def written(self, target):  # the scratch file is there, and the real one not yet
            if at == "write" and next(events) >= number:  # a full disk stays full
                stop()
            return replace(self, target)

        signal.signal(signal.SIGINT, signal.default_int_handler)
        toy.Rally.step, Path.replace = counted, written
        os._exit(command(*flags).status)

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join()
    return process.exitcode


def counts(run):
    recorded = (
        len(open_rollouts(run / "rollouts")) if (run / "rollouts/rollouts.json").exists() else 0
    )
    return StepLedger(run / "ledger.json").spent, recorded


def test_twenty_interruptions_of_one_command(tmp_path):
    run, tally, rng = tmp_path / "é run", tmp_path / "tally", np.random.default_rng(0)
    flags = "train-edge", "--env", ENV, "--run-dir", run, "--optimizer-form", "ppo", "--json"
    flags += ("--max-steps", 11_000)
    lost, lower, stages = 0, None, set()
    for moment in range(20):
        how = ("kill", "ctrl-c", "kill", "full disk", "kill")[moment % 5]
        at = "write" if how == "full disk" or moment % 3 == 1 else "step"
        number = rng.integers(3, 12) if at == "write" else rng.integers(260, 520) + 20 * moment
        assert interrupted(flags, how, at, number, tally) == STATUS[how]
        spent, recorded = counts(run)
        assert recorded <= tally.stat().st_size <= spent
        assert spent - recorded - lost <= 1000
        lost, edge = spent - recorded, run / "edges/Action-to-Paddle/edge.json"
        if lower or edge.exists():  # a finished stage stays as it is
            assert OptionChain.load(run).edges == ["Action->Paddle"]
            lower = lower or edge.read_bytes()
            assert edge.read_bytes() == lower
        stages.add((bool(lower), bool(list(run.glob("edges/Paddle-to-Ball/training/edge.json")))))
    assert stages >= {(False, False), (True, True)}

    outcome = command(*flags)
    assert "Going on with Paddle->Ball" in outcome.err
    assert (outcome.json["edges"][-1], outcome.json["env_steps"]) == ("Paddle->Ball", 11_000)
    assert play(OptionChain.load(run).policy(), 900)[1].sum() >= 14  # of 19
    assert not [p for p in run.rglob("*") if p.name.startswith((".", "pending", "training"))]


def test_the_old_weights_and_the_first_budget_outlast_an_interruption(tmp_path, monkeypatch):
    run, tally = stored_run(tmp_path), tmp_path / "tally"
    monkeypatch.setattr("optionchain.run.run.DEFAULT_STEPS", 900)
    flags = "train-edge", "--run-dir", run, "--optimizer-form", "a2c", "--json"
    assert interrupted(flags, "kill", "step", 600, tally) == -signal.SIGKILL
    assert OptionChain.load(run).edges == OptionChain.load(STORED_RUN).edges
    assert OptionChain.load(run).multi_option("Paddle->Ball").model.form == "contact-planner"
    result = command(*flags).json
    assert (result["env_steps"], result["stale_edges"]) == (7900, ["Ball->Reward"])
    trained_for = OptionChain.load(run).multi_option("Paddle->Ball").model.progress["steps"]
    assert trained_for == 500 + (765 - 750)  # to the checkpoint, and what the ledger had left


def test_a_race_goes_on_with_the_games_that_it_has_played(tmp_path):
    run, tally = stored_run(tmp_path, without=["Ball->Reward"]), tmp_path / "tally"
    flags = "train-edge", "--run-dir", run, "--train-edge", "Ball->Reward", "--max-steps", 9000
    assert interrupted(flags, "kill", "step", 1500, tally) == -signal.SIGKILL
    progress = json.loads((run / "edges/Ball-to-Reward/training/progress.json").read_text())
    before = progress["race"]["scores"]["any bounce of Ball"]
    result = command(*flags, "--json").json
    scores = {entry["strategy"]: entry["scores"] for entry in result["races"]["Ball->Reward"]}
    assert scores["any bounce of Ball"][: len(before)] == before != []
    assert result["env_steps"] <= 9000
    assert play(OptionChain.load(run).policy(), 500)[1].sum() >= 8


def test_an_interrupted_copy_of_rollouts_is_charged_once(tmp_path):
    run, source = tmp_path / "run", STORED_RUN / "rollouts"
    flags = "train-focus", "--env", ENV, "--run-dir", run, "--record-rollouts", source
    assert interrupted(flags, "kill", "write", 14, tmp_path / "tally") == -signal.SIGKILL
    assert 0 < counts(run)[1] < 7000
    with open_run(RunRequest(run, record_rollouts=source), "train-focus"):
        pass
    assert counts(run) == (7000, 7000)
    assert open_rollouts(run / "rollouts").fingerprint() == open_rollouts(source).fingerprint()


def test_a_second_process_is_refused(tmp_path):
    run = stored_run(tmp_path)
    with locked(run):
        before = contents(run)
        assert interrupted(("train-edge", "--run-dir", run), "kill", "step", 1, tmp_path / "t") == 2
        assert "in use by another process" in command("discover-chain", "--run-dir", run).err
        assert contents(run) == before
    assert contents(run) == contents(STORED_RUN)
