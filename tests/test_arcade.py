"""Arcade, from pixels to its known graph of skills, and all that those can be used for."""

import shutil
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from conftest import contents
from gymnasium.utils.env_checker import check_env

import optionchain
from benchmarks.skills import ARCADE_GRAPH, arcade_graph
from optionchain.discovery import build
from optionchain.discovery.names import EdgeNames
from optionchain.discovery.perception import Perception
from optionchain.run.request import RunRequest
from options import OptionChain, edge_kinds, generate_soft_dataset
from options.agent.values.learner import ValueLearner
from options.kinds import EventKind
from options.play.monitor import Trial
from options.storage import load_edge, save_edge
from options.training.shared import CONTROL
from rewards.table import rewards_to_json
from rollouts import UsageError
from rollouts.edges import edge_folder, get_edge
from rollouts.envs.collector import collect, random_policy
from rollouts.envs.domains import ARCADE
from rollouts.envs.domains.arcade import APPEARANCES

STEPS = 20_000
every_kind = pytest.mark.parametrize(
    "form", [f for f, kind in edge_kinds.items() if issubclass(kind, EventKind)]
)


def discover_with_planted_trials(run):
    """Discover with the default settings, but let each true edge begin with trials that pass.

    Whether an option is good enough in time to pass real trials is luck. The evidence must still
    propose every true edge, and a false one still faces real trials at the real threshold.
    """
    new_shared = build.new_shared
    true_names = {level: name for name, (level, _, _) in APPEARANCES.items()}

    def with_trials(run, perception, *arguments):
        one = new_shared(run, perception, *arguments)
        grey = perception.objects.catalogue.classes[one.edge.head].colour[0]
        if one.needs_trials and (one.edge.kind.form, true_names.get(grey)) in ARCADE_GRAPH:
            one.trials += 20 * [Trial(0, 0, 1.0), Trial(CONTROL, -1, 0.0)]
        return one

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(build, "new_shared", with_trials)
        return optionchain.discover_chain(env=ARCADE, run_dir=run, max_steps=STEPS)


@pytest.fixture(scope="module")
def arcade(tmp_path_factory):
    """The trained `(chain, result)`."""
    run = tmp_path_factory.mktemp("arcade")
    result = discover_with_planted_trials(run)
    return OptionChain.load(run), result


def edge_of(chain, form):
    return next(edge for edge in map(chain.edge, chain.edges) if edge.kind.form == form)


def test_the_true_graph_is_found_and_nothing_else(arcade):
    chain, result = arcade
    assert sorted(arcade_graph(chain)) == sorted(ARCADE_GRAPH)
    assert chain.top == "Player->Reward"
    assert result.env_steps == STEPS
    assert {v["edge"] for v in result.hypotheses if v["kept"]} == set(chain.edges[:-1])
    spawn, hit = edge_of(chain, "spawn"), edge_of(chain, "hit")
    assert (spawn.tails, hit.uses) == (("Action", "Player"), (spawn,))
    paying = [f for f in ("touch", "hit", "ride") if edge_of(chain, f).rewards[0].pays]
    assert paying == ["touch", "hit"]
    assert edge_of(chain, "avoid").rewards[0].describe().endswith("whose touch costs a life")


def test_the_true_rules_are_found_with_their_rewards_and_nothing_else(arcade):
    chain, result = arcade
    true_names = {level: name for name, (level, _, _) in APPEARANCES.items()}
    found = {}
    for rule in chain.rules:
        grey = chain.objects.catalogue.classes[get_edge(rule.edge)[0]].colour[0]
        found[rule.form, true_names[grey]] = rule.reward
        assert rule.edge in chain.edges and rule.count > 20 and 0.2 < rule.rate <= 1
    rewarded = {("touch", "Coin"): 1, ("hit", "Target"): 1}
    expected = {("spawn", "Shot"): 0, ("avoid", "Hazard"): 0, ("ride", "Platform"): 0} | rewarded
    assert found == pytest.approx(expected, abs=0.1)
    assert result.rules == [vars(rule) for rule in chain.rules]


def test_reach_plans_through_a_world_model_that_knows_the_hazard(arcade, monkeypatch):
    monkeypatch.setattr("options.world.model.LATEST_STEPS", 8000)
    monkeypatch.setattr("options.world.forecasts.UPDATES", 300)
    chain = OptionChain.load(arcade[0].folder.path)
    with chain.make_env() as env:
        frame, info = env.reset(seed=0)
        goal = np.add(info["objects"]["Player"][:2], (-12, 16))
        with torch.no_grad():  # as evaluation code often is
            policy, distances = chain.policy("Action->Player", parameter=goal), []
        for _ in range(60):
            frame, *_, info = env.step(policy.act(frame))
            distances.append(np.abs(info["objects"]["Player"][:2] - goal).max())
    assert min(distances) <= 2
    assert set(chain.world.hazards.rules) == chain.objects.labels(edge_of(chain, "avoid").head)


def test_reach_does_without_a_world_model_if_the_steps_are_too_few(arcade, monkeypatch):
    monkeypatch.setattr("options.world.model.LATEST_STEPS", 50)
    chain = OptionChain.load(arcade[0].folder.path)
    with chain.make_env() as env:
        frame, info = env.reset(seed=0)
        start = info["objects"]["Player"][1]
        policy = chain.policy(
            "Action->Player", parameter=(info["objects"]["Player"][0], start + 16)
        )
        for _ in range(4):
            frame, *_, info = env.step(policy.act(frame))
    assert chain.world is None and info["objects"]["Player"][1] > start


def test_the_player_is_no_paddle_but_a_command_may_call_it_so(arcade):
    known = EdgeNames.of(RunRequest(run_dir=arcade[0].folder.path))
    assert (arcade[0].objects.player, known.resolve("Action->Paddle")) == (
        "Player",
        "Action->Player",
    )


@pytest.mark.slow
def test_names_that_were_typed_outlast_an_interruption(tmp_path, monkeypatch):
    flags = {"env": ARCADE, "run_dir": tmp_path, "max_steps": 1200}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(
            "optionchain.discovery.finding.name_objects", Mock(side_effect=KeyboardInterrupt)
        )
        optionchain.discover_chain(**flags, names=["Paddle", "Ball", "Block"])
    assert "Paddle" in optionchain.discover_chain(**flags).objects


def option_in(env, edge):
    return lambda state: edge.trained_options.determine_action(state, env.resp).actions[0, 0]


def earned(env, play, steps):
    env.reset(seed=0)
    return sum(step.reward for step in collect(env, play, steps))


@every_kind
def test_an_option_is_an_environment_in_which_it_beats_random_play(form, arcade):
    chain = arcade[0]
    edge = edge_of(chain, form)
    env = chain.environment(edge.name)
    with pytest.warns(UserWarning, match="not having a spec"):
        check_env(env)
    assert env.action_space.n == 6
    by_chance = earned(env, random_policy(6, np.random.default_rng(0)), 1600)
    assert earned(env, option_in(env, edge), 1600) > by_chance + abs(by_chance) / 3


def test_the_option_that_collects_coins_beats_every_constant_action(arcade):
    """Holding one action is enough to fire, hit, ride or avoid, so only this option can show it."""
    chain = arcade[0]
    edge = edge_of(chain, "touch")
    env = chain.environment(edge.name)
    best = max(earned(env, lambda state, action=action: action, 1000) for action in range(6))
    assert earned(env, option_in(env, edge), 1000) > 2 * best + 10


@every_kind
def test_an_option_is_stored_and_teaches(form, arcade, tmp_path):
    chain = arcade[0]
    edge = edge_of(chain, form)
    save_edge(edge, tmp_path / "edge.json")
    assert rewards_to_json(load_edge(tmp_path / "edge.json").rewards) == rewards_to_json(
        edge.rewards
    )
    data = tmp_path / "data"
    optionchain.record_rollouts(edge.name, run_dir=chain.folder.path, out=data, max_steps=200)
    for flatten in (False, True):
        dataset = generate_soft_dataset(chain, edge.name, data, flatten=flatten)
        assert dataset.soft_actions.shape == (1, 200, 6)
        if form not in ("hit", "ride"):  # which 200 steps may lack
            assert (dataset.achieved == 0).mean() > 0.3


@pytest.mark.parametrize("learner", ["values", "ppo"])
def test_a_named_edge_is_trained_again_and_leaves_the_agent_fresh(learner, arcade, tmp_path):
    run, name = (
        shutil.copytree(arcade[0].folder.path, tmp_path / "run"),
        edge_of(arcade[0], "hit").name,
    )
    if learner == "values":  # the edge's own learner would have to beat it
        shutil.rmtree(run / "edges" / edge_folder(name))
    flags = {"run_dir": run, "max_steps": STEPS + 1000, "optimizer_form": learner}
    result = optionchain.train_edge(name, set=["budget.trial_share=0.4"], **flags)
    assert result.stale_edges == []
    assert result.options[name][0]["beats_chance"] is not None
    assert OptionChain.load(run).edge(name).num_actions == 6


@pytest.mark.slow
def test_the_replay_gets_what_a_review_has_corrected(tmp_path, monkeypatch):
    review, play, seen = Perception.review, ValueLearner.play, []

    def correcting(self):
        review(self)
        self.tracks().scenes.instances["row"][:20, 0] = 10 * len(seen)

    def playing(self, *arguments):
        scores = play(self, *arguments)
        planted = self._task.data.tracks().scenes.instances["row"][0, 0]
        seen.append((planted, self._replay.context[0, 0]))
        return scores

    monkeypatch.setattr(Perception, "review", correcting)
    monkeypatch.setattr(ValueLearner, "play", playing)
    flags = {"max_steps": 1200, "no_options": True, "set": ["race.review_steps=100"]}
    optionchain.discover_chain(env=ARCADE, run_dir=tmp_path, **flags)
    planted, encoded = np.transpose(seen)
    assert len(set(planted)) > 2
    assert np.corrcoef(planted, encoded)[0, 1] == pytest.approx(1)


def test_a_few_more_steps_spoil_neither_the_agent_nor_its_options(arcade, tmp_path):
    run = shutil.copytree(arcade[0].folder.path, tmp_path / "run")
    flags = {"run_dir": run, "episodes": 1, "max_steps": 300}
    before = optionchain.evaluate(**flags).scores
    result = optionchain.discover_chain(run_dir=run, max_steps=STEPS + 600)
    assert sorted(result.edges) == sorted(arcade[0].edges)
    assert optionchain.evaluate(**flags).scores == before
    for name in arcade[0].edges[:-1]:
        assert contents(run / "edges" / edge_folder(name)) == contents(
            arcade[0].folder.edge(name).parent
        )


def test_a_name_says_which_kind_it_can_be_and_no_blind_student_is_exported(arcade, tmp_path):
    run, spawn = (
        shutil.copytree(arcade[0].folder.path, tmp_path / "run"),
        edge_of(arcade[0], "spawn"),
    )
    with pytest.raises(UsageError, match="does not fit"):
        optionchain.get_reward(f"Player->{spawn.head}", run_dir=run, reward_form="spawn")
    with pytest.raises(UsageError, match="cannot be exported"):
        optionchain.distill(
            spawn.name,
            run_dir=run,
            out=tmp_path / "student",
            flatten=True,
            export=tmp_path / "student.pt2",
        )


@pytest.mark.slow
def test_with_no_options_there_is_only_the_agent(tmp_path):
    flags = {"env": ARCADE, "run_dir": tmp_path, "max_steps": 2000}
    result = optionchain.discover_chain(no_options=True, **flags)
    assert (result.edges, result.hypotheses) == (["Action->Reward"], [])
    assert "Player" in result.objects
