import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from scipy import ndimage

from rollouts.envs.domains import ARCADE, MAZE, MINI_BREAKOUT, PUSHING
from rollouts.envs.domains.boxes import Box


def make(env_id):
    env = gym.make(env_id).unwrapped
    env.reset(seed=0)
    return env


@pytest.mark.parametrize("env_id", [ARCADE, MAZE, MINI_BREAKOUT, PUSHING])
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


def test_each_maze_is_new_and_in_one_piece():
    env, mazes = make(MAZE), set()
    for _ in range(20):
        env.reset()
        assert ndimage.label(~env.walls)[1] == 1
        assert (~env.walls).sum() == 25 * 12 * 12 + (24 + 5) * 4 * 12  # cells, and passages
        mazes.add(env.walls.tobytes())
    assert len(mazes) == 20


def test_in_the_maze_walls_block_a_pellet_pays_once_and_the_ghost_costs_a_life():
    env = make(MAZE)
    env.player, env.ghost = Box(6, 6, 8, 8), Box(70, 70, 8, 8)
    steps = [env.step(1) for _ in range(3)]
    assert [step[1] for step in steps] == [1, 0, 0]
    assert steps[-1][4]["objects"]["Player"] == (7.5, 9.5, 1)
    assert np.unique(steps[-1][0][4:12, 6:14]).tolist() == [210, 255]
    env.ghost = Box(6, 6, 8, 8)
    assert env.step(0)[4]["lives"] == 2 and env.ghost == Box(70, 70, 8, 8)
    env.player = Box(-50, -50, 8, 8)
    for _ in range(500):
        env.advance(0)
        assert not env.walls[env.ghost.pixels].any()
