"""A result that looks better than it is, or work that is silently left undone."""

import csv

import numpy as np
import pytest
from conftest import ENV, command
from test_version_1 import STORED_EDGES, stored_run

import optionchain
from options.play.monitor import Trial
from rewards import ChangepointReward

pytestmark = pytest.mark.slow


def test_an_edge_is_not_kept_for_staying_still(tmp_path, monkeypatch):
    def only_stillness(task, steps):
        still = int(np.abs(task.edge.modes.velocities).sum(axis=1).argmin())
        task.trials += [Trial(still, still, 1.0)] * 60 + [Trial(0 if still else 1, still, 0.0)] * 5

    monkeypatch.setattr("options.kinds.motion.kind.try_motions", only_stillness)
    result = optionchain.discover_chain(env=ENV, run_dir=tmp_path, max_steps=1500)
    assert result.edges == ["Action->Reward"]


def test_an_option_at_chance_is_marked(tmp_path, monkeypatch):
    monkeypatch.setattr("toy.Rally.move", lambda self, action: 0)
    run = stored_run(tmp_path, without=STORED_EDGES)
    flags = "--run-dir", run, "--train-edge", "Action->Paddle", "--max-steps", 9000
    lines = [line for line in command("train-edge", *flags).out.splitlines() if " of " in line]
    assert len(lines) == 3
    assert [line for line in lines if "no better than chance" not in line] == []
    assert command("report", *flags[:2]).status == 0
    assert "no better than chance</span>" in (flags[1] / "report.html").read_text()


def test_one_that_works_is_not(tmp_path):
    run = stored_run(tmp_path, without=STORED_EDGES)
    result = optionchain.train_edge("Action->Paddle", run_dir=run, max_steps=9000)
    assert [option["beats_chance"] for option in result.options["Action->Paddle"]] == [True] * 3


class Generous(ChangepointReward):
    def compute_reward(self, trajectories, starts=None):
        return np.ones(len(trajectories))


def test_success_is_the_mode_and_not_the_reward(tmp_path, monkeypatch):
    run = stored_run(tmp_path)
    monkeypatch.setattr("toy.Rally.move", lambda self, action: 0)
    result = optionchain.train_edge(
        "Action->Paddle", run_dir=run, optimizer_form="a2c", reward_form=Generous, max_steps=8200
    )
    assert sorted(option["successes"] for option in result.options["Action->Paddle"])[:2] == [0, 0]
    with (run / "edges/Action-to-Paddle/curve.csv").open() as file:
        assert 0 < float(next(csv.DictReader(file))["success_rate"]) < 0.6


@pytest.mark.parametrize("learner", ["ppo", "a2c", "trpo"])
@pytest.mark.parametrize("budget", [100, 700])
def test_every_step_is_learned_from(tmp_path, monkeypatch, learner, budget):
    from sb3_contrib import TRPO
    from stable_baselines3 import A2C, PPO

    algorithm, fitted = {"ppo": PPO, "a2c": A2C, "trpo": TRPO}[learner], []
    train = algorithm.train
    monkeypatch.setattr(
        algorithm, "train", lambda self: (fitted.append(self.rollout_buffer.size()), train(self))
    )
    run = stored_run(tmp_path)
    optionchain.train_edge(
        "Paddle->Ball", run_dir=run, optimizer_form=learner, max_steps=7000 + budget
    )
    assert sum(fitted) == 0.85 * budget  # the rest measures the options


def test_cmaes_says_when_it_reaches_nan(tmp_path, monkeypatch):
    for name in "CMA", "SepCMA":
        monkeypatch.setattr(f"cmaes.{name}.tell", lambda self, _: setattr(self, "_sigma", np.nan))
    flags = "--train-edge", "Paddle->Ball", "--optimizer-form", "cmaes", "--max-steps", 7200
    flags += "--set", "population.member_steps=10"
    outcome = command("train-edge", "--run-dir", stored_run(tmp_path), *flags)
    assert outcome.status == 0
    assert "CMA-ES reached NaN" in outcome.err
