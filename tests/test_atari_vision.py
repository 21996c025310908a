"""Vision on real Atari frames. The console's RAM says where the player truly is."""

from collections.abc import Callable
from typing import NamedTuple

import gymnasium as gym
import numpy as np
import pytest
from conftest import record

from object_recognition.catalogue import Catalogue, colour_name
from object_recognition.proposals.survey import survey
from optionchain.discovery.player import find_player
from rollouts.envs.environments import EnvSettings, make_env
from rollouts.settings import DEFAULTS

STEPS = 600


class Truth(NamedTuple):
    player: Callable[[np.ndarray], tuple]
    """Gives the row and the column of the player's centre, from (128, N) bytes of RAM."""
    classes: list[tuple[str | None, tuple[int, int], int]]
    """The colour, the size and the least count of some classes that any random play shows. One
    that comes in several colours has None."""
    max_classes: int


GAMES = {
    "Breakout": Truth(
        lambda ram: (190.5, ram[72] - 39.5), [("red", (4, 16), 1), ("red", (4, 2), 1)], 3
    ),
    "Pong": Truth(
        lambda ram: (ram[51] - 6, 141.5),
        [("orange", (16, 4), 1), ("white", (4, 2), 1)],
        4,
    ),
    "Freeway": Truth(
        lambda ram: (196.5 - ram[14], 46.5),
        [("yellow", (8, 6), 2), (None, (10, 8), 10)],
        4,
    ),
    "Seaquest": Truth(
        lambda ram: (ram[97] + 37.5, ram[70] + 7.5),
        [(None, (7, 8), 2), ("blue", (13, 8), 1)],
        7,
    ),
    "Asterix": Truth(
        lambda ram: (156 - ram[40], ram[41] + 3.5),
        [("yellow", (11, 8), 1), ("red", (11, 7), 4)],
        10,
    ),
}


class RamLog(gym.Wrapper):
    """Keeps the RAM behind each frame that is acted on."""

    def __init__(self, env):
        super().__init__(env)
        self.ram = []

    def step(self, action):
        self.ram.append(self.unwrapped.ale.getRAM().copy())
        return super().step(action)


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("game", GAMES)
def test_the_player_and_the_classes_are_found(tmp_path, game, seed):
    truth = GAMES[game]
    with RamLog(make_env(EnvSettings(f"ALE/{game}-v5"))) as env:
        rollouts, _ = record(env, tmp_path, STEPS, seed)
    found = survey(rollouts, np.arange(STEPS))

    player, _ = find_player(found, rollouts.actions, rollouts.starts, DEFAULTS)
    centres = np.column_stack(np.broadcast_arrays(*truth.player(np.array(env.ram, float).T)))
    errors = np.abs(player.path(STEPS) - centres)[player.steps].max(axis=1)
    assert len(player) > STEPS / 5
    assert (errors <= 3).mean() > 0.9

    catalogue = Catalogue(found.segmenter, found.classifier)
    catalogue.name_new(found, taken=[], fixed=[])
    classes = list(catalogue.classes.values())
    assert len(classes) <= truth.max_classes
    for colour, size, count in truth.classes:
        assert any(
            colour in (None, colour_name(known.colour))
            and np.abs(np.subtract(known.size, size)).max() <= 2
            and known.count >= count
            for known in classes
        ), f"No {colour} class of {size} among {[known.describe() for known in classes]}."
