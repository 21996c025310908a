"""The state form `map`, on a planted film."""

import numpy as np
import pytest
from test_gauges import large_film
from test_instances import objects_in
from test_object_recognition import GREEN, to_and_fro

from rollouts import GetState
from rollouts.maps import MapView, map_around
from rollouts.scenes import CELLS

WALL = (60, 60, 160)
SIDE = 7
"""The side of a cell, in the pixels of a `LARGE` frame."""
STEPS, CUT = 120, 60


def draw(t):
    """A box that flies sideways above a floor, and after the cut below a ceiling."""
    return [(105 if t < CUT else 56, 0, 28, 160, WALL), (91, 30 + to_and_fro(t, 90), 7, 7, GREEN)]


@pytest.fixture(scope="module")
def tracks(tmp_path_factory):
    rollouts = large_film(tmp_path_factory.mktemp("film"), draw, STEPS)
    tracker = objects_in(rollouts).tracker(scenes=True, maps=True)
    return tracker.follow(rollouts, 0, rollouts.frames())


def cells_in(tracks):
    (name,) = tracks.names
    states, lengths = GetState(name, [(name, "map")]).get_states(tracks)
    assert lengths.tolist() == [CELLS * CELLS * 3]
    return states.reshape(-1, CELLS, CELLS, 3)


def test_the_map_around_an_object_shows_the_room_and_not_the_object(tracks):
    planted = np.zeros((STEPS, CELLS, CELLS, 3))
    planted[:CUT, 6:] = planted[CUT:, :3] = WALL
    np.testing.assert_array_equal(cells_in(tracks), planted)


def test_a_slice_of_the_tracks_keeps_its_maps(tracks):
    np.testing.assert_array_equal(cells_in(tracks[50:70]), cells_in(tracks)[50:70])


def test_a_map_that_does_not_change_is_kept_once(tracks):
    assert len({id(view) for view in tracks.scenes.maps}) == 2


def test_all_is_black_beyond_the_frame_and_without_views():
    view = MapView.of(np.full((200, 160, 3), 255, np.uint8))
    corner = np.full((1, 2), SIDE // 2)
    planted = np.zeros((CELLS, CELLS, 3))
    planted[4:, 4:] = 255
    np.testing.assert_array_equal(map_around([view], corner), planted.reshape(1, -1))
    assert not map_around(None, corner).any()
