"""For a small study: learners compared, results kept, own policies, and causes of failure."""

import json
import shutil
from dataclasses import replace
from functools import cache

import gymnasium as gym
import numpy as np
import pytest
import toy
from conftest import command
from test_version_1 import STORED_RUN, stored_run
from truth import start_run, true_positions

import optionchain
from changepoint.interaction import Evidence
from optionchain import UsageError
from optionchain.discovery.plan import discovery_plans
from optionchain.discovery.verdicts import Verdict, write_verdicts
from options import OptionChain, edge_kinds
from options.agent.objective import ScoreObjective
from options.record import EdgeConfig
from rollouts.envs.environments import EnvSettings, make_env
from rollouts.envs.pictures import picture_in
from rollouts.storage.run_folder import RunFolder

SHORT = {"episodes": 1, "max_steps": 200}


def learners(**flags):
    plans = discovery_plans(
        [kind() for kind in (*edge_kinds.values(), ScoreObjective)], EdgeConfig(**flags)
    )
    return {form: plan.config.optimizer_form for form, plan in plans.items()}


def test_a_learner_takes_each_kind_that_it_can_train():
    assert learners(optimizer_form="mpc") == learners()
    chosen = learners(optimizer_form="PPO")
    assert [chosen[form] for form in ("bounce", "touch", "score")] == ["ppo", "values", "ppo"]
    assert learners().keys() - learners(reward_form="bounce").keys() == {"push"}


@pytest.mark.parametrize("flag", ["--optimizer-form", "--reward-form"])
def test_an_unknown_form_costs_no_step(tmp_path, flag):
    outcome = command("discover-chain", "--run-dir", tmp_path / "run", flag, "bonce")
    assert (outcome.status, (tmp_path / "run").exists()) == (2, False)


@pytest.mark.slow
def test_learners_on_one_seed_get_the_same_modes(tmp_path):
    modes = []
    with true_positions("toy:Rally-v0"):
        first = start_run(tmp_path / "first", "toy:Rally-v0")
        for learner in ("mpc", "a2c"):
            run = shutil.copytree(first, tmp_path / learner)
            optionchain.train_edge(run_dir=run, optimizer_form=learner, max_steps=3600)
            modes.append([reward.to_json() for reward in OptionChain.load(run).rewards()])
    assert modes[0] == modes[1]


def test_a_hypothesis_that_was_rejected_can_be_trained_by_name(tmp_path):
    with true_positions("toy:Rally-v0"):
        run = start_run(tmp_path, "toy:Rally-v0", random_steps=600)
        given = {"run_dir": run, "max_steps": 1200, "set": ["budget.max_control_steps=600"]}
        with pytest.raises(UsageError, match="Unknown edge"):
            optionchain.train_edge("Action->Ball", **given)
        verdict = Verdict("Action->Ball", "changepoint", False, "", Evidence(0, 0, 0, False))
        write_verdicts(RunFolder.open(run), [verdict], None)
        result = optionchain.train_edge("Action->Ball", **given)
    assert not all(option["beats_chance"] for option in result.options["Action->Ball"])


def test_the_report_leads_with_a_kept_evaluation_while_that_holds(tmp_path):
    run = stored_run(tmp_path, "student-v1")
    with pytest.raises(UsageError, match="a name that the run needs"):
        optionchain.evaluate(run_dir=run, out=run / "ledger.json")
    result = optionchain.evaluate(run_dir=run, out=tmp_path / "scores.json", **SHORT)
    kept = json.loads((tmp_path / "scores.json").read_text())
    assert (kept["format_version"], kept["scores"]) == (1, result.scores)
    shutil.rmtree(run / "rollouts")
    optionchain.write_report(run)
    assert (
        f"1 evaluation game</dt>\n      <dd>{result.mean:g}<" in (run / "report.html").read_text()
    )
    optionchain.edit_objects(run_dir=run, drop="Ball")
    optionchain.write_report(run)
    assert "evaluation game<" not in (run / "report.html").read_text()


@cache
def teacher():
    return OptionChain.load(STORED_RUN).multi_option("Paddle->Ball").model


def the_teacher(states):
    return teacher().choose(states, None).probs


def always_left(states):
    return np.broadcast_to([1, 0, 0], (2, len(states), 3))


def logits(states):
    return 3.0 * always_left(states)


def one_option(states):
    return always_left(states)[0]


def test_a_function_plays_in_place_of_an_edges_model():
    given = {"run_dir": STORED_RUN, "episodes": 4, "max_steps": 150}
    assert optionchain.evaluate("Paddle->Ball", policy=the_teacher, **given).mean >= 3
    assert optionchain.evaluate("Paddle->Ball", policy=always_left, **given).mean < 2
    for policy, message in ((logits, "add up to 1"), (one_option, r"\(2, 1, 3\)")):
        with pytest.raises(UsageError, match=message):
            optionchain.evaluate("Paddle->Ball", policy=policy, **given)


def test_a_run_without_objects_still_shows_its_candidates(tmp_path):
    run = stored_run(tmp_path, "student-v1")
    for part in ("focus", "edges"):
        shutil.rmtree(run / part)
    optionchain.write_report(run)
    page = (run / "report.html").read_text()
    assert page.count("with the candidates marked") == 3
    assert "The likely cause." in page


class Board(toy.Rally):
    def __init__(self):
        super().__init__()
        self.observation_space = gym.spaces.Box(0, 1, (10, 10, 4), bool)

    def draw(self):
        board = np.zeros((10, 10, 4), bool)
        board[9, 2, 0] = board[9, 2, 3] = board[9, 3, 3] = True
        return board, {}


class RenderedBoard(Board):
    render_mode = "rgb_array"

    def __init__(self, dtype):
        super().__init__()
        self.render = lambda: np.zeros((12, 12, 3), dtype)


@pytest.mark.parametrize(("dtype", "side"), [("uint8", 12), ("float64", 80)])
def test_a_board_that_renders_frames_is_rendered(dtype, side):
    settings = EnvSettings("test_experiments:RenderedBoard", kwargs=json.dumps({"dtype": dtype}))
    with make_env(settings) as env:
        assert env.reset()[0].shape == (side, side, 3)


def test_a_board_of_boolean_planes_is_drawn():
    with make_env(replace(EnvSettings("test_experiments:Board"), splits_stacks=True)) as env:
        frame = env.reset()[0]
    np.testing.assert_array_equal(frame, picture_in(Board().draw()[0]))
    assert frame.shape == (80, 80, 3)
    assert np.count_nonzero(frame.any(axis=2)) == 2 * 25
    assert frame[75, [19, 23, 27]].tolist() == [[255, 0, 0], [0, 0, 0], [82, 0, 165]]
