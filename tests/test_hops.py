"""Hop edges, on a frog whose hops are known. tests/test_kinds.py has what all kinds must do."""

from dataclasses import replace

import numpy as np
import pytest
import toy
from truth import start_run, true_positions

import optionchain
from changepoint.hops import hop_evidence
from changepoint.interaction import NO_DATA
from optionchain.discovery import build
from optionchain.discovery.loop import Loop
from optionchain.discovery.plan import EdgePlan
from optionchain.discovery.proposals import Proposal, strongest
from options import Hypothesis, OptionChain, edge_kinds
from options.record import EdgeConfig
from rewards.hop_reward import REST, hop_rewards
from rollouts.envs.collector import random_policy
from rollouts.errors import TooLittleData
from rollouts.tracks import Tracks

FROG, DEAF, EDGE = "toy:Frog-v0", "toy:FrogDeaf-v0", "Action->Paddle"
MIN_LENGTH = 2


def play(actions, seed=0):
    env, places = toy.Frog(), []
    env.reset(seed=seed)
    for action in actions:
        places.append(env.places.astype(float))
        env.step(action)
    starts = np.arange(len(actions)) == 0
    return Tracks.from_sightings(["Frog", "Other"], np.array(places), np.array(actions), starts)


def random_play(seed=0):
    act = random_policy(4, np.random.default_rng(seed + 100))
    return play([act(None) for _ in range(2500)], seed)


def evidence(tracks, name):
    return hop_evidence(tracks.actions, tracks.path(name), tracks.starts, MIN_LENGTH)


@pytest.mark.parametrize(("share", "is_decided"), [(0, True), (0.35, False)])
def test_a_near_miss_leaves_the_edge_open(share, is_decided):
    """The actions belong to the moves in only a share of the steps, as if tracking were poor."""
    tracks = random_play()
    is_right = np.arange(len(tracks)) < share * len(tracks)
    actions = np.where(is_right, tracks.actions, np.roll(tracks.actions, len(tracks) // 3))
    found = evidence(replace(tracks, actions=actions), "Frog")
    assert (found.significant, found.decided) == (False, is_decided)


@pytest.mark.parametrize("seed", range(5))
def test_only_the_frog_that_obeys_has_evidence(seed):
    tracks = random_play(seed)
    assert evidence(tracks, "Frog").significant
    assert not evidence(tracks, "Other").significant


def test_an_object_that_never_shows_or_never_moves_has_no_hops():
    actions = random_play().actions
    for place in (np.nan, 5.0):
        sightings = np.full((len(actions), 1, 2), place)
        tracks = Tracks.from_sightings(["Frog"], sightings, actions, np.arange(len(actions)) == 0)
        found = evidence(tracks, "Frog")
        assert (found.significant, found.decided) == (False, place == 5)
        with pytest.raises(TooLittleData):
            hop_rewards(tracks, "Frog", MIN_LENGTH)


def test_a_hop_is_found_whole_and_is_rewarded_when_it_lands():
    rewards = hop_rewards(random_play(), "Frog", MIN_LENGTH)
    span, modes = rewards[0].span, rewards[0].modes
    assert span == len(toy.Frog.ARC)
    assert sorted((span * modes.velocities).round().tolist()) == [
        [0, -toy.HOP],
        [0, 0],
        [0, toy.HOP],
    ]

    left = next(reward for reward in rewards if reward.describe().startswith("Frog moves left"))
    tracks = play([toy.STAY] * 8 + [toy.LEFT] + [toy.RIGHT] * 5 + [toy.STAY] * 8)
    shown, path = left.changes_in(tracks), left.get_trajectories(tracks)
    assert shown[[span - 1, 8, 11, 8 + span, -1]].tolist() == [-1, REST, -1, left.mode, REST]
    assert [left.can_begin(path[: step + 1]) for step in (0, 8, 11, 15, 16)] == [0, 1, 0, 0, 1]


@pytest.mark.parametrize(("motion_holds", "chosen"), [(True, "changepoint"), (False, "hop")])
def test_a_motion_edge_comes_first_if_it_has_evidence(motion_holds, chosen):
    def proposal(form, z, holds):
        plan = EdgePlan.of(edge_kinds[form](), EDGE, EdgeConfig())
        found = replace(NO_DATA, z=z, significant=holds)
        return Proposal(Hypothesis("Paddle", ("Action",)), plan, found)

    rivals = [proposal("changepoint", 5, motion_holds), proposal("hop", 50, True)]
    assert strongest(rivals).kind.form == chosen


def discover_edges(run, env, monkeypatch):
    """Discover all but the agent. Returns the verdicts by edge, and the forms that were trained."""
    forms, find_rewards = [], build.find_rewards

    def spy(perception, plan, hypothesis):
        forms.append(plan.kind.form)
        return find_rewards(perception, plan, hypothesis)

    monkeypatch.setattr(build, "find_rewards", spy)
    monkeypatch.setattr(Loop, "discover", Loop.grow)
    with true_positions(env):
        result = optionchain.discover_chain(run_dir=run, max_steps=20_000)
    return {verdict["edge"]: verdict for verdict in result.hypotheses}, list(dict.fromkeys(forms))


@pytest.mark.slow
def test_the_frog_gets_a_hop_edge_whose_options_work(tmp_path, monkeypatch):
    run = start_run(tmp_path, FROG)
    verdicts, trained = discover_edges(run, FROG, monkeypatch)
    assert trained == ["changepoint", "hop"]
    assert {name: v["form"] for name, v in verdicts.items() if v["kept"]} == {EDGE: "hop"}
    edge = OptionChain.load(run).edge(EDGE)
    true_actions = {-1: [toy.LEFT], 0: [toy.STAY, toy.SERVE], 1: [toy.RIGHT]}
    for option, stats in enumerate(edge.stats):
        way = round(edge.modes.headings[option, 1])
        assert edge.model.values[option].argmax() in true_actions[way]
        assert stats.successes >= 0.8 * stats.trials > 5

    again, trained = discover_edges(run, FROG, monkeypatch)
    assert again[EDGE] == verdicts[EDGE] and not trained


@pytest.mark.slow
def test_a_player_with_a_motion_edge_is_not_tried_for_hops(tmp_path, monkeypatch):
    monkeypatch.setattr(edge_kinds["hop"], "evidence", None)
    monkeypatch.setattr(edge_kinds["bounce"], "heads", lambda self, objects: [])
    verdicts, _ = discover_edges(start_run(tmp_path, "toy:Rally-v0"), "toy:Rally-v0", monkeypatch)
    assert verdicts[EDGE]["kept"] and verdicts[EDGE]["form"] == "changepoint"


@pytest.mark.slow
def test_trials_refuse_a_deaf_frog_even_if_the_data_mislead(tmp_path, monkeypatch):
    kind, planted = edge_kinds["hop"], random_play()
    rewards = hop_rewards(replace(planted, names=("Paddle", "Ball")), "Paddle", MIN_LENGTH)
    monkeypatch.setattr(kind, "evidence", lambda *given: evidence(planted, "Frog"))
    monkeypatch.setattr(kind, "find_rewards", lambda *given: rewards)
    verdicts, trained = discover_edges(start_run(tmp_path, DEAF), DEAF, monkeypatch)
    assert trained == ["hop"] and verdicts[EDGE]["intervention"]
    assert not any(verdict["kept"] for verdict in verdicts.values())
