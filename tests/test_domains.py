import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from rollouts.envs.domains import ARCADE, MINI_BREAKOUT, PUSHING
from rollouts.envs.domains.boxes import Box


def make(env_id):
    env = gym.make(env_id).unwrapped
    env.reset(seed=0)
    return env


@pytest.mark.parametrize("env_id", [ARCADE, MINI_BREAKOUT, PUSHING])
def test_the_gymnasium_contract(env_id):
    check_env(gym.make(env_id).unwrapped)


@pytest.mark.parametrize(
    ("env_id", "name", "level", "size"),
    [
        (MINI_BREAKOUT, "Ball", 255, (2, 2)),
        (MINI_BREAKOUT, "Paddle", 190, (2, 7)),
        (PUSHING, "Gripper", 255, (8, 8)),
        (PUSHING, "Block", 170, (6, 6)),
    ],
)
def test_true_positions_are_where_the_pixels_are(env_id, name, level, size):
    env = make(env_id)
    for action in [1, 1, 2, 0, 2, 2, 2]:
        frame, *_, info = env.step(action)
        pixels = np.argwhere(frame == level)
        assert frame.shape == (84, 84)
        assert tuple(np.ptp(pixels, axis=0) + 1) == size
        assert (*pixels.mean(axis=0), 1) == info["objects"][name]


@pytest.mark.parametrize(
    ("left", "move"), [(36, (-1, -1)), (39, (-2, -1)), (42, (-2, 1)), (45, (-1, 1)), (46, (1, 1))]
)
def test_four_zones_give_four_bounces(left, move):
    env = make(MINI_BREAKOUT)
    env.ball, env.down, env.right = Box(69, left - 1, 2, 2), 1, 1
    landed, leaving = (env.step(0)[4]["objects"]["Ball"][:2] for _ in range(2))
    assert tuple(np.subtract(leaving, landed)) == move


def test_a_hit_removes_one_block_and_five_misses_end_the_game():
    env = make(MINI_BREAKOUT)
    env.ball, env.down, env.right = Box(32, 17, 2, 2), -1, 1
    frame, reward, _, _, info = env.step(0)
    assert (reward, (frame == 130).sum()) == (1, 99 * 6)
    assert [name for name, (*_, present) in info["objects"].items() if not present] == ["Block82"]
    for lives in range(4, -1, -1):
        env.ball, env.down = Box(82, 20, 2, 2), 1
        _, _, over, _, info = env.step(0)
        assert (info["lives"], over) == (lives, not lives)


def test_the_block_rests_until_pushed_and_only_arriving_pays():
    env = make(PUSHING)
    env.gripper, env.block, env.target = Box(20, 10, 8, 8), Box(21, 22, 6, 6), Box(19, 32, 10, 10)
    steps = [env.step(4) for _ in range(4)]
    assert [info["objects"]["Block"][1] for *_, info in steps] == [24.5, 26.5, 29.5, 32.5]
    assert [step[1:3] for step in steps] == [(0, False)] * 3 + [(1, True)]


def test_pushing_is_cut_at_300_steps():
    env = gym.make(PUSHING)
    env.reset(seed=0)
    assert [env.step(0)[3] for _ in range(300)].index(True) == 299
