"""Several agents: their recordings stay in step, and random partners are named."""

import itertools
import json
import os
import shutil
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from conftest import command
from toy_agents import Tug

import optionchain
from options import OptionChain
from rollouts import UsageError, open_rollouts
from rollouts.storage import journal, recorder
from rollouts.storage.agents_folder import AgentsFolder

TUG, SECOND = "toy_agents:Tug", "b/../c"
STAYING = {"env": TUG, "env_kwargs": {"leaves": None}}


class Killed(BaseException):
    """The end of the process, after which no file changes."""


def interrupt_at_move(patch, number, error):
    """Raise `error` in place of one renaming of a file. After `Killed`, every later one fails."""
    moves = itertools.count()

    def failing(move):
        def moved(*paths):
            done = next(moves)
            if done == number or (done > number and error is Killed):
                raise error
            move(*paths)

        return moved

    patch.setattr(os, "replace", failing(os.replace))
    patch.setattr(os, "rename", failing(os.rename))


def steps_in_step(folders):
    """The number of steps in two agents' rollouts, which must be the same steps."""
    first, second = map(open_rollouts, folders)
    assert np.array_equal(first.rewards, -second.rewards)
    assert np.array_equal(first.starts, second.starts)
    assert np.array_equal(list(first.frames()), list(second.frames()))
    return len(first)


@pytest.mark.parametrize("error", [KeyboardInterrupt, Killed])
@pytest.mark.parametrize("form", ["optionchain", "hype"])
def test_a_recording_goes_on_in_step_after_any_write_is_interrupted(
    tmp_path, monkeypatch, form, error
):
    monkeypatch.setattr(recorder, "CHUNK_STEPS", 4)
    for number in itertools.count():
        flags = STAYING | {"out": tmp_path / str(number), "format": form, "max_steps": 6}
        with monkeypatch.context() as patch, suppress(error):
            interrupt_at_move(patch, number, error)
            optionchain.record_rollouts(**flags)
            break
        result = optionchain.record_rollouts(**flags)
        assert steps_in_step(own.out for own in result.agents.values()) == 6
    assert number > 15


@pytest.mark.parametrize("added", [20, 21])
def test_a_step_that_only_one_agent_has_recorded_is_dropped(tmp_path, monkeypatch, added):
    add, calls = recorder.Recorder.add, itertools.count()

    def interrupted(self, step):
        add(self, step)
        if next(calls) == added:
            raise KeyboardInterrupt

    monkeypatch.setattr(recorder.Recorder, "add", interrupted)
    with pytest.raises(KeyboardInterrupt):
        optionchain.record_rollouts(**STAYING, out=tmp_path)
    assert steps_in_step(tmp_path.iterdir()) == 10


def stored_steps(run):
    whole = AgentsFolder.find(run)
    return steps_in_step([whole.of(agent).rollouts for agent in whole.agents])


@pytest.mark.parametrize("moved", range(4))
def test_a_run_opens_in_step_after_a_kill_between_its_agents_files(tmp_path, monkeypatch, moved):
    replace, moves = os.replace, itertools.count()

    def killed(old, new):
        if journal.STEPS in Path(old).parts and next(moves) >= moved:
            raise Killed
        replace(old, new)

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(os, "replace", killed)
        optionchain.train_focus(**STAYING, objects="info", run_dir=tmp_path, max_steps=1200)
    assert stored_steps(tmp_path) > 0


def test_a_refused_reward_leaves_a_run_in_step(tmp_path, monkeypatch):
    step = Tug.step

    def faulty(self, actions):
        observations, rewards, *rest = step(self, actions)
        return observations, rewards | ({0: np.nan} if self.time == 9 else {}), *rest

    monkeypatch.setattr(Tug, "step", faulty)
    with pytest.raises(UsageError, match="nan as its reward"):
        optionchain.train_focus(**STAYING, objects="info", run_dir=tmp_path)
    assert stored_steps(tmp_path) == 8


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    """A run in which each agent has its first edge, and what its training said."""
    run = tmp_path_factory.mktemp("pair")
    flags = "--env", TUG, "--objects", "info", "--env-kwargs", '{"leaves": null}'
    outcome = command("discover-chain", *flags, "--run-dir", run, "--max-steps", 900)
    assert outcome.status == 0, outcome.err
    return run, outcome.err


@pytest.mark.slow
@pytest.mark.xdist_group("pair")
def test_training_keeps_its_agents_in_step_and_names_an_untrained_partner(pair):
    run, said = pair
    assert stored_steps(run) > 0
    assert f"{SECOND} has no trained edge yet, and acts at random" in said


@pytest.mark.slow
@pytest.mark.xdist_group("pair")
def test_an_agent_names_the_partners_that_act_at_random(pair, tmp_path):
    own, said = pair[0] / "agents" / "0", f"act at random in these games: {SECOND}."
    copy = shutil.copytree(own, tmp_path / "copy")
    evaluation = "evaluate", "--episodes", 1, "--json", "--run-dir"
    together = command(*evaluation, own)
    assert "random" not in together.err + json.dumps(together.json["protocol"])
    for flags in [copy], [own, "--opponent", "random"]:
        alone = command(*evaluation, *flags)
        assert said in alone.err and alone.json["protocol"]["random_agents"] == [SECOND]
    flags = "--run-dir", own, "--out", tmp_path / "played", "--max-steps", 5
    assert said in command("record-rollouts", *flags).err
    assert said in command("train-focus", "--run-dir", copy).err
    with OptionChain.load(own).make_env() as env, pytest.warns(match=f"{SECOND} acts at random"):
        env.reset(seed=0)
        env.step(0)


@pytest.mark.slow
@pytest.mark.xdist_group("pair")
def test_an_evaluation_leaves_no_path_in_the_run(pair, tmp_path):
    run, out = shutil.copytree(pair[0], tmp_path / "run"), tmp_path / "scores.json"
    flags = {"video": tmp_path / "play.gif", "opponent": pair[0], "episodes": 1, "max_steps": 3}
    optionchain.evaluate(run_dir=run, out=out, **flags)
    kept = (run / "agents/0/evaluation.json").read_text()
    assert tmp_path.name not in kept and pair[0].name not in kept
    assert json.loads(kept)["protocol"]["opponent"] == "another run"
    assert json.loads(out.read_text())["protocol"]["opponent"] == str(pair[0])
