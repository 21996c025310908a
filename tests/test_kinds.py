"""One suite for every entry of `edge_kinds`: on the stored runs, and trained on true positions."""

import ast
import re

import numpy as np
import pytest
from conftest import ROOT
from gymnasium.utils.env_checker import check_env
from test_version_1 import DATA
from truth import start_run, true_positions

import optionchain
from options import OptionChain, edge_kinds, generate_soft_dataset
from options.agent.objective import agent_on
from options.edge import Agent
from options.kinds import EventKind, kind_models
from options.storage import load_edge, save_edge
from options.tables import objective_class
from rewards.table import rewards_to_json
from rollouts import open_rollouts
from rollouts.envs.collector import collect, random_policy
from rollouts.envs.domains import MINI_BREAKOUT, PUSHING
from rollouts.tracks import Tracks

LAGGING = "toy:RallyLagging-v0"
FROG = "toy:Frog-v0"
STORED = {
    "changepoint": ("rally-v1", "Action->Paddle"),
    "hop": ("frog-v5", "Action->Paddle"),
    "bounce": ("rally-v1", "Paddle->Ball"),
    "push": ("pushing-v1", "Paddle->Ball"),
    "block": ("grid-v1", "Ball->Block"),
    "score": ("rally-v1", "Ball->Reward"),
}
GAMES = {
    "changepoint": LAGGING,
    "hop": FROG,
    "bounce": LAGGING,
    "push": PUSHING,
    "block": MINI_BREAKOUT,
    "score": PUSHING,
}
BUDGETS = {
    LAGGING: (2500, 10_000),
    PUSHING: (2500, 13_000),
    MINI_BREAKOUT: (5000, 20_000),
    FROG: (2500, 7000),
}
"""Random steps, and all steps."""

FORMS = [form for form, kind in edge_kinds.items() if not issubclass(kind, EventKind)]
"""The others need scenes, and are in test_arcade.py."""
every_kind = pytest.mark.parametrize("form", [*FORMS, "score"])
"""Each kind of edge, and the agent."""


def stored(form):
    run, name = STORED[form]
    chain = OptionChain.load(DATA / run)
    return chain, chain.edge(name)


@pytest.mark.parametrize("form", FORMS)
def test_a_kind_proposes_its_edge_above_those_that_it_uses(form):
    chain, edge = stored(form)
    assert type(edge.kind) is edge_kinds[form]
    assert {reward.form for reward in edge.rewards} == {form}
    proposed = {h.name: h for h in edge.kind.candidates(chain.objects, edge.lower_edges())}
    assert proposed[edge.name].uses == edge.uses
    assert edge.name not in (h.name for h in edge.kind.candidates(chain.objects, edge.stack()))
    if edge.uses:
        assert not list(edge.kind.candidates(chain.objects, []))


def test_an_agent_uses_all_edges_and_is_named_after_the_deepest():
    _, agent = stored("score")
    assert isinstance(agent, Agent) and "score" not in edge_kinds
    proposed = agent_on(agent.lower_edges())
    assert (proposed.name, proposed.uses) == ("Ball->Reward", agent.uses)
    assert agent_on([]).name == "Action->Reward"


@every_kind
def test_an_edge_comes_back_from_todays_format(form, tmp_path):
    _, edge = stored(form)
    save_edge(edge, tmp_path / "edge.json")
    back = load_edge(tmp_path / "edge.json")
    assert type(back.kind) is type(edge.kind)
    for part in ("name", "state", "record", "serve", "stats"):
        assert getattr(back, part) == getattr(edge, part)
    assert rewards_to_json(back.rewards) == rewards_to_json(edge.rewards)
    assert back.model.through == edge.model.through
    np.testing.assert_equal(back.model.save()[1], edge.model.save()[1])


@pytest.mark.filterwarnings("ignore:.*not having a spec")
@every_kind
def test_an_option_is_an_environment(form):
    chain, edge = stored(form)
    env = chain.environment(edge.name)
    check_env(env)
    assert env.action_space.n == edge.num_actions


@every_kind
def test_the_reward_in_play_is_that_of_the_reward_class(form):
    """Also for a game that ends, and for a head that is lost."""
    chain, edge = stored(form)
    env, tracker = chain.environment(edge.name), chain.objects.tracker(edge.objects)
    env.reset(seed=0)
    game, (reward, *_) = env._tracked.game, edge.rewards
    steps, goals = [], []
    game.listeners.append(steps.append)

    def act(state):
        goals.append(env.parameter)
        choice = edge.trained_options.determine_action(state[: sum(env.resp)], env.resp, goals[-1])
        return choice.actions[0, 0] if len(goals) < 300 else at_random(state)

    at_random = random_policy(edge.num_actions, np.random.default_rng(0))
    given = [step.reward for step in collect(env, act, 500)]
    expected = []
    for t, step in enumerate(steps):
        if step.start:
            first, seen = t, [tracker.see(step.frame)]
        seen.append(tracker.see(step.next_frame))
        if t + 1 < len(steps) and not steps[t + 1].start:
            continue
        if isinstance(edge, Agent):
            expected += [step.reward for step in steps[first : t + 1]]
            continue
        starts = np.arange(len(seen)) == 0
        tracks = Tracks.from_sightings(tracker.names, np.array(seen), 0 * starts, starts)
        asked = {"parameters": [goals[first], *goals[first : t + 1]]} if edge.goals else {}
        expected += list(
            reward.compute_reward(reward.get_trajectories(tracks), starts, **asked)[1:]
        )
    assert np.count_nonzero(given) >= 2
    np.testing.assert_allclose(given, expected)


def test_nothing_outside_the_kinds_names_a_particular_kind():
    """The benchmark and the reader of old files may know: one scores, and the other translates.
    `Preferences`, which several kinds offer, may name itself."""
    classes = {cls.__name__ for cls in (*edge_kinds.values(), *kind_models.values())}
    classes |= {"BounceReward", "PushReward", "BlockReward", "ChangepointReward", "HopReward"}
    forms, found = {*edge_kinds, *kind_models}, []
    for path in (*ROOT.glob("options/**/*.py"), *ROOT.glob("optionchain/**/*.py")):
        if {"kinds", "benchmark", "legacy"} & set(path.relative_to(ROOT).parts):
            continue
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Name) and node.id in classes and path.stem != "preferences":
                found.append((path.name, node.id))
            if isinstance(node, ast.Compare | ast.Match):
                named = {n.value for n in ast.walk(node) if isinstance(n, ast.Constant)}
                found += [(path.name, form) for form in named & forms]
    for path in ROOT.glob("optionchain/report/*.html"):
        quoted = re.findall(r"""(?:==|!=|in) *\(?["']([\w-]+)["']""", path.read_text("utf-8"))
        found += [(path.name, form) for form in forms.intersection(quoted)]
    assert found == []


@pytest.fixture(scope="module")
def discovered(tmp_path_factory):
    """Gives a game's `(run folder, result)`, from true positions."""
    runs = {}

    def discover(env):
        if env not in runs:
            run = start_run(tmp_path_factory.mktemp("kinds"), env, BUDGETS[env][0])
            with true_positions(env):
                runs[env] = run, optionchain.discover_chain(run_dir=run, max_steps=BUDGETS[env][1])
        return runs[env]

    return discover


@every_kind
def test_a_kind_is_discovered_and_plays_and_teaches(form, discovered):
    (run, result), name = discovered(GAMES[form]), STORED[form][1]
    with true_positions(GAMES[form]):
        chain = OptionChain.load(run)
        assert type(chain.edge(name).kind) is objective_class(form)
        for verdict in (v for v in result.hypotheses if v["edge"] == name):
            assert verdict["kept"]
            assert verdict["intervention"]["observed"] > verdict["intervention"]["chance"]
        if name != "Action->Paddle" and form != "push":  # whose options do not seek the score
            flags = {"run_dir": run, "episodes": 4, "max_steps": 500}
            floor = optionchain.evaluate("Action->Paddle", **flags).mean
            assert optionchain.evaluate(name, **flags).mean > 2 * floor + 0.5
        optionchain.record_rollouts(name, run_dir=run, out=run / form, max_steps=300)
        dataset = generate_soft_dataset(chain, name, run / form, flatten=True)
    assert dataset.soft_actions.shape == (
        chain.num_options(name),
        300,
        chain.folder.spaces.num_actions,
    )
    assert (dataset.achieved >= 0).mean() > 0.3


@pytest.mark.parametrize("form", FORMS)
def test_the_evidence_goes_when_the_cause_is_taken_from_another_time(form, discovered):
    run, _ = discovered(GAMES[form])
    with true_positions(GAMES[form]):
        chain, rollouts = OptionChain.load(run), open_rollouts(run / "rollouts")
        tracker, edge = chain.objects.tracker(), chain.edge(STORED[form][1])
        seen = np.array([tracker.see(frame) for frame in rollouts.frames()])
    tracks = Tracks.from_sightings(tracker.names, seen, rollouts.actions, rollouts.starts)
    assert edge.kind.evidence(tracks, chain.objects, edge).significant
    # Skilled play can repeat itself, so one shift may happen to fit.
    passed = 0
    for shift in (777, 1301, 2203):
        shifted, actions = seen.copy(), rollouts.actions
        if edge.below:
            tail = tracker.names.index(edge.tail)
            shifted[:, tail] = np.roll(seen[:, tail], shift, axis=0)
        else:
            actions = np.roll(actions, shift)
        tracks = Tracks.from_sightings(tracker.names, shifted, actions, rollouts.starts)
        passed += edge.kind.evidence(tracks, chain.objects, edge).significant
    assert passed <= 1


def test_a_fast_paddle_that_lags_is_planned_for_as_in_breakout(discovered):
    run, result = discovered(LAGGING)
    planner = OptionChain.load(run).multi_option("Paddle->Ball").model
    assert planner.aims.credit.tolist() == [[0.4, 0], [0, 0.4]]  # a precise paddle gets 2
    options = result.options["Paddle->Ball"]
    assert sum(o["contacts"] for o in options) >= 0.85 * sum(o["trials"] for o in options) > 5
    assert sum(o["successes"] for o in options) >= 0.7 * sum(o["trials"] for o in options)

    # At rest in the middle, then right, right, left, stay: half of each move comes a step late.
    step = [50.5, 15.5, 0, 0, 0, 0, 0, 1, 0, 0, 22.5, 10.5, 2, 2, 0, 0, 1]
    path = planner.dynamics.predict(np.array([3 * step], np.float32), np.array([[2, 2, 0, 1]]))
    np.testing.assert_allclose(path[0, 0, :, 1] - 15.5, [3, 9, 9, 6], atol=1)


def test_the_aim_learns_the_angles_at_which_the_ball_really_leaves(discovered):
    model = OptionChain.load(discovered(MINI_BREAKOUT)[0]).multi_option("Ball->Block").model
    true_angles = np.degrees(np.arctan([-1, -0.5, 0.5, 1]))
    for angles in np.degrees(model.targets.angles):
        np.testing.assert_allclose(np.sort(angles), true_angles, atol=6)
