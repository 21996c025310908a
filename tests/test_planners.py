"""The push and aim planners, and the rewards and tests behind them, on hand-worked cases."""

import json
from types import SimpleNamespace

import numpy as np
import pytest

from changepoint.interaction import push_evidence, removal_evidence, trial_evidence
from options.kinds.block.planner import AimPlanner, Targets
from options.kinds.bounce.arrival import ArrivalModel
from options.kinds.push.planner import PushModel, PushPlanner
from options.state import EdgeState
from options.training.dynamics_fit import fit_dynamics
from options.training.task import Experience
from rewards import BlockReward
from rewards.contact import ContactLine
from rewards.table import rewards_from_json
from rollouts import UsageError
from rollouts.settings import DEFAULTS
from rollouts.tracks import Tracks

CONTACT = ContactLine(np.array([-1.0, 0]), -50.0, np.array([2.0, 5]))
PLACES = np.array([(10.0, 0), (10, 6), (18, 6)])  # the span is 10


def block_reward():
    reward = BlockReward("Block", "Ball", PLACES, CONTACT)
    return rewards_from_json(json.loads(json.dumps([reward.to_json()])))[0]


def test_a_hit_is_rewarded_by_its_distance_from_the_target():
    reward = block_reward()
    paths = np.array(
        [(30, 5, 1, 1, 1), (25, 5, 1, 1, 0), (20, 5, 1, 0, 0), (25, 5, 1, 0, 0), (20, 5, 0, 0, 0)]
    )
    assert reward.determine_changed(paths).tolist() == [-1, 2, 1, -1, 0]
    np.testing.assert_allclose(reward.compute_reward(paths, parameters=(10, 0)), [0, 0, 0.4, 0, 1])
    assert reward.compute_reward(paths).tolist() == [0, 1, 1, 0, 1]  # in hindsight
    assert reward.compute_reward(paths, starts=[1, 0, 1, 0, 0]).tolist() == [0, 1, 0, 0, 1]
    assert reward.parameter_minmax.tolist() == [[10, 0], [18, 6]]
    assert reward.get_possible_parameters(paths[1]).tolist() == [[10, 0], [10, 6]]
    assert reward.get_possible_parameters(
        {"Block2": (18, 6, 1), "Block0": (10, 0, 0)}
    ).tolist() == [[18, 6]]
    with pytest.raises(UsageError, match="A target is"):
        reward.compute_reward(paths, parameters=(1, 2, 3))


@pytest.mark.parametrize(
    ("rows", "step"),
    [
        ([48, 51, 54, *[np.nan] * 12], 2 + CONTACT.lost_after),
        ([48, 51, 54, 20, 23], 3),
        ([47, 50, 47, np.nan, 41, 38], None),
    ],
)
def test_a_lost_ball_costs_one_once(rows, step):
    earned = block_reward().compute_reward([(row, 5, 1, 1, 1) for row in rows], parameters=(10, 0))
    assert earned.tolist() == [-1 * (t == step) for t in range(len(rows))]


@pytest.mark.parametrize(
    ("standing", "target", "option"),
    [((1, 1, 1), 0, 0), ((1, 1, 1), 1, 1), ((0, 1, 1), 2, 0), ((1, 0, 1), 2, 1)],
)
def test_the_aim_follows_a_bounce_off_the_wall(standing, target, option):
    """From column 20 and 30 px below the blocks, the two bounces land at 10 and at 30.

    One that finds a gap there comes back from the ceiling onto the middle block.
    """
    axes, places = np.array([(-1.0, 0), (0, 1)]), np.array([(18.0, 10), (18, 30), (18, 20)])
    arrival = ArrivalModel(np.arange(6)[None], np.arange(6), axes, -50, np.array([0.0, 40]))
    angles = np.radians([[-45.0, 45]])
    targets = Targets(
        np.arange(6, 9),
        places,
        np.full(2, 2.5),
        np.array(-15.0),
        np.ones((1, 2)),
        angles,
        np.eye(2),
    )
    model = AimPlanner(1)
    model.setup(9, arrival, targets)
    assert (
        model.choose(np.array([(46.0, 18, 2, 1, 0, 0, *standing)]), places[[target]]).actions
        == option
    )


@pytest.mark.parametrize(("row", "steps", "first"), [(30, 9, {1, 2}), (4, 9, {2})])
def test_a_pusher_goes_round_by_the_shortest_way_that_the_walls_allow(row, steps, first):
    velocities = np.array([(0.0, 0), (-3, 0), (3, 0), (0, -3), (0, 3)])
    limits, touch = np.array([(3.0, 3), (80, 80)]), np.full(2, 6.0)
    model = PushPlanner(4)
    model.setup(
        4, PushModel(np.arange(4).reshape(2, 2), velocities, limits, touch, np.eye(5)[:, 1:])
    )
    tail, head, taken = np.array([row, 24.0]), np.array([row, 30.0]), []
    while (np.abs(tail - head) >= touch).any() and len(taken) < 20:
        taken.append(model.choose(np.append(tail, head)[None], None).actions[2, 0])  # push left
        tail += velocities[taken[-1]]
    assert (len(taken) - 1, taken[-1]) == (steps - 2, 3)
    assert taken[0] in first


def test_what_flies_by_itself_is_not_pushed():
    rng, starts, touch = np.random.default_rng(0), np.arange(2000) == 0, np.full(2, 3.0)
    tail = rng.choice([-2.0, 2], (2000, 2)).cumsum(axis=0)
    moving = np.arange(2000) % 50 < 5
    moves = np.diff(tail, axis=0, prepend=tail[:1])
    pushed = np.where(moving[:, None], tail + moves, np.nan)
    for t in np.flatnonzero(moving & np.roll(moving, 1)):
        pushed[t] = tail[t] + np.sign(tail[t] - pushed[t - 1] + 0.1) * 3
    assert push_evidence(pushed, tail, starts, touch).significant
    assert not push_evidence(tail[::-1], tail, starts, touch).significant


def test_things_must_vanish_beside_the_tail():
    rng = np.random.default_rng(0)
    tail, steps = rng.uniform(0, 100, (3000, 2)), np.arange(20, 3000, 100)
    assert removal_evidence(steps, tail[steps] + 2, tail, np.full(2, 3)).significant
    assert not removal_evidence(steps, tail[steps - 10], tail, np.full(2, 3)).significant


def test_an_intervention_seldom_passes_by_luck():
    rng = np.random.default_rng(0)

    def passes(rate, trials):
        draws = (1.0 * (rng.random((2, trials)) < [[rate], [0.3]]) for _ in range(400))
        return np.mean([trial_evidence(*draw, analyses=4).significant for draw in draws])

    assert max(passes(0.3, trials) for trials in (2, 10, 100)) < 0.02
    assert passes(0.8, 40) > 0.95
    assert not trial_evidence(np.ones(2), np.zeros(2), analyses=4).significant


@pytest.mark.parametrize(("noise", "is_misled"), [(0, True), (0.4, False)])
def test_dynamics_fitted_with_noise_are_not_misled_by_a_misread_velocity(noise, is_misled):
    """The bat moves 4 px at once and 2 px a step later, which the last action alone foretells."""
    rng = np.random.default_rng(0)
    actions = rng.integers(3, size=600)
    columns = np.convolve(actions - 1, [0, 4, 2])[:600].cumsum()
    places = np.stack([np.zeros(600), columns], axis=1)[:, None]
    tracks = Tracks.from_sightings(["Bat"], places, actions, np.arange(600) == 0)
    parts = [("Bat", "bounds"), ("Bat", "vel"), ("Action", "last_action")]
    state = EdgeState("Bat", tuple(parts), num_stack=2, num_actions=3)
    states, resp = state.of(tracks)
    edge = SimpleNamespace(state=state, num_actions=3)
    task = SimpleNamespace(edge=edge, settings=DEFAULTS, rng=rng)
    experience = Experience(tracks, states, resp, actions)
    dynamics = fit_dynamics(task, experience, "Bat", parts, horizon=2, noise=noise)

    def error(states):
        standing = dynamics.predict(states[1:], np.array([[1, 1]]))[:, 0, 0, 1]
        return np.median(np.abs(standing - columns[1:] - 2 * (actions[:-1] - 1)))

    assert error(states) < 0.2
    states[:, state.columns(resp, ("Bat", "vel"))[-1]] += (0, 3)
    assert (error(states) > 0.2) == is_misled
