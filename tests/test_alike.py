"""Alike objects, and objects that hardly move or that change shape, on planted films."""

import json

import numpy as np
import pytest
from test_object_recognition import GREEN, RED, SHAPE, film, propose

from object_recognition import ModelCollectionDAG
from object_recognition.catalogue import Catalogue
from object_recognition.legacy.crowd import Crowd, DataAssociation
from object_recognition.objects import Objects
from object_recognition.proposals.tiles import _lines, find_tiles
from object_recognition.sprites.tiles import Tiles
from rollouts import UsageError
from rollouts.settings import DEFAULTS, Settings

BLUE, GREY, WHITE = (40, 40, 220), (120, 120, 120), (250, 250, 250)


@pytest.mark.parametrize(("gap", "noise"), [(0, 0), (1, 0), (0, 6)])
def test_a_wall_is_split_into_bricks_even_where_none_has_vanished(tmp_path, gap, noise):
    bricks = [
        (12 + 4 * r, 8 + 6 * c, 4 - gap, 6 - gap, (BLUE, GREEN, RED)[r])
        for r in range(3)
        for c in range(8)
    ]
    order = [17, 20, 18, 22, 9, 21, 12, 14]  # never the top row, nor an outer column

    def ball(t):
        top, left, *_ = bricks[order[min(t // 20, 7)]]
        return top + 4 + abs(t % 20 - 10), left + 2

    def draw(t):
        walls = [(4, 0, 44, 8, GREY), (4, 56, 44, 8, GREY), (4, 0, 4, 64, GREY)]
        digits = [(0, 6 * (t // 20), 4 - gap, 6 - gap, WHITE)]
        standing = [b for k, b in enumerate(bricks) if k not in order[: (t + 10) // 20]]
        return [*walls, *digits, *standing, (*ball(t), 2, 2, WHITE)]

    def noisy(frame):
        return (frame + rng.integers(-noise, noise + 1, frame.shape)).clip(0, 255).astype(np.uint8)

    rng = np.random.default_rng(0)
    rollouts = film(tmp_path, 180, draw, noisy)
    path = np.array([[ball(t)] for t in range(180)]) + 0.5
    grid = find_tiles(rollouts, path, np.array([(2, 2)]))
    np.testing.assert_allclose(
        grid.places, [(b[0] + (b[2] - 1) / 2, b[1] + (b[3] - 1) / 2) for b in bricks]
    )
    for t, frame in enumerate(rollouts.frames()):
        assert set(np.flatnonzero(~grid.standing(frame, DEFAULTS))) == set(order[: (t + 10) // 20])
    assert find_tiles(rollouts, path * 0 + 45, np.array([(2, 2)])) is None  # nothing came near
    assert not find_tiles(
        rollouts, path, np.array([(2, 2)]), Settings({"grid": {"min_instances": 9}})
    )


def sweeping(t):
    """(top, left) of a 6x6 box that goes to and fro in a lane, by a pixel in 4 steps."""
    return 20, 8 + abs(t // 4 % 80 - 40)


def test_a_thing_that_passes_over_a_stripe_makes_no_grid_of_it(tmp_path):
    def draw(t):
        return [(0, 0, 12, 64, RED), (20, 4, 6, 56, BLUE), (*sweeping(t), 6, 6, RED)]

    rollouts = film(tmp_path, 640, draw)
    companion = np.add([[sweeping(t)] for t in range(640)], (8.0, 2.5))
    assert find_tiles(rollouts, companion, np.array([(4, 8)])) is None


def test_things_that_appear_make_no_grid_of_the_background(tmp_path):
    def draw(t):
        return [(8, 8 + 6 * coin, 4, 4, GREEN) for coin in range(t // 20)]

    rollouts = film(tmp_path, 170, draw)
    below_the_next = np.array([[(13.5, 9.5 + 6 * max((t - 10) // 20, 0))] for t in range(170)])
    assert find_tiles(rollouts, below_the_next, np.array([(4, 4)])) is None


def test_things_that_change_their_colour_are_no_tiles(tmp_path):
    def draw(t):
        return [(8, 8 + 6 * cube, 4, 5, RED if cube < t // 20 else GREEN) for cube in range(8)]

    hopper = np.array([[(12.5, 10 + 6 * max((t - 10) // 20, 0))] for t in range(170)])
    assert find_tiles(film(tmp_path, 170, draw), hopper, np.array([(2, 2)])) is None


def test_one_of_many_scattered_things_is_not_cut_into_a_grid(tmp_path):
    """Each of eight dots loses one pixel."""
    dots = [(4 + 5 * dot, 4 + 7 * dot) for dot in range(8)]

    def draw(t):
        bites = [(*dot, 1, 1, (0, 0, 0)) for dot in dots[: t // 20]]
        return [*((*dot, 2, 4, GREEN) for dot in dots), *bites]

    eater = np.add([[dots[max((t - 10) // 20, 0)]] for t in range(170)], (-2.5, 0))
    assert find_tiles(film(tmp_path, 170, draw), eater, np.array([(4, 4)])) is None


def test_a_wall_that_is_soon_built_again_is_a_grid(tmp_path):
    """Every 40 steps one brick is hit, and 24 steps later the wall is whole again."""

    def draw(t):
        hit = t // 40 if t % 40 >= 16 else None
        return [(8, 8 + 6 * brick, 4, 5, GREEN) for brick in range(8) if brick != hit]

    ball = np.array([[(12.5, 10 + 6 * (t // 40))] for t in range(320)])
    assert len(find_tiles(film(tmp_path, 320, draw), ball, np.array([(2, 2)])).places) == 8


def test_a_setting_of_play_is_saved_with_the_objects(tmp_path):
    grid = Tiles(np.array([(0.5, 1.5)]), np.array([2, 4]), np.full((1, 8, 3), 200.0), np.zeros(3))
    half_gone, path = np.zeros(SHAPE, np.uint8), tmp_path / "objects.json"
    half_gone[:2, :2] = 200

    def is_seen():
        return not np.isnan(Objects.load(path).tracker().see(half_gone)).any()

    settings = Settings({"grid": {"min_presence": 0.5}})
    catalogue = Catalogue.blank(SHAPE[:2], settings)
    catalogue.set_tiles("B", grid)
    Objects(ModelCollectionDAG(), {}, "id", settings=settings, catalogue=catalogue).save(path)
    assert is_seen()

    content = json.loads(path.read_text())
    assert (content["format_version"], content["settings"]["proposals"]["max_instances"]) == (
        5,
        400,
    )
    path.write_text(json.dumps(content | {"settings": {"grid": {"min_presence": 2}}}))
    with pytest.raises(UsageError, match=r"objects\.json.*grid\.min_presence"):
        Objects.load(path)

    del content["settings"]
    path.write_text(json.dumps(content | {"format_version": 1}))
    assert not is_seen()


def test_a_lattice_need_not_be_spaced_by_whole_pixels():
    truth = 23.5 + 2.4 * np.arange(6)
    lines, pitch = _lines(np.round(2 * truth[[0, 1, 1, 3, 4, 5]]) / 2, size=3)
    np.testing.assert_allclose([*lines, pitch], [*truth, 2.4], atol=0.2)


def test_two_of_a_stored_crowd_that_cross_or_hide_keep_their_numbers():
    associate = DataAssociation(
        Crowd(None, np.array([(10.0, 0), (10, 41)]), np.array([1.0, 4])), max_jump=10
    )
    for t in range(14):
        truth = np.array([(10.0, 3 * t), (10, 41 - 3 * t)])
        truth[1] = np.nan if t == 10 else truth[1]
        np.testing.assert_array_equal(associate(truth[~np.isnan(truth[:, 0])][::-1]), truth)


def test_what_moves_only_between_games_is_an_object_and_a_hole_is_not(tmp_path):
    def draw(t):
        hole = (44, 8 * (t // 30), 4, 6, (0, 0, 0))
        return [(44, 0, 4, 64, GREY), hole, (3 + 5 * (t // 30), 50 - 8 * (t // 30), 5, 5, BLUE)]

    (target,) = propose(film(tmp_path, 180, draw))
    assert target.path(180)[::30].tolist() == [[5 + 5 * k, 52 - 8 * k] for k in range(6)]
