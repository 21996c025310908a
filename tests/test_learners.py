"""Every learner and model form learns a small task that it could not do before."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from conftest import command, play
from gymnasium.spaces import Box, Discrete
from test_version_1 import STORED_RUN, stored_run
from toy import LEFT, RIGHT

from optionchain.discovery import build
from optionchain.discovery.finding import perceive
from optionchain.discovery.plan import EdgePlan
from optionchain.run.request import RunRequest
from optionchain.run.run import open_run
from options import (
    MultiOption,
    OptionChain,
    behavior_policies,
    generate_soft_dataset,
    learning_algorithms,
    models,
)
from options.approximators.base import ActionChoice
from options.approximators.layout import Layout, Scaler
from options.approximators.network import Blueprint, NetworkModel
from options.learners.sb3.agent import Agent
from options.learners.sb3.replay import EveryOptionBuffer
from options.learners.settings import PopulationSettings
from options.record import EdgeConfig
from options.storage import fresh_edges, load_edge, save_edge
from options.training.wrappers import MultiOptionEnv, WithEveryReward
from rollouts import UsageError
from rollouts.storage.ledger import StepLedger
from rollouts.tracks import Tracks

GENERATION = PopulationSettings().generation_steps
pytestmark = pytest.mark.xdist_group("learners")
MOTION, BOUNCE = "Action->Paddle", "Paddle->Ball"


@pytest.fixture(scope="module")
def new_task(tmp_path_factory):
    """Gives `(learner, task)` on an edge of the stored run. All tasks share that run."""
    folder = shutil.copytree(STORED_RUN, tmp_path_factory.mktemp("learners") / "run")
    with open_run(RunRequest(folder, max_steps=200_000), "tests") as run:
        perception = perceive(run)
        known, first = fresh_edges(run.folder, perception.objects), perception.tracks()[:2500]
        perception.tracks = lambda: first  # so that no test depends on those before it

        def make(name, seed=0, **given):
            plan = EdgePlan.of(known[name].kind, name, EdgeConfig(**given))
            state = plan.state(known[name], perception.objects, 4)
            run.rng = np.random.default_rng(seed)
            run.game.restart(seed)
            edge = replace(known[name], state=state, options=None)
            return plan.learner, build.open_task(run, perception, edge, plan.config)

        yield make


def skill(task, options):
    """The share of planted situations in which the options move the bat the right way."""
    rng, edge, right = np.random.default_rng(1), task.edge, []
    for side in [-1, 1] * 30:
        bat = rng.integers(16, 32) + 0.5
        ball = np.array([rng.integers(30, 42), bat + side * rng.integers(8, 13)])
        places = np.array([[(50.5, bat), ball - (2, 2 * side)], [(50.5, bat), ball]])
        starts = np.array([True, False])
        tracks = Tracks(("Paddle", "Ball"), places, np.ones((2, 2)), np.ones(2, int), starts)
        states, resp = edge.state.of(tracks, np.array([task.game.frame] * 2))
        actions = options.determine_action(states[-1], resp).actions[:, 0]
        if edge.name == MOTION:
            moves = (actions == RIGHT).astype(int) - (actions == LEFT)
            right += list(moves == [-1, 0, 1])
        else:
            right += list(actions == 1 + side)
    return np.mean(right)


def switch_off_updates(monkeypatch):
    for optimizer in (torch.optim.Adam, torch.optim.RMSprop):
        monkeypatch.setattr(optimizer, "step", lambda self: None)
    monkeypatch.setattr("sb3_contrib.TRPO.train", lambda self: None)


CASES = [
    (MOTION, "dqn", "basic"),
    (MOTION, "dqn", "tabular"),
    (MOTION, "ppo", "fourier"),
    (MOTION, "ppo", "image"),
    (MOTION, "a2c", "attention"),
    (BOUNCE, "dqn", "basic"),
    (BOUNCE, "ppo", "linear"),
    (MOTION, "trpo", "basic"),
    (MOTION, "erl", "basic"),
    (BOUNCE, "cmaes", "population"),
    (BOUNCE, "ddpg", "basic"),
    (BOUNCE, "td3", "basic"),
    (BOUNCE, "sac", "basic"),
]
STEPS = {MOTION: 1001, BOUNCE: 1501}
"""No rollout length divides these, so a learner that rounds its budget is caught."""
SKILLED, UNSKILLED = 0.8, 0.6
"""Bars for `skill`. The best constant action scores 1/3 on the motion and 1/2 on the bounce."""
SEEDS = range(3)
"""Any learner can stall on one seed, so a case fails only if it stalls on all of these."""


def test_no_learner_or_form_is_left_out():
    networks = {form for form, model in models.items() if issubclass(model, NetworkModel)}
    tested_elsewhere = {"mpc", "race", "values", "maddpg", "merl"}
    assert {case[1] for case in CASES} == set(learning_algorithms) - tested_elsewhere
    assert {case[2] for case in CASES} == networks


@pytest.mark.parametrize(("edge", "name", "form"), CASES)
@pytest.mark.slow
def test_it_learns_saves_and_goes_on(new_task, tmp_path, monkeypatch, edge, name, form):
    """Skill counts only from first weights that lack it, so a learner that does nothing fails."""
    flags, is_population = {"optimizer_form": name, "model_form": form}, name in ("cmaes", "erl")
    steps = 3 * GENERATION if is_population else STEPS[edge]
    skills = []
    for seed in SEEDS:
        learner, task = new_task(edge, seed, **flags)
        untrained = skill(task, learner.learn(task, 0))
        learner, task = new_task(edge, seed, **flags)
        spent = task.game.ledger.spent
        options = learner.learn(task, steps)
        assert task.game.ledger.spent - spent == steps
        learned = skill(task, options)
        skills.append((untrained, learned))
        if untrained <= UNSKILLED and learned >= SKILLED:
            break
    else:
        pytest.fail(f"The skill before and after training, on each seed: {skills}")

    save_edge(task.edge, tmp_path / "edge.json")
    switch_off_updates(monkeypatch)
    learner, task = new_task(edge, **flags)
    task.resumed = load_edge(tmp_path / "edge.json").options
    resumed = learner.learn(task, 0 if is_population else 1)
    assert skill(task, resumed) == learned
    for key, before in options.model.progress.items():  # optimisers' moments, critics and the like
        np.testing.assert_array_equal(resumed.model.progress[key], before + (key == "steps"))


def test_dqn_replays_each_bounce_for_every_option(new_task):
    _, task = new_task(BOUNCE, optimizer_form="dqn")
    task.new_options("values")
    agent = Agent("dqn", task, WithEveryReward(MultiOptionEnv.of(task), task), 600)
    agent.algorithm.behave = lambda choice: task.behave(choice, 1.0)
    agent.learn(600, lambda: None, lambda callback: None)
    buffer = agent.algorithm.replay_buffer
    before, after = buffer.observations[: buffer.pos], buffer.next_observations[: buffer.pos]
    assert len(before) >= 599
    assert (before[..., :2] == np.eye(2)).all()
    assert (after[..., :2] == np.eye(2)).all()
    assert (before[:, 0, 2:] == before[:, 1, 2:]).all()
    lead = buffer.rewards[:, 0] - buffer.rewards[:, 1]
    assert buffer.dones[lead != 0].all()
    assert set(lead.round(3).tolist()) == {-1, 0, 1}


def test_the_ends_of_episodes_are_replayed_more_often(monkeypatch):
    monkeypatch.setattr("options.learners.sb3.replay.END_STEPS", 2.0)
    spaces, rng = (Box(0, 1000, (3,)), Discrete(2)), np.random.default_rng(0)
    buffer = EveryOptionBuffer(
        2000, *spaces, device="cpu", n_steps=1, options=2, end_share=0.5, rng=rng
    )
    for step in range(1000):
        seen, info = np.array([[1.0, 0, step]]), {"rewards": np.array([0, 1])}
        buffer.add(seen, seen, np.zeros(1), np.zeros(1), np.array([step == 500]), [info])
    batch = buffer.sample(4000)
    shares = np.bincount(batch.observations[:, 2].int(), minlength=1000) / 4000
    assert shares[498:502] == pytest.approx([1 / 16, 1 / 8, 1 / 4, 0], abs=0.02)
    assert torch.equal(batch.rewards[:, 0], batch.observations[:, 1])


def test_a_monitor_that_keeps_count_is_not_asked_for_every_reward(new_task):
    assert WithEveryReward.fits(new_task(BOUNCE, optimizer_form="dqn")[1])
    assert not WithEveryReward.fits(new_task(MOTION, optimizer_form="dqn")[1])


@pytest.mark.parametrize(
    ("given", "scaled"),
    [
        ({}, True),
        ({"normalize": "standard"}, True),
        ({"normalize": "minmax"}, False),
        ({"model_form": "linear"}, False),
    ],
)
def test_dqn_reads_the_gap_in_touching_distances(new_task, given, scaled):
    learner, task = new_task(BOUNCE, optimizer_form="dqn", num_stack=2, **given)
    spread = learner.learn(task, 1).model.net.scaler.spread.numpy()
    gap = spread[task.edge.state.columns(task.resp, ("Paddle", "prox"))]
    assert (gap == task.data.objects.touch("Ball", "Paddle")).tolist() == [[scaled] * 2] * 2


def test_behavior_policies_by_hand():
    probs, values = np.array([0.7, 0.3, 0]), np.array([0.0, 1, 2])
    choice = ActionChoice(*(np.tile(row, (1, 20_000, 1)) for row in (probs, values)))
    weights = np.exp(2 * values / values.std())
    expected = {
        "egq": [0.1, 0.1, 0.8],
        "egp": [0.8, 0.1, 0.1],
        "esp": 0.1 + 0.7 * probs,
        "esq": 0.1 + 0.7 * weights / weights.sum(),
    }
    for name, shares in expected.items():
        actions = behavior_policies[name](choice, np.random.default_rng(0), 0.3)[0]
        np.testing.assert_allclose(np.bincount(actions) / len(actions), shares, atol=0.015)
    with pytest.raises(UsageError, match="no values"):
        behavior_policies["egq"](ActionChoice(choice.probs), np.random.default_rng(0), 0)


def test_scalings_by_hand():
    layout, seen = Layout(("xprox", "feature"), (1, 1), (8, 8, 1)), np.array([[0.0, 2], [4, 8]])
    expected = {"minmax": [1, 1], "standard": [4 / 8**0.5, 1]}
    for kind, last in expected.items():
        scaler = Scaler(layout)
        scaler.fit(seen, minmax=kind == "minmax")
        scaler.update(seen + 100)
        np.testing.assert_allclose(scaler(torch.tensor(seen))[1], last, rtol=1e-5)
    scaler.keep_fitting(seen)
    scaler.update(seen + 8)
    np.testing.assert_allclose([scaler.shift[1], scaler.spread[1]], [9, 5], rtol=1e-3)


def test_attention_takes_any_number_of_instances_in_any_order():
    options, rng = MultiOption(2, models["attention"]), np.random.default_rng(0)
    options.model.setup(Blueprint(Layout(("bounds", "multifull"), (2, 9), (8, 8, 1)), "logits", 3))
    options.model.set_parameters(rng.normal(0, 0.2, options.model.get_parameters().shape))
    single, group = rng.normal(size=2), rng.normal(size=(3, 3))

    def probs(instances):
        return options.determine_action(np.append(single, instances), [2, instances.size]).probs

    np.testing.assert_allclose(probs(group[::-1]), probs(group), atol=1e-5)
    np.testing.assert_allclose(probs(np.vstack([group, group])), probs(group), atol=0.1)
    assert np.abs(probs(group[:1]) - probs(group)).max() > 1e-3
    with pytest.raises(UsageError, match='"multifull" cannot have 4'):
        probs(np.zeros(4))


@pytest.mark.slow
def test_learners_stack_on_each_other_and_any_model_can_teach(tmp_path, monkeypatch):
    monkeypatch.setattr("optionchain.discovery.perception.Perception.review", lambda self: None)
    run = stored_run(tmp_path)
    command("record-rollouts", "--run-dir", run, "--out", tmp_path / "play", "--max-steps", 80)
    for edge, more, flags in [
        (MOTION, 700, "--optimizer-form a2c --model-form image"),
        (BOUNCE, 100, "--optimizer-form td3 --model-form linear --normalize running"),
        (BOUNCE, 100, "--load-weights"),
        ("Ball->Reward", 400, ""),
        ("Ball->Reward", 100, "--optimizer-form ppo"),
    ]:
        budget = "--max-steps", StepLedger(run / "ledger.json").spent + more
        given = "--run-dir", run, "--train-edge", edge, *budget, *flags.split(), "--json"
        assert command("train-edge", *given).json["edges"][-1] == edge
        chain = OptionChain.load(run)
        flat = generate_soft_dataset(chain, edge, tmp_path / "play", flatten=True).soft_actions
        assert flat.shape == (chain.num_options(edge), 80, 4)
        np.testing.assert_allclose(flat.sum(axis=2), 1, atol=1e-5)
    assert chain.multi_option(BOUNCE).model.progress["steps"] == 85  # too few to be replaced
    latest = load_edge(run / "edges" / "Paddle-to-Ball" / "latest" / "edge.json")
    assert latest.model.progress["steps"] == 2 * 85
    assert chain.environment(BOUNCE).action_space.shape == (2,)
    assert len(play(chain.policy(), 30)[1]) == 30
    refused = command("train-edge", "--run-dir", run, "--load-weights", "--model-form", "basic")
    assert "trained with --model-form linear" in refused.err
