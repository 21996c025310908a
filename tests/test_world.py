"""The world model and its search: on hand-worked numbers, and on Maze's true objects."""

from copy import deepcopy
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from scipy.special import expit

from options.approximators.modules import seeded
from options.world.consequences import Consequence
from options.world.forecasts import HORIZON, fit_forecasts, forecast_samples
from options.world.hazards import Hazards, risk_map
from options.world.model import WorldModel
from options.world.moves import Deaths, fit_moves, headings
from options.world.occupancy import Occupancy
from options.world.reach import PATIENCE, ReachPlanner
from options.world.search import FAILURE, costs_to_go, lookahead
from options.world.transitions import Room
from rewards.event_evidence import lost_lives
from rollouts.envs.domains.maze import SPRITE, Maze
from rollouts.errors import TooLittleData
from rollouts.maps import MapView
from rollouts.scenes import Scenes, make_instances
from rollouts.tracks import Tracks

OCCUPANCY = Occupancy(1, (84, 84), np.s_[4:80, 4:80], 30)
GHOST = 1
FATAL = Consequence(10, 1.0, 0.0, "", ())


def view_of(walls, floor=(0, 0, 0), wall=(70, 70, 70)):
    return MapView.of(np.where(walls[..., None], wall, floor).astype(np.uint8))


class TrueMaze(gym.Wrapper):
    """Maze, whose observations are the scenes that perfect vision would give."""

    def __init__(self, **colours):
        super().__init__(Maze())
        self._colours = colours

    def reset(self, seed=None):
        self.env.reset(seed=seed)
        self._view = view_of(self.env.walls, **self._colours)
        return self._scene()

    def step(self, action):
        _, _, is_over, _, _ = self.env.step(action)
        return self._scene(), is_over

    def _scene(self):
        scene, game = Scenes.empty(1), self.env
        (rows, cols), (down, right) = (
            np.transpose([game.player.centre, game.ghost.centre]),
            game.heading,
        )
        scene.instances[0, :2] = make_instances(
            2,
            row=rows,
            col=cols,
            height=SPRITE,
            width=SPRITE,
            label=(0, GHOST),
            age=50,
            identity=(0, 10 - game.lives),
            row_velocity=(0, down),
            col_velocity=(0, right),
        )
        return Scenes(scene.instances, scene.surroundings, scene.camera, maps=[self._view])


def random_play(steps, game_steps=96):
    """Tracks of many short games, each in a new maze. Actions are held for a few steps."""
    env, rng, rows, is_over = TrueMaze(), np.random.default_rng(0), [], True
    for step in range(steps):
        if is_start := is_over or step % game_steps == 0:
            scene = env.reset(seed=step)
        if is_start or rng.random() < 0.3:
            action = int(rng.integers(5))
        after, is_over = env.step(action)
        rows.append((scene, action, is_start, env.env.lives))
        scene = after
    scenes, *columns = zip(*rows, strict=True)
    actions, starts, lives = map(np.array, columns)
    empty = np.zeros((steps, 0, 2)), np.zeros((steps, 0))
    return Tracks((), *empty, actions, starts, np.zeros(steps), lives, Scenes.joined(list(scenes)))


@pytest.fixture(scope="module")
def played():
    return random_play(6000)


@pytest.fixture(scope="module")
def world(played):
    hazards, rng = Hazards({GHOST: FATAL}), np.random.default_rng(0)
    deaths = Deaths(
        lost_lives(played.lives, played.starts), hazards.are_near(played.scenes.instances)
    )
    with seeded(0):
        moves = fit_moves(played, deaths, OCCUPANCY, 5, rng)
        forecasts = fit_forecasts(played, OCCUPANCY, 2, rng)
    return WorldModel(OCCUPANCY, moves, forecasts, hazards, np.array([SPRITE, SPRITE]))


def reach(world, seed, **colours):
    """Whether the planner gets to the ghost's corner of a new maze, with all its lives."""
    env, planner = TrueMaze(**colours), ReachPlanner(world)
    scenes = [env.reset(seed=seed)]
    goal = np.array(env.env.ghost.centre)
    for _ in range(200):
        scenes.append(env.step(planner.action(Scenes.joined(scenes[-2:]), goal) or 0)[0])
        if env.env.lives < 3 or np.abs(env.env.player.centre - goal).max() <= 2:
            break
    return env.env.lives == 3 and np.abs(env.env.player.centre - goal).max() <= 2


def test_reach_finds_its_way_round_the_walls_and_the_ghost_of_new_mazes_in_new_colours(world):
    colours = {"floor": (20, 20, 200), "wall": (220, 90, 90)}
    assert sum(reach(world, 10_000 + seed, **colours) for seed in range(8)) >= 7


def test_the_planner_gives_up_on_a_player_that_its_actions_do_not_move(world):
    env, planner = TrueMaze(), ReachPlanner(replace(world, hazards=Hazards({})))
    scene, goal = env.reset(seed=10_000), np.array(env.env.ghost.centre)
    actions = [planner.action(scene, goal) for _ in range(PATIENCE)]
    assert all(actions[:-1]) and actions[-1] is None


def test_the_footprint_lies_within_the_corridors_of_a_new_maze(world):
    env = TrueMaze()
    room = Room(world.moves, OCCUPANCY.grid(env.reset(seed=10_000).maps[0]))
    cells = room.transitions(*room.nearest_free(np.array([10, 10]))).cells[1:]
    assert env.env.walls[tuple(cells.T)].mean() < 0.01
    assert len({(row // 16, col // 16) for row, col in cells - 2}) == 25
    assert world.moves.actions[0] == 0 and sorted(world.moves.actions) == list(range(5))


def test_a_forecast_beats_a_steady_velocity(world):
    inputs, moves = forecast_samples(random_play(960, 120), OCCUPANCY, np.random.default_rng(0))
    forecast, truth = world.forecasts(inputs), moves[:, -1]
    nearest = np.abs(forecast.moves[:, :, -1].numpy() - truth[:, None]).sum(axis=2)
    likeliest = nearest[np.arange(len(truth)), forecast.log_weights.argmax(dim=1)]
    steady = np.abs(HORIZON * inputs.features[:, :2] - truth).sum(axis=1)
    assert np.nanmean(likeliest) < 0.8 * np.nanmean(steady)


def test_a_life_that_is_lost_with_no_hazard_near_is_put_down_to_its_own_last_moves():
    every = np.arange(400)
    deaths = Deaths(np.isin(every, [10, 12, 30, 42, 399]), every == 29)
    steps = np.setdiff1d(np.arange(100), [9, 10])
    fatal = steps[deaths.fatal_moves(steps, np.isin(every, [0, 41]))]
    assert fatal.tolist() == [5, 6, 7, 8, 11, 12, 41, 42]


def no_deaths(tracks):
    return Deaths(*np.zeros((2, len(tracks)), bool))


def test_too_few_moves_are_refused(played):
    with pytest.raises(TooLittleData, match="moves in only"):
        fit_moves(played[:50], no_deaths(played[:50]), OCCUPANCY, 5, np.random.default_rng(0))


def test_a_long_stride_is_no_jump(played, monkeypatch):
    monkeypatch.setattr("options.world.moves.UPDATES", 5)
    tracks = deepcopy(played[:400])
    tracks.scenes.instances["row"][:, 0] = 10
    tracks.scenes.instances["col"][:, 0] = 10 + 12 * (np.arange(400) % 2)
    model = fit_moves(tracks, no_deaths(tracks), OCCUPANCY, 5, np.random.default_rng(0))
    assert model.outcomes.tolist() == [[0, -12, 3], [0, 12, 5]]


def test_a_heading_ignores_the_wavering_of_a_pose():
    assert headings(np.array([(-2, -2), (0.2, -0.3), (0.1, 1), (4, 0)])).tolist() == [0, 4, 5, 7]


def test_a_cell_is_occupied_by_the_share_of_its_pixels_that_are_not_floor():
    walls = np.zeros((8, 8), bool)
    walls[:2, :3] = True
    grid = Occupancy(2, (4, 4), np.s_[:, :], 30).grid(view_of(walls, (200, 200, 0), (0, 0, 0)))
    np.testing.assert_allclose(grid, [[1, 0.5, 0, 0], *[[0] * 4] * 3], atol=0.01)


def corridor():
    """Four states in a row, of which the last is the goal. Action 0 stays. Action 1 goes on, but
    from the first state only in half of the tries."""
    successors = np.array([[[s, 0], [min(s + 1, 3), s]] for s in range(4)], np.int32)
    probabilities = np.float32([[[1, 0], [1, 0]]] * 4)
    probabilities[0, 1] = 0.5
    costs = costs_to_go(successors, probabilities, np.arange(4) == 3)
    return successors, probabilities, np.int32([(0, col) for col in range(4)]), costs


def test_the_cost_to_go_is_the_expected_number_of_steps():
    successors, probabilities, _, costs = corridor()
    np.testing.assert_allclose(costs, [4, 2, 1, 0], atol=0.25)
    assert costs_to_go(successors, probabilities, np.arange(4) == 0).tolist() == [0, *[FAILURE] * 3]


def test_the_lookahead_waits_for_a_hazard_to_pass():
    risks = np.zeros((3, 1, 4), np.float32)
    np.testing.assert_allclose(lookahead(*corridor(), risks, 1), [3, 2])
    risks[0, 0, 2] = 0.1
    np.testing.assert_allclose(lookahead(*corridor(), risks, 1), [3, 1 + 0.1 * FAILURE + 0.9])


def test_the_risk_is_the_chance_that_a_hazard_is_within_reach():
    means, scales = np.array([[[(4.0, 30.0)]]]), np.array([[[(1.0, 2.0)]]])
    risks = risk_map(np.array([[0.5]]), means, scales, np.array([(3.0, 2.0)]), (12, 28))
    rows, cols = np.arange(12)[:, None] - 4, np.arange(28) - 30
    chances = (expit(rows + 3) - expit(rows - 3)) * (expit(cols / 2 + 1) - expit(cols / 2 - 1))
    np.testing.assert_allclose(risks[0], 0.5 * chances, atol=0.003)
    assert not risk_map(np.ones((1, 1)), means - 1e4, scales, np.ones((1, 2)), (12, 28)).any()


def test_a_hazard_in_a_spared_colour_is_harmless():
    hazards = Hazards({GHOST: FATAL._replace(rate=0.3, spared=("blue",))})
    seen = make_instances(3, height=4, label=(GHOST, GHOST, 0), red=(200, 0, 200), blue=(0, 200, 0))
    assert hazards.rates(seen).tolist() == [0.3, 0, 0]
