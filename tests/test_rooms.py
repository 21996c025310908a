"""Rooms and their pictures, on planted views of a map."""

import numpy as np
import pytest
from test_object_recognition import GREEN, RED, picture

from object_recognition.rooms import MAX_SCROLL, Rooms
from rollouts.maps import MapView

SHAPE = (60, 80, 3)
PLAYFIELD = np.array([[10, 0], [60, 80]])
STILL = np.zeros(2)


def maze(seed, width=80):
    """A picture of walls, which stand on two fifths of its 6x8 cells."""
    walls = np.random.default_rng(seed).random((10, width // 8)) < 0.4
    return np.kron(walls, np.ones((6, 8)))[..., None].astype(np.uint8) * np.uint8(RED)


def visit(views, cameras=None, starts=(0,)):
    """The rooms of some views, and each step's (room, view_row, view_col)."""
    rooms, decided = Rooms(PLAYFIELD), []
    for t, view in enumerate(views):
        decided += rooms.see(MapView.of(view), cameras[t] if cameras else STILL, t in starts)
    return rooms, np.array(decided + rooms.end_game())


def test_a_cut_makes_a_new_room_and_a_return_gives_the_old_number(tmp_path):
    planted = np.repeat([0, 1, 0, 2, 1], 20)
    rooms, whereabouts = visit([maze(number) for number in planted])
    assert whereabouts.tolist() == [[number, 0, 0] for number in planted]
    rooms.save(tmp_path / "maps.npz")
    with np.load(tmp_path / "maps.npz") as saved:
        assert set(saved) == {"room0", "room1", "room2", "corners"}
        for number in range(3):
            np.testing.assert_array_equal(saved[f"room{number}"], maze(number))
        assert not saved["corners"].any()


def test_a_room_whose_first_view_had_remains_of_another_is_known_again():
    fading = [np.where(np.arange(80)[:, None] < 40 - t // 4, maze(0), maze(1)) for t in range(400)]
    whereabouts = visit([maze(0)] * 20 + fading + [maze(0)] * 20 + [maze(1)] * 20)[1]
    assert whereabouts[:, 0].tolist() == [0] * 20 + [1] * 400 + [0] * 20 + [1] * 20


def test_a_new_game_returns_to_the_first_room():
    planted = np.repeat([0, 1, 0], 20)
    whereabouts = visit([maze(number) for number in planted], starts=(0, 40))[1]
    assert whereabouts[:, 0].tolist() == planted.tolist()


@pytest.mark.parametrize("speed", [3, -4])
def test_a_scroll_gives_offsets_in_the_world(speed):
    world, offsets = maze(0, width=400), speed * np.arange(40)
    views = [world[:, 160 + offset : 240 + offset] for offset in offsets]
    rooms, whereabouts = visit(views, [STILL] + [np.array([0, speed])] * 39)
    assert whereabouts.tolist() == [[0, 0, offset] for offset in offsets]
    (room,) = rooms.rooms
    assert room.corner.tolist() == [0, offsets.min()]
    np.testing.assert_array_equal(room.picture, world[:, 160 + offsets.min() : 240 + offsets.max()])


def test_an_endless_road_is_cut_into_rooms():
    world = maze(0, width=1600)
    views = [world[:, 8 * t : 8 * t + 80] for t in range(190)]
    rooms, whereabouts = visit(views, [STILL] + [np.array([0, 8])] * 189)
    assert len(rooms.rooms) == 3
    assert whereabouts[:, 2].max() == MAX_SCROLL * 80


@pytest.mark.parametrize("steps", [1, 3, 30])
def test_a_change_of_palette_makes_no_room(steps):
    flash = np.where(maze(0).any(axis=2, keepdims=True), np.uint8(GREEN), np.uint8(200))
    rooms, whereabouts = visit([maze(0)] * 30 + [flash] * steps + [maze(0)] * 30)
    assert not whereabouts.any()
    np.testing.assert_array_equal(rooms.rooms[0].picture, maze(0))


def test_a_short_blank_makes_no_room():
    rooms, whereabouts = visit([maze(0)] * 20 + [picture([], SHAPE)] * 3 + [maze(0)] * 20)
    assert (len(rooms.rooms), len(whereabouts)) == (1, 43)


def test_a_wall_that_loses_its_bricks_is_one_room_and_so_is_the_next_wall():
    bricks = [(20 + 3 * (k // 10), 8 * (k % 10), 3, 8, RED) for k in range(60)]
    views = [picture(bricks[t // 5 % 60 :], SHAPE) for t in range(330)]
    assert not visit(views)[1].any()


def test_the_display_says_nothing_of_the_room():
    views = [maze(0) for _ in range(40)]
    for view in views[20:]:
        view[:10] = maze(1)[:10]
    assert not visit(views)[1].any()
