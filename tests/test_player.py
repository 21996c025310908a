"""Finding the player, however it answers to the actions, among things that look like it."""

import gymnasium as gym
import numpy as np
import pytest
from conftest import command, record
from test_alike import GREY
from test_instances import scenery
from test_object_recognition import GREEN, RED, picture, to_and_fro

from changepoint.interaction import accompanies
from object_recognition.proposals.survey import survey
from optionchain.discovery.player import find_player
from options import OptionChain
from rollouts import open_rollouts
from rollouts.settings import DEFAULTS

SHAPE = (120, 120, 3)


class World(gym.Env):
    """The player is green, as its two life icons are. A red thing flies about by itself."""

    observation_space = gym.spaces.Box(0, 255, SHAPE, np.uint8)
    action_space = gym.spaces.Discrete(3)

    def __init__(self):
        self.truth = []

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.row, self.col, self.camera, self.pose, self.flight = 0, 60, 56, 0, 0, []
        return self.draw(), {}

    def step(self, action):
        self.time += 1
        self.move(action - 1)
        return self.draw(), 0.0, False, False, {}

    def move(self, way):
        self.col = int(np.clip(self.col + 3 * way, 4, 108))

    def sprite(self, top, left, pose=0):
        nose = [(0, 2), (2, 4), (4, 2), (2, 0)][pose]
        return [(top + 2, left + 2, 4, 4, GREEN), (top + nose[0], left + nose[1], 4, 4, GREEN)]

    def draw(self):
        self.truth.append((self.row + 3.5, self.col + 3.5))
        bird = (20 + to_and_fro(self.time, 25), to_and_fro(self.time, 113), 6, 6, RED)
        icons = [(0, 0, 12, 120, (0, 0, 60)), *self.sprite(2, 4), *self.sprite(2, 16)]
        ground = scenery(0, self.camera) + scenery(0, self.camera, seed=1)
        return picture([*ground, *icons, bird, *self.sprite(self.row, self.col, self.pose)], SHAPE)


class Hopping(World):
    """A hop takes six steps, in which no action counts."""

    def move(self, way):
        if not self.flight and way and 10 < self.col + 12 * way < 100:
            self.flight = [(rise, 2 * way) for rise in (3, 2, 1, -1, -2, -3)]
        if self.flight:
            self.row, self.col = np.add((self.row, self.col), self.flight.pop()).tolist()


class Turning(World):
    def move(self, way):
        self.pose = (self.pose + way) % 4


class Scrolling(World):
    def move(self, way):
        self.camera += 3 * way


class Unseen(Scrolling):
    def sprite(self, top, left, pose=0):
        return [(top, left, 8, 8, GREY)] if top < 10 else []


class Gunsight(Scrolling):
    def sprite(self, top, left, pose=0):
        return [(top, left, 8, 8 if top < 10 else 1, GREEN)]


class Striding(World):
    """Its legs open and close as it walks, so that it never has the same width twice running."""

    def move(self, way):
        super().move(way)
        self.pose = (self.pose + abs(way)) % 5

    def sprite(self, top, left, pose=0):
        legs = (top + 6, left + 3 - pose, 2, 2 + 2 * pose, GREEN)
        return [(top, left + 3, 6, 2, GREEN), (top, left + 2, 2, 4, GREEN), legs]


class Blinking(World):
    """It is drawn in two steps of three."""

    def sprite(self, top, left, pose=0):
        return [] if top > 10 and self.time % 3 == 2 else super().sprite(top, left)


class Followed(World):
    """Two look-alikes keep crossing the screen."""

    def sprite(self, top, left, pose=0):
        others = [(80, 3 * self.time % 150), (100, 112 - 2 * self.time % 130)] * (top > 10)
        places = [(top, left), *(place for place in others if 0 <= place[1] <= 112)]
        return [part for place in places for part in World.sprite(self, *place)]


class Deaf(World):
    def move(self, way):
        super().move(int(self.np_random.integers(-1, 2)))


def player_in(env, folder, steps=1200):
    rollouts, _ = record(env, folder, steps)
    found = survey(rollouts, np.arange(steps))
    return find_player(found, rollouts.actions, rollouts.starts, DEFAULTS)[0]


@pytest.mark.parametrize("world", [World, Hopping, Turning, Scrolling, Striding, Blinking])
def test_the_player_is_found_and_its_icons_are_left_out(tmp_path, world):
    player = player_in(env := world(), tmp_path)
    errors = np.abs(player.path(1200) - env.truth[:1200])[player.steps]
    assert len(player) > 600
    assert (errors.max(axis=1) <= 2).mean() > 0.97
    assert player.region[0] > 6


def test_a_thing_in_a_colour_of_scenery_that_scrolls_is_no_player(tmp_path):
    rollouts, _ = record(World(), tmp_path, 600)
    found = survey(rollouts, np.arange(600))
    for proposal in (*found.singles, *found.leaders):
        proposal.instances["blends"] = True
    assert find_player(found, rollouts.actions, rollouts.starts, DEFAULTS)[0]
    found.seen.camera[::2] = 1, 0
    assert not find_player(found, rollouts.actions, rollouts.starts, DEFAULTS)[0]


def test_a_player_that_looks_like_others_is_the_one_that_stays(tmp_path):
    player = player_in(env := Followed(), tmp_path)
    assert len(player) > 600
    assert (np.abs(player.path(1200) - env.truth[:1200])[player.steps] <= 2).mean() > 0.97


@pytest.mark.parametrize(("world", "steps"), [(World, 0), (Blinking, 1)])
def test_the_length_of_a_blink_is_measured(tmp_path, world, steps):
    assert player_in(world(), tmp_path, 600).blink == steps


@pytest.mark.parametrize("world", [Unseen, Gunsight, Deaf])
def test_no_player_is_made_up(tmp_path, world):
    assert player_in(world(), tmp_path) is None


def test_a_hat_accompanies_the_player_and_a_ball_does_not():
    player = np.column_stack([np.full(200, 50.0), to_and_fro(np.arange(200), 60)])
    ball = np.column_stack([to_and_fro(np.arange(200), 47), player[:, 1]])
    assert accompanies(player - (7, 0), player, np.array([4, 4]))
    assert not accompanies(ball, player, np.array([4, 4]))


@pytest.mark.slow
def test_with_no_player_there_is_still_an_agent(tmp_path):
    flags = "--run-dir", tmp_path / "run", "--json"
    result = command(
        "discover-chain", "--env", f"{__name__}:Unseen", "--max-steps", 1500, *flags
    ).json
    assert result["edges"] == ["Action->Reward"]
    assert "frame's centre" in result["message"]
    assert result["env_steps"] == 1500
    assert command("evaluate", "--episodes", 1, "--max-steps", 20, *flags).json["steps"] == [20]
    assert command("dump-focus", *flags).json["steps"] == 1500
    assert command("report", *flags).status == 0
    assert (
        command("train-edge", "--train-edge", "Action->Reward", "--max-steps", 1800, *flags).json[
            "env_steps"
        ]
        == 1800
    )
    cut = "--set", "values.patience=100", "--max-steps", 2300  # this game never ends or rewards
    command("train-edge", "--train-edge", "Action->Reward", *cut, *flags)
    assert open_rollouts(tmp_path / "run" / "rollouts").starts[1800:].sum() >= 4
    tracks = OptionChain.load(tmp_path / "run").tracks()
    goes_on = ~tracks.starts[1:]
    assert (tracks.scenes.camera[1:, 1] == 3 * (tracks.actions[:-1] - 1))[goes_on].mean() > 0.95
