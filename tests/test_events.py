"""Events, their test and their rewards, on planted series and on scenes made by hand."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from changepoint import Evidence, permutation_test
from changepoint.coincidence import coincidence_test, control_false_discoveries
from changepoint.interaction import choice_evidence, trial_evidence
from options import Hypothesis, edge_kinds
from options.legacy.value_nets import OldValueNet
from options.play.usage import Usage
from rewards import AvoidReward, HitReward, RideReward, SpawnReward, TouchReward
from rewards.event_evidence import EventFinder
from rewards.event_rewards import Participant
from rewards.table import rewards_from_json, rewards_to_json
from rollouts import UsageError
from rollouts.scenes import INSTANCE, Scenes
from rollouts.settings import DEFAULTS, Settings
from rollouts.tracks import Tracks

PLAYER, THING, SHOT = (
    Participant("Me", (0,), (4, 4)),
    Participant("It", (1,), (4, 4)),
    Participant("Shot", (2,), (2, 2)),
)
STEPS = np.arange(20)


def series(seed, rate, steps=5000):
    return np.random.default_rng(seed).random(steps) < rate


def test_a_planted_delay_is_found():
    causes = series(0, 0.01)
    effects = np.roll(causes, 7) | series(1, 0.01)
    evidence, delay = coincidence_test(causes, effects, range(12), 1)
    assert (evidence.significant, evidence.observed, delay) == (True, causes.sum(), 7)


def test_unrelated_bursts_pass_at_no_delay():
    def passes(seed):
        causes, effects = (series(seed + k, 0.03, 600).repeat(5) for k in (0, 1000))
        return coincidence_test(causes, effects, range(12), 4).evidence.significant

    assert sum(map(passes, range(100))) <= 1


def test_too_few_causes_are_undecided_and_many_are_rejected():
    def verdict(rate):
        evidence = coincidence_test(series(0, rate), series(1, 0.01), range(4), 2).evidence
        return evidence.significant, evidence.decided

    assert [verdict(0), verdict(0.001), verdict(0.05)] == [(False, False)] * 2 + [(False, True)]


@pytest.mark.parametrize(("observed", "chance", "decided"), [(13, 7, False), (100, 100, True)])
def test_a_count_near_chance_is_rejected_only_if_chance_is_large(observed, chance, decided):
    def count(cause):
        return observed if cause[0] == 0 else chance + 2 * (cause[0] % 2) * 3 - 3

    evidence = permutation_test(count, np.arange(997), 6)
    assert (evidence.significant, evidence.decided) == (False, decided)


def test_a_weak_finding_does_not_survive_among_many_pairs():
    weak, strong, nothing = (
        Evidence(9, 2, 3.6, True),
        Evidence(50, 2, 9, True),
        Evidence(0, 0, 0, False),
    )
    assert control_false_discoveries([weak]) == [weak]
    among = control_false_discoveries([weak, strong, *[nothing] * 100])
    assert among[:3] == [Evidence(9, 2, 3.6, False, decided=False), strong, nothing]


def test_options_that_behave_alike_are_rejected():
    rng = np.random.default_rng(0)
    asked, shown = rng.integers(4, size=(2, 400))
    one_group = np.zeros(400, int)
    alike = choice_evidence(asked, shown, one_group)
    assert (alike.significant, alike.decided) == (False, True)
    assert not choice_evidence(asked, 0 * shown, one_group).significant
    assert not choice_evidence(asked[:8], shown[:8], one_group[:8]).decided
    obeyed = np.where(rng.random(400) < 0.3, asked, shown)
    assert choice_evidence(asked, obeyed, one_group).significant

    # While an edge had one mode, every contact was as asked. That says nothing of later options.
    later = np.arange(400) >= 200
    assert choice_evidence(asked * later, shown * later, one_group).significant
    assert not choice_evidence(asked * later, shown * later, 1 * later).significant


def test_each_further_look_raises_the_threshold():
    treated, control = np.repeat([1.0, 0], [27, 23]), np.repeat([1.0, 0], [15, 35])
    once, often = trial_evidence(treated, control), trial_evidence(treated, control, analyses=8)
    assert 2 < once.z < 2.7
    assert (once.significant, often.significant, often.decided) == (True, False, False)


@pytest.mark.parametrize(("treated", "control"), [(6, 1), (0, -4), (0, 0)])
def test_a_rare_event_leaves_its_option_undecided(treated, control):
    samples = (np.sign(count) * (np.arange(300) < abs(count)) for count in (treated, control))
    assert not trial_evidence(*samples, analyses=6).decided


def tracks(**paths):
    """Each path is (rows, columns, presence), as numbers or as one for each step."""
    table = np.array([[np.broadcast_to(part, len(STEPS)) for part in p] for p in paths.values()])
    sightings = np.where(table[:, 2:], table[:, :2], np.nan).transpose(2, 0, 1)
    return Tracks.from_sightings(list(paths), sightings, 0 * STEPS, STEPS == 0)


def paid(reward, played):
    """By step. In play it sees only its window, and must say the same."""
    (reward,) = rewards_from_json(rewards_to_json([reward]))
    seen = reward.get_trajectories(played)
    whole = reward.compute_reward(seen, played.starts)
    in_play = [
        reward.compute_reward(seen[max(t + 1 - reward.window, 0) : t + 1])[-1] for t in STEPS
    ]
    np.testing.assert_array_equal(in_play, whole)
    return {int(step): whole[step] for step in np.flatnonzero(whole)}


WALKS = (10, 2 * STEPS, 1)
"""It is within a step and a pixel of touching column 20 from step 7 on."""


def test_touch_rewards_what_vanishes_after_a_contact():
    reward = TouchReward(PLAYER, THING, change="vanishes", within=4)
    assert paid(reward, tracks(Me=WALKS, It=(10, 20, STEPS < 8))) == {9: 1}
    assert paid(reward, tracks(Me=WALKS, It=(10, 20, STEPS < 15))) == {}
    assert paid(reward, tracks(Me=WALKS, It=(30, 20, STEPS < 8))) == {}


def test_avoid_costs_once_for_each_approach_and_not_for_what_appears_beside_the_player():
    reward = AvoidReward(PLAYER, THING, change="costs a life")
    assert paid(reward, tracks(Me=WALKS, It=(10, 20, 1))) == {7: -1}
    assert paid(reward, tracks(Me=WALKS, It=(10, 20, STEPS > 8))) == {}


def test_spawn_rewards_what_appears_at_the_player_and_leaves():
    reward, still = SpawnReward(PLAYER, SHOT), (50, 10, 1)
    assert paid(reward, tracks(Me=still, Shot=(66 - 4 * STEPS, 10, STEPS >= 5))) == {7: 1}
    assert paid(reward, tracks(Me=still, Shot=(66 - 4 * STEPS, 40, STEPS >= 5))) == {}
    assert paid(reward, tracks(Me=still, Shot=(46, 10, STEPS >= 5))) == {}


@pytest.mark.parametrize("elsewhere", [0.0, 0.5, 0.9])
def test_what_mostly_appears_elsewhere_is_not_fired(elsewhere, monkeypatch):
    """Now and then action 1 starts a shot: at the player, or far from it."""
    rng = np.random.default_rng(0)
    lengths = rng.integers(5, 30, 1500)
    steps, is_far = np.arange(lengths.sum()), (rng.random(1500) < elsewhere).repeat(lengths)
    age = np.concatenate([np.arange(length) - 1 for length in lengths])
    instances = np.zeros((len(steps), 2), INSTANCE)
    me, shot = instances.T
    me["row"], me["col"], me["height"], me["width"] = 50, 10, 4, 4
    shot["row"], shot["col"], shot["age"] = 46 - 4 * age, 10 + 60 * is_far, age
    shot["height"] = shot["width"] = 2 * (age >= 0)
    shot["label"], shot["identity"] = 2, np.cumsum(age < 0)
    scenes = replace(Scenes.empty(len(steps)), instances=instances)
    actions = np.where(age < 0, 1, rng.integers(2, size=len(steps)) * 2)
    played = Tracks.from_sightings([], np.zeros((len(steps), 0, 2)), actions, steps == 0)
    played, kind = replace(played, scenes=scenes), edge_kinds["spawn"]()
    finder = EventFinder(played, PLAYER, DEFAULTS)
    assert finder.spawn(SHOT).evidence.significant
    assert finder.spawn_share(SHOT) == pytest.approx(1 - elsewhere, abs=0.03)
    monkeypatch.setattr(
        "options.kinds.events.kind.participant", lambda _, name: SHOT if name == "Shot" else PLAYER
    )
    claim = Hypothesis("Shot", ("Action", "Me"), ())
    reason = kind.objection(played, SimpleNamespace(player="Me"), claim, None, ())
    assert ("min_spawn_share" in str(reason)) == (elsewhere > 0.7)


def test_hit_rewards_what_a_fast_shot_removes():
    reward = HitReward(PLAYER, THING, SHOT, "vanishes", 4)
    others = {"Me": (90, 10, 1), "It": (15, 10, STEPS < 8)}
    assert paid(reward, tracks(**others, Shot=(95 - 10 * STEPS, 10, STEPS < 8))) == {9: 1}
    assert paid(reward, tracks(**others, Shot=(95 - 10 * STEPS, 20, STEPS < 8))) == {}


def test_ride_rewards_each_step_of_being_carried():
    reward, platform = RideReward(PLAYER, THING), (14, STEPS, 1)
    carried = tracks(Me=(10, np.minimum(STEPS, 8), 1), It=platform)
    assert paid(reward, carried) == dict.fromkeys(range(4, 10), 1)
    assert paid(reward, tracks(Me=(40, STEPS, 1), It=platform)) == {}


@pytest.mark.parametrize("by_contact", [True, False])
def test_tiles_that_only_the_first_of_many_contacts_paints(by_contact):
    """In each of 10 games the player makes 60 visits, of 20 steps, to 5 tiles."""
    rng, steps = np.random.default_rng(0), np.arange(1200)
    instances = np.zeros((10, 1200, 6), INSTANCE)
    instances["height"] = instances["width"] = 4
    instances["label"][..., 1:], instances["col"][..., 1:] = 1, 30 * np.arange(5)
    instances["identity"] = np.arange(60).reshape(10, 1, 6)
    for game in instances:
        visited = rng.integers(5, size=60).repeat(20)
        game["col"][:, 0], game["row"][:, 0] = 30 * visited, 40 * (steps % 20 < 10)
        firsts = (visited == np.arange(5)[:, None]).argmax(axis=1) + 12
        game["red"][:, 1:] = 200 * (steps[:, None] >= (firsts if by_contact else 5 * firsts + 200))
    count = 12_000
    played = Tracks.from_sightings(
        [], np.zeros((count, 0, 2)), np.zeros(count, int), np.arange(count) % 1200 == 0
    )
    scenes = Scenes(instances.reshape(count, 6), np.zeros((count, 0)), np.zeros((count, 2)))
    finder = EventFinder(replace(played, scenes=scenes), PLAYER, DEFAULTS)
    evidence, reward, contacts = finder.touch(THING)
    assert contacts == 600
    assert evidence.significant == by_contact
    if by_contact:
        assert (reward.change, evidence.observed) == ("changes colour", 50)


def test_positions_are_refused_in_place_of_instances():
    with pytest.raises(UsageError, match="get_trajectories"):
        RideReward(PLAYER, THING).compute_reward(np.zeros((5, 4)))


def test_an_old_agent_chooses_an_option_only_where_that_has_an_advantage():
    values = np.array(
        [[[1, 0.9], [0, 1], [0, 0]], [[1, 0], [0, 1], [0, 0]], [[1, 0], [0.1, 0], [5, 0]]],
        np.float32,
    )
    agent = OldValueNet(1, Settings({"values": {"option_weight": 0.5, "min_stake": 0.1}}))
    agent._format_1, agent._prior, agent._event_values = None, np.zeros((1, 2)), {"A": 1, "B": 0}
    agent.encoder = lambda states: SimpleNamespace(context=states)
    agent.net = SimpleNamespace(predict=lambda inputs: values)
    choice = agent.choose(np.zeros((3, 1)), None)
    np.testing.assert_allclose(choice.values[0, 0], [1, 0.9 + 0.5 + 0.1 * 0.4], rtol=1e-6)
    assert choice.calls[0, np.arange(3), choice.actions[0]].tolist() == [0, -1, -1]


def test_shares_of_play_and_score():
    first, second = Usage(), Usage()
    for usage, edge, reward in [(first, "A->B", 3), (first, None, -2), *[(second, None, 0.5)] * 2]:
        usage.add(edge, reward)
    assert Usage.joined([first, second]).shares(["A->B", "A->C"]) == (
        ("A->B", 0.25, 0.75),
        ("A->C", 0, 0),
    )
