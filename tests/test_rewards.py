import json

import numpy as np
import pytest
from toy import BAT_ROW, Rally

from changepoint.interaction import bounce_evidence
from rewards import BounceReward, ChangepointReward
from rewards.bounce_reward import bounce_rewards
from rewards.changepoint_reward import motion_rewards
from rewards.contact import ContactLine
from rewards.modes import Modes
from rewards.table import rewards_from_json
from rollouts import UsageError
from rollouts.envs.collector import random_policy
from rollouts.settings import DEFAULTS
from rollouts.tracks import Tracks

TOUCH = np.array([2.0, 6])
NAN = (np.nan, np.nan)


def true_tracks(env, transform=lambda positions: positions):
    """Random play on true positions, and the steps at which the ball had just been returned."""
    act = random_policy(4, np.random.default_rng(0))
    _, info = env.reset(seed=0)
    rows, over = [], True
    for _ in range(3000):
        truth, action, start = info["truth"], act(None), over
        _, reward, over, _, info = env.step(action)
        rows.append((truth, action, start, reward))
        if over:
            _, info = env.reset()
    truth, taken, starts, rewards = map(np.array, zip(*rows, strict=True))
    tracks = Tracks.from_sightings(["Bat", "Puck"], transform(truth), taken, starts)
    return tracks, np.flatnonzero(rewards) + 1


def test_motion_modes_reward_exactly_their_moves():
    tracks, _ = true_tracks(Rally())
    rewards = motion_rewards(tracks, "Bat")
    assert [r.describe() for r in rewards] == [
        "Bat moves left",
        "Bat stays still",
        "Bat moves right",
    ]
    moves = np.sign(np.diff(tracks.position("Bat")[:, 1], prepend=0))
    for way, reward in zip([-1, 0, 1], rewards, strict=True):
        earned = reward.compute_reward(reward.get_trajectories(tracks), tracks.starts)
        np.testing.assert_array_equal(earned, (moves == way) & ~tracks.starts)


@pytest.mark.parametrize(
    ("transform", "touch", "ways"),
    [
        (lambda p: p, TOUCH, ["up and left", "up and right"]),
        (lambda p: p * (-1, 1), TOUCH, ["down and left", "down and right"]),
        (lambda p: p[..., ::-1], TOUCH[::-1], ["up and left", "down and left"]),
    ],
)
def test_bounces_are_found_in_any_direction_and_rewarded_once(transform, touch, ways):
    tracks, returns = true_tracks(Rally(), transform)
    rewards = bounce_rewards(tracks, "Puck", "Bat", touch)
    assert [reward.describe() for reward in rewards] == [
        f"Puck leaves {way}, diagonally (45 degrees), after touching Bat" for way in ways
    ]
    assert abs(rewards[0].contact.depth) == pytest.approx(BAT_ROW - 1.5)
    earned = sum(r.compute_reward(r.get_trajectories(tracks), tracks.starts) for r in rewards)
    assert len(returns) > 10
    assert np.flatnonzero(earned).tolist() == (returns + 2)[returns + 2 < 3000].tolist()


def test_false_sightings_far_from_the_ball_make_no_bounces():
    def with_false_sightings(positions):
        positions = positions.astype(float)
        positions[np.random.default_rng(0).random(len(positions)) < 0.05, 1] = (2, 20)
        return positions

    tracks, _ = true_tracks(Rally(), with_false_sightings)
    rewards = bounce_rewards(tracks, "Puck", "Bat", TOUCH)
    assert abs(rewards[0].contact.depth) == pytest.approx(BAT_ROW - 1.5, abs=0.5)
    np.testing.assert_allclose(rewards[0].modes.speeds, [8**0.5] * 2, atol=0.3)


def test_fast_bounces_count_though_the_ball_is_slow_for_most_of_the_time():
    rows = [50 - abs(np.arange(-48, 48, speed)) for speed in (1, 1, 6, 6, 6, 6)]
    ball = np.column_stack([np.concatenate(rows), np.full(256, 30)])
    bat = np.column_stack([np.full(256, 52), 29 + np.arange(256) % 3])
    tracks = Tracks.from_sightings(
        ["Bat", "Puck"], np.stack([bat, ball], 1) * 1.0, np.zeros(256, int), np.arange(256) == 0
    )
    assert bounce_rewards(tracks, "Puck", "Bat", TOUCH)[0].modes.speeds.max() > 4


@pytest.mark.parametrize("ghost_ball", [False, True])
def test_contact_is_evident_only_where_the_ball_bounces(ghost_ball):
    tracks, _ = true_tracks(Rally(ghost_ball=ghost_ball))
    evidence = bounce_evidence(
        tracks.path("Puck"), tracks.path("Bat"), tracks.starts, TOUCH, DEFAULTS
    )
    assert evidence.significant != ghost_ball


@pytest.mark.parametrize(
    ("share_of_time", "share_of_turns", "is_bounce"),
    [(0.3, 0.45, False), (0.3, 1.0, True), (0.6, 1.0, True)],
)
def test_a_tail_must_account_for_most_turns_beside_it(share_of_time, share_of_turns, is_bounce):
    """The tail is near for one share of the time, and at another of the head's lower turns."""
    rng = np.random.default_rng(0)
    rows = np.concatenate([50 - 2 * abs(np.arange(-n, n)) for n in rng.integers(20, 70, 1500)])
    near = np.repeat(rng.random(len(rows)) < share_of_time, 10)[: len(rows)]
    for turn in np.flatnonzero(rows == 50):
        near[turn - 5 : turn + 5] = rng.random() < share_of_turns
    head = np.column_stack([rows, np.full(len(rows), 30.0)])
    tail = np.column_stack([np.full(len(rows), 52), np.where(near, 30.0, 90)])
    evidence = bounce_evidence(head, tail, np.arange(len(rows)) == 0, TOUCH)
    assert evidence.z > 4 and evidence.decided
    assert evidence.significant == is_bounce


def bounce(mode):
    modes = Modes(np.array([(-0.8, -0.6), (-0.8, 0.6)]), np.array([5.0, 5]), 0.4)
    return BounceReward("Ball", "Paddle", ContactLine(np.array([-1.0, 0]), -50, TOUCH), modes, mode)


@pytest.mark.parametrize(
    ("ball", "paddle_column", "modes"),
    [
        ([(41, 10), (45, 13), (49, 16), (47, 13), (43, 10), (39, 7)], 18, [-1, -1, -1, -1, 0, -1]),
        ([(41, 10), (45, 13), NAN, (47, 19), (43, 22), (39, 25)], 18, [-1, -1, -1, -1, -1, 1]),
        ([(41, 10), (45, 13), (49, 16), (47, 13), (43, 10), (39, 7)], 45, [-1] * 6),
        ([(41, 6), (45, 3), (49, 0), (53, 3), (57, 6), (61, 9)], 5, [-1] * 6),
        ([(41, 10), (45, 13), (49, 16), (20, 16), (16, 19), (12, 22)], 18, [-1] * 6),
    ],
    ids=["bounce", "hidden at contact", "paddle far", "wall beside paddle", "put back in play"],
)
def test_hand_worked_bounces(ball, paddle_column, modes):
    paths = np.hstack([ball, [(52, paddle_column)] * 6])
    assert bounce(0).determine_changed(paths).tolist() == modes
    assert bounce(1).compute_reward(paths).tolist() == [mode == 1 for mode in modes]
    assert bounce(0).determine_changed(paths, np.arange(6) == 3).tolist() == [-1] * 6


def test_a_short_window_sees_what_the_whole_path_does():
    tracks, _ = true_tracks(Rally())
    reward = bounce_rewards(tracks, "Puck", "Bat", TOUCH)[0]
    paths, size = reward.get_trajectories(tracks), reward.window
    online = [
        reward.determine_changed(paths[t - size : t], tracks.starts[t - size : t])[-1]
        for t in range(size, len(paths) + 1)
    ]
    assert online == reward.determine_changed(paths, tracks.starts)[size - 1 :].tolist()


def test_rewards_survive_json():
    rewards = [bounce(1), ChangepointReward("Ball", bounce(0).modes, 0)]
    back = rewards_from_json(json.loads(json.dumps([reward.to_json() for reward in rewards])))
    assert [reward.describe() for reward in back] == [
        "Ball leaves up and right, steeply (53 degrees), after touching Paddle",
        "Ball moves up and left",
    ]


def test_trajectories_of_the_wrong_shape_are_refused():
    with pytest.raises(UsageError, match=r"\(N, 4\) positions of Ball and Paddle"):
        bounce(0).compute_reward(np.zeros((5, 2)))
