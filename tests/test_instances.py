"""Segmentation, tracking, classes, the camera and the display, on planted films."""

import json

import cv2
import numpy as np
import pytest
from test_alike import BLUE, GREY, WHITE
from test_object_recognition import ENV, GREEN, RED, film, look_at, picture, to_and_fro

from object_recognition import ModelCollectionDAG
from object_recognition.catalogue import Catalogue, colour_name
from object_recognition.objects import Objects
from object_recognition.proposals.survey import survey
from object_recognition.sprites.regions import packed
from object_recognition.sprites.segmentation import Segmenter
from rewards.events import Change, Events
from rollouts import GetState
from rollouts.envs.environments import Spaces
from rollouts.scenes import DISPLAY, positions_of, sizes_of
from rollouts.sets import SET_COLUMNS, SET_SIZE
from rollouts.settings import DEFAULTS, Settings
from rollouts.storage.recorder import Recorder, Step
from rollouts.tracks import Tracks

LARGE = (200, 160, 3)
YELLOW = (220, 220, 40)


def segmenter(shape=LARGE):
    """One that knows no background."""
    return Segmenter(DEFAULTS, 6, np.zeros(shape[:2], np.uint32))


def boxes_in(frame):
    blobs = segmenter()(packed(frame)).blobs
    corners = positions_of(blobs) - (sizes_of(blobs) - 1) / 2
    return sorted(map(tuple, np.hstack([corners, sizes_of(blobs)]).astype(int).tolist()))


def objects_in(rollouts, settings=DEFAULTS):
    found = look_at(rollouts, settings)
    catalogue = Catalogue(found.segmenter, found.classifier)
    catalogue.name_new(found, [], [])
    return Objects(ModelCollectionDAG(), {}, "id", settings=settings, catalogue=catalogue)


def tracks_in(rollouts, objects):
    return objects.tracker(scenes=True).follow(rollouts, 0, rollouts.frames())


@pytest.mark.parametrize(
    ("parts", "expected"),
    [
        ([(10, 10, 8, 8, RED), (10, 18, 8, 8, GREEN)], [(10, 10, 8, 16)]),
        ([(10 + 2 * k, 10, 2, 8, c) for k, c in enumerate([RED, GREEN, BLUE])], [(10, 10, 6, 8)]),
        ([(10, 10, 4, 4, RED), (16, 10, 4, 4, RED)], [(10, 10, 10, 4)]),
        ([(10, 10, 4, 4, RED), (17, 10, 4, 4, RED)], [(10, 10, 4, 4), (17, 10, 4, 4)]),
        ([(10, 10, 12, 12, RED), (13, 13, 6, 6, (0, 0, 0))], [(10, 10, 12, 12)]),
        ([(50, 0, 6, 160, GREY), (44, 10, 6, 6, RED)], [(44, 10, 6, 6)]),
    ],
    ids=["touching", "striped", "in pieces", "apart", "with a hole", "on the ground"],
)
def test_what_makes_one_blob(parts, expected):
    assert boxes_in(picture(parts, LARGE)) == expected


def test_a_sprite_and_the_smear_of_pooling_are_one_blob():
    first, second = (
        picture([(0, 0, 200, 160, (144, 72, 17)), (top, 20, 16, 4, (92, 186, 92))], LARGE)
        for top in (50, 56)
    )
    assert boxes_in(np.maximum(first, second)) == [(50, 20, 22, 4)]


def test_a_blurred_bar_keeps_its_core_though_a_ground_elsewhere_has_that_level():
    blur = [(39, 19, 3, 12, 40), (40, 20, 1, 10, 110)]
    frame = picture([(5, 0, 6, 84, 110), *blur], (84, 84, 1))
    (blob,) = segmenter(frame.shape)(packed(frame)).blobs
    assert (blob["height"], blob["width"], blob["fill"]) == (3, 12, 1)
    assert blob["red"] == round((10 * 110 + 26 / 30 * 40) / (10 + 26 / 30))
    (scenery,) = Segmenter(DEFAULTS, 6, packed(frame))(packed(frame)).blobs
    assert scenery["fill"] == 1


def test_a_ring_beside_a_brighter_wall_is_a_blob_and_its_hole_is_none():
    parts = [(0, 0, 200, 40, WHITE), (40, 40, 9, 9, (200, 72, 72)), (41, 41, 7, 7, (0, 0, 0))]
    assert boxes_in(picture(parts, LARGE)) == [(40, 40, 9, 9)]


def test_a_line_that_ends_at_a_wall_is_a_blob_and_blur_along_the_wall_is_none():
    wall = (0, 0, 200, 40, WHITE)
    assert boxes_in(picture([wall, (50, 40, 1, 8, GREY)], LARGE)) == [(50, 40, 1, 8)]
    assert boxes_in(picture([wall, (50, 40, 8, 1, GREY)], LARGE)) == []


@pytest.mark.parametrize(
    ("ground", "thing"),
    [
        ([(0, 0, 200, 160, 100)], (50, 40, 4, 2, 111)),
        ([(0, 0, 200, 40, 100)], (50, 40, 4, 2, 110)),
        ([(0, 0, 200, 40, WHITE)], (50, 40, 8, 1, (200, 72, 72))),
        ([(0, 0, 200, 40, WHITE), (0, 0, 50, 160, WHITE)], (50, 40, 4, 2, (200, 72, 72))),
    ],
    ids=["faint", "like the wall", "along a wall", "in a corner"],
)
def test_a_thin_thing_is_neither_ringing_nor_blur(ground, thing):
    assert boxes_in(picture([*ground, thing], LARGE)) == [thing[:4]]


def test_a_thin_bar_is_not_the_blur_of_a_brighter_thing_of_the_background():
    post = (39, 16, 4, 4, 200)
    background, frame = (picture(p, (84, 84, 1)) for p in ([post], [post, (40, 20, 1, 10, 110)]))
    frame[41, 20:30] = 20
    blobs = Segmenter(DEFAULTS, 6, packed(background))(packed(frame)).blobs
    assert blobs["red"].tolist() == [200, round((110 + 20 / 30) / (1 + 1 / 30))]


def grey_flight(folder, size, change, moves=300):
    """The survey of a box that flies below stripes, one of nearly its level, and rests after
    `moves` steps; and its (300, 2) centres before the `change`, from the frame's corner."""
    steps = np.minimum(np.arange(300), moves)
    corners = np.column_stack([60 + to_and_fro(1.3 * steps, 120), to_and_fro(1.7 * steps, 150)])
    corners = corners.astype(int)
    stripes = [(6 * k, 0, 6, 160, level) for k, level in enumerate(range(40, 130, 15))]
    frames = (picture([*stripes, (*corner, *size, 110)], (200, 160, 1)) for corner in corners)
    frames = [change(frame)[:, :, None] for frame in frames]
    recorder = Recorder(folder, ENV, Spaces(frames[0].shape, 1))
    for t, frame in enumerate(frames):
        recorder.add(Step(frame, 0, 0.0, t == 0, False, None))
    return look_at(recorder.read()), corners + np.divide(size, 2)


@pytest.mark.parametrize(
    ("size", "factor", "interpolation", "moves"),
    [
        *(((4, 3), factor, cv2.INTER_AREA, 300) for factor in (0.35, 0.4, 0.45, 0.525, 1.3)),
        *(((4, 2), factor, cv2.INTER_AREA, 300) for factor in (0.35, 0.45, 0.6)),
        *(((8, 8), factor, cv2.INTER_CUBIC, 300) for factor in (0.35, 0.45, 0.6, 0.8)),
        ((4, 3), 0.45, cv2.INTER_AREA, 150),
        ((4, 3), 0.45, cv2.INTER_AREA, 80),
        ((8, 8), 0.7, cv2.INTER_AREA, 80),
    ],
)
def test_a_box_is_proposed_all_along_in_resized_grey_frames(
    tmp_path, size, factor, interpolation, moves
):
    def resize(frame):
        return cv2.resize(frame, None, fx=factor, fy=factor, interpolation=interpolation)

    found, centres = grey_flight(tmp_path, size, resize, moves)
    (box,) = found.singles
    errors = box.path(300) - (centres * factor - 0.5)
    assert len(box) > 0.97 * 300
    assert np.nanmax(np.abs(errors)) <= 1


@pytest.mark.parametrize("quality", [75, 90, 95])
@pytest.mark.parametrize("size", [(4, 3), (8, 8)])
def test_the_ringing_of_jpeg_is_no_object(tmp_path, size, quality):
    found, centres = grey_flight(tmp_path, size, lambda frame: jpeg(frame, quality)[:, :, 0])
    (box,) = found.singles
    assert found.labels.max() == 0
    assert len(box) > 0.97 * 300
    assert np.nanmax(np.abs(box.path(300) - (centres - 0.5))) <= 1


def test_no_speck_of_colour_jpeg_is_taken_for_a_small_ball(tmp_path):
    steps = np.arange(200)
    corners = np.column_stack([60 + to_and_fro(1.3 * steps, 120), to_and_fro(1.7 * steps, 150)])
    corners = corners.astype(int)
    recorder = Recorder(tmp_path, ENV, Spaces(LARGE, 1))
    for t, corner in enumerate(corners):
        frame = jpeg(picture([(0, 0, 6, 160, GREEN), (*corner, 4, 3, (200, 72, 72))], LARGE))
        recorder.add(Step(frame, 0, 0.0, t == 0, False, None))
    (ball,) = look_at(recorder.read()).singles
    assert len(ball) > 100
    assert np.nanmax(np.abs(ball.path(200) - np.add(corners, (1.5, 1)))) <= 2


def shrinking(t):
    """A box that moves for 100 steps, and then rests four pixels shorter."""
    return (20, to_and_fro(min(t, 100) + 9, 50), 4, 12 if t < 100 else 8, RED)


def test_a_box_that_shrinks_and_then_rests_is_proposed_there(tmp_path):
    (box,) = look_at(film(tmp_path, 200, lambda t: [shrinking(t)])).singles
    assert box.path(200)[110:].tolist() == [[21.5, shrinking(100)[1] + 3.5]] * 90


@pytest.mark.parametrize(("top", "height", "width"), [(18, 8, 8), (0, 48, 20), (0, 48, 4)])
def test_a_box_that_something_comes_to_cover_gets_no_label_there(tmp_path, top, height, width):
    cover = (top, shrinking(100)[1] + 8, height, width, GREEN)
    rollouts = film(tmp_path, 200, lambda t: [shrinking(t)] + [cover] * (t >= 100))
    (box,) = look_at(rollouts).singles
    assert box.steps.tolist() == list(range(100))


@pytest.mark.parametrize("rows", [1, 3])
@pytest.mark.parametrize("wall", [WHITE, (0, 0, 0), None], ids=["wall", "unseen wall", "edge"])
def test_a_box_that_rests_half_hidden_gets_no_label_there(tmp_path, rows, wall):
    """It is there for most of the time, and on its way it is once a pixel short."""
    end = 50 if wall else 64
    lefts = np.minimum(np.arange(300) % 100, 46) + end - 50
    walls = [(0, 50, 48, 14, wall)] if wall else []
    rollouts = film(
        tmp_path, 300, lambda t: [(10 + t // 100 % rows * 10, lefts[t], 4, 8, RED), *walls]
    )
    (box,) = look_at(rollouts).singles
    assert box.steps.tolist() == np.flatnonzero(lefts <= end - 8).tolist()


def test_a_box_that_is_smeared_whenever_it_moves_is_proposed_at_rest_too(tmp_path):
    def draw(t):
        left = 4 + to_and_fro(t // 50 * 12 + min(t % 50, 12), 45)
        return [(20, left, 4, 10 if 0 < t % 50 <= 12 else 8, RED)]

    (box,) = look_at(film(tmp_path, 400, draw)).singles
    assert len(box) == 400


def test_sprites_that_differ_only_in_a_stripe_differ_in_colour():
    frame = picture([(10, 10, 8, 8, RED), (30, 10, 8, 8, RED), (30, 10, 2, 8, WHITE)], LARGE)
    assert segmenter()(packed(frame)).blobs["green"].tolist() == [40, round(0.75 * 40 + 62.5)]


def test_the_pose_of_a_corner_worked_by_hand():
    """An L: a column of three pixels, and two more at its foot."""
    frame = picture([(10, 10, 3, 1, RED), (12, 10, 1, 3, RED)], LARGE)
    (blob,) = segmenter()(packed(frame)).blobs
    pose = [blob[name] for name in ("fill", "row_lean", "col_lean", "slant")]
    np.testing.assert_allclose(pose, [5 / 9, 2 / 15, -2 / 15, 12 * (1 / 45 + 4 / 225)], atol=1e-6)


def test_an_instance_keeps_its_identity_through_flicker_colours_and_a_crossing():
    tracker, identities = segmenter().tracker(), set()
    for t in range(30):
        cycling = (50, 10 + 4 * t, 6, 6, (RED, GREEN, BLUE)[t % 3])
        flickering = [(57, 130 - 4 * t, 6, 6, WHITE)] * (t % 3 != 2)
        found = tracker.see(picture([cycling, *flickering], LARGE))
        identities.add(tuple(found[np.argsort(found["row"])]["identity"].tolist()))
    assert identities == {(0, 1)}
    np.testing.assert_allclose(found["col_velocity"], [4, -4])


def room(wall_col, pellet_col, t, ground=(0, 0, 0), walls=BLUE):
    """A frame with one broad wall, a pellet, and a walker."""
    scenery = [(0, 0, 200, 160, ground), (0, wall_col, 200, 30, walls)]
    return picture([*scenery, (20, pellet_col, 3, 3, WHITE), (150, 60 + t, 8, 8, YELLOW)], LARGE)


def test_a_new_room_has_a_new_map_and_only_movers_come_along():
    tracker = segmenter().tracker()
    for t in range(10):
        pellet, walker = tracker.see(room(0, 70, t))
    found = tracker.see(room(130, 76, 10))
    assert found[["identity", "col_velocity"]][0].tolist() == (walker["identity"], 1)
    assert found[["col", "age", "col_velocity"]][1:].tolist() == [(77, 0, 0)]
    assert found["identity"][1] != pellet["identity"]


@pytest.mark.parametrize("after", [{"ground": GREEN, "walls": RED}, {"walls": (0, 0, 0)}])
def test_new_colours_or_a_dark_room_make_no_cut(after):
    tracker = segmenter().tracker()
    for t in range(10):
        before = tracker.see(room(0, 70, t))
    assert tracker.see(room(0, 70, 10, **after))["identity"].tolist() == before["identity"].tolist()


def test_a_crowd_that_moves_in_jerks_makes_no_cut():
    tracker = segmenter().tracker()
    for t in range(25):
        corners = np.indices((6, 5)).reshape(2, -1).T * 28 + (4, 4 + 6 * (t // 10))
        found = tracker.see(picture([(*corner, 16, 12, GREEN) for corner in corners], LARGE))
    assert sorted(found["identity"].tolist()) == list(range(30))


def test_a_group_in_use_gets_more_numbers_only_if_it_may_grow(tmp_path):
    def cars(count):
        return lambda t: [
            (4 + 9 * lane, to_and_fro(t + 7 * lane, 50), 4, 6, RED) for lane in range(count)
        ]

    catalogue = objects_in(film(tmp_path, 100, cars(2))).catalogue
    known = catalogue.segmenter, catalogue.classifier
    later = survey(film(tmp_path, 100, cars(4)), np.arange(100, 200), DEFAULTS, *known)
    for growing, count in (([], 2), (["GroupA"], 4)):
        catalogue.name_new(later, [], ["GroupA"], growing=growing)
        assert {name: known.count for name, known in catalogue.classes.items()} == {"GroupA": count}


def test_a_block_stays_itself_while_it_is_pushed_one_way_and_another():
    tracker, block = segmenter().tracker(), np.array([60, 60])
    places = [(59, col) for col in range(40, 80, 3)]
    places += [(row, 79) for row in (56, 53, 50)] + [(50, 82), (50, 85)]
    places += [(row, 86) for row in range(52, 90, 3)]
    for row, col in places:
        if abs(row + 1 - block[0]) < 7 and abs(col + 1 - block[1]) < 7:
            block = np.array([row + 8, block[1]] if col == 86 else [block[0], col + 8])
        found = tracker.see(picture([(row, col, 8, 8, WHITE), (*block, 6, 6, RED)], LARGE))
        found = found[found["unseen"] == 0]
        assert sorted(found["identity"]) == [0, 1]
        assert sorted(positions_of(found).tolist()) == sorted(
            [[row + 3.5, col + 3.5], (block + 2.5).tolist()]
        )
    assert (block > 80).all()


def scenery(rows, cols, seed=0):
    """Stones, as a camera at that place in an endless world sees them."""
    places = np.random.default_rng(seed).integers(0, 400, (150, 2))
    return [((r - rows) % 400 - 20, (c - cols) % 400 - 20, 5, 7, GREY) for r, c in places.tolist()]


@pytest.mark.parametrize("move", [(0, 3), (-5, 0), (2, -4), (0, 0)])
def test_the_camera_is_told_from_what_moves(move):
    tracker = segmenter().tracker()
    for t in range(20):
        display = [(0, 0, 12, 160, (0, 0, 60)), *((2, 10 * k, 8, 6, WHITE) for k in range(4))]
        bird = (100 + t, 20 + 5 * t, 6, 6, RED)
        found = tracker.see(picture([*scenery(move[0] * t, move[1] * t), *display, bird], LARGE))
        assert tracker.camera == (move if t else (0, 0))
    whole = (found["age"] > 12) & (np.abs(positions_of(found) - (100, 80)) < 50).all(axis=1)
    assert set(found[whole & (found["still"] < 3)]["red"]) == {RED[0]}
    assert (whole & (found["still"] > 12)).sum() > 3


def cars(t):
    return [(8 + 10 * lane, (17 * lane + speed * t) % 58) for lane, speed in enumerate([1, -2, 3])]


def jpeg(frame, quality=75):
    return cv2.imdecode(cv2.imencode(".jpg", frame, [cv2.IMWRITE_JPEG_QUALITY, quality])[1], 1)


def noisy(frame, rng=np.random.default_rng(0)):  # noqa: B008
    return (frame + rng.normal(0, 8, frame.shape)).clip(0, 255).astype(np.uint8)


def scaled(factor):
    return lambda frame: cv2.resize(frame, None, fx=factor, fy=factor)


@pytest.mark.parametrize(
    ("change", "factor"),
    [
        (lambda f: f, 1),
        (noisy, 1),
        (jpeg, 1),
        (scaled(2.5), 2.5),
        (scaled(1.75), 1.75),
        (scaled(0.75), 0.75),
    ],
    ids=["clean", "noise", "jpeg", "x2.5", "x1.75", "x0.75"],
)
def test_cars_are_one_class_and_each_keeps_its_number(tmp_path, change, factor):
    rollouts = film(tmp_path / "r", 200, lambda t: [(*car, 4, 6, RED) for car in cars(t)], change)
    objects_in(rollouts).save(tmp_path / "objects.json")
    objects = Objects.load(tmp_path / "objects.json")
    tracks = tracks_in(rollouts, objects)
    assert tracks.names == ("GroupA0", "GroupA1", "GroupA2")
    assert objects.describe("GroupA").startswith("red, ")
    assert objects.describe("GroupA").endswith("moves sideways")
    errors = (tracks.positions + 0.5) / factor - np.add([cars(t) for t in range(200)], (2, 3))
    assert (np.abs(errors).max(axis=2) <= 1).mean() > 0.98


def test_any_number_of_shots_coins_and_latecomers_get_classes(tmp_path):
    def draw(t):
        coins = [(38, 14 + 5 * k, 3, 3, YELLOW) for k in range(8) if t % 100 < 15 + 10 * k]
        shot = [(34 - 5 * (t % 40), 30, 2, 1, WHITE)] * (t % 40 < 6)
        late = [(to_and_fro(t, 30), 50, 5, 5, BLUE)] * (t >= 300)
        return [(to_and_fro(t, 43), 60, 4, 4, GREEN), *coins, *shot, *late]

    objects = objects_in(rollouts := film(tmp_path, 300, draw))
    assert sorted(map(objects.describe, objects.names)) == [
        "green, 4x4, moves up and down",
        "white, 2x1, moves up and down",
        "yellow, 3x3, stands still",
    ]
    assert objects.counts == {"GroupA": 8}

    rollouts, catalogue = film(tmp_path, 100, lambda t: draw(t + 300)), objects.catalogue
    later = survey(
        rollouts, np.arange(300, 400), DEFAULTS, catalogue.segmenter, catalogue.classifier
    )
    (new,) = catalogue.name_new(later, [], [])
    assert objects.describe(new) == "blue, 5x5, moves up and down"
    tracks = tracks_in(rollouts, objects)
    assert tracks.attribute(new).tolist() == [0] * 300 + [1] * 100


def test_digits_and_icons_are_the_display_and_stay_out_of_the_set(tmp_path):
    def draw(t):
        icons = [(43, 6 * k + 2, 4, 4, GREEN) for k in range(3 - t // 70)]
        digit = [(1, 30, 4, 1, WHITE), (1 + t // 25 % 4, 30, 1, 3, WHITE)]
        return [(12 + to_and_fro(t, 20), to_and_fro(t, 59), 4, 4, GREEN), *icons, *digit]

    rollouts = film(tmp_path, 200, draw)
    found = look_at(rollouts)
    in_margin = (found.seen.positions[:, 0] < 6) | (found.seen.positions[:, 0] > 42)
    assert ((found.labels == DISPLAY) == in_margin).all()
    (player,) = found.singles
    assert (len(player), player.region[2] < 43) == (200, True)
    instances = tracks_in(rollouts, objects_in(rollouts)).scenes.instances
    assert (instances[:, 1:]["height"] > 0).sum(axis=1).tolist() == [1] * 200


def test_what_is_dropped_is_reported(tmp_path):
    def draw(t):
        return [(*car, 4, 6, c) for car, c in zip(cars(t), (RED, GREEN, BLUE), strict=True)]

    rollouts = film(tmp_path, 100, draw)
    assert objects_in(rollouts).catalogue.dropped() == []
    few = Settings({"proposals": {"max_instances": 2}, "classes": {"max_classes": 1}})
    blobs, classes = objects_in(rollouts, few).catalogue.dropped()
    assert "33.3% of the blobs" in blobs
    assert classes.startswith("1 rarer classes")


def test_a_set_is_relative_and_has_moving_things_first():
    names = ("Me", "Coin0", "Coin1", "Bat")
    before = [(10, 10), (10, 13), (10, 40), (22, 10)]
    positions = np.array([before, [(10, 11), *before[1:3], (20, 10)]], float)
    tracks = Tracks(
        names,
        positions,
        np.array([[1, 1, 1, 1], [1, 1, 0, 1]]),
        np.zeros(2, int),
        np.arange(2) == 0,
    )
    states, _ = GetState("Me", [("Me", "set")]).get_states(tracks)
    table = states[1].reshape(1 + SET_SIZE, len(SET_COLUMNS))
    assert table[:4, :5].tolist() == [
        [1, 10, 11, 0, 1],
        [1, 10, -1, -2, 0],
        [1, 0, 2, 0, 0],
        [0] * 5,
    ]
    assert table[:3, SET_COLUMNS.index("label")].tolist() == [0, 3, 1]


@pytest.mark.parametrize(
    ("colour", "name"),
    [(RED, "red"), (YELLOW, "yellow"), (BLUE, "blue"), (GREY, "grey"), ((5, 9, 0), "black")],
)
def test_colours_have_names(colour, name):
    assert colour_name(colour) == name


def as_an_older_release_stored(objects, path):
    """The objects, read from a file that lacks the fields of versions 4 and 5."""
    objects.save(path)
    content = json.loads(path.read_text()) | {"format_version": 3}
    del content["catalogue"]["shows_vanishing"], content["catalogue"]["resets_numbers"]
    del content["catalogue"]["finds_sprites"]
    path.write_text(json.dumps(content))
    return Objects.load(path)


def two_travellers(t):
    return [(8 + 20 * lane, 4 + abs((t + 20 * lane) % 80 - 40), 4, 4, RED) for lane in range(2)]


def test_a_game_is_numbered_alike_whatever_game_came_before(tmp_path):
    objects = objects_in(film(tmp_path, 120, two_travellers))
    lower = picture(two_travellers(0)[1:])

    def number_of_the_lower(objects):
        tracker = objects.tracker()
        tracker.see(picture(two_travellers(0)))
        tracker.reset()
        return np.flatnonzero(~np.isnan(tracker.see(lower)[:, 0])).tolist()

    objects.save(tmp_path / "objects.json")
    assert number_of_the_lower(Objects.load(tmp_path / "objects.json")) == [0]
    assert number_of_the_lower(as_an_older_release_stored(objects, tmp_path / "old.json")) == [1]


@pytest.mark.parametrize("patience", [0, 1, 2, 5])
def test_things_vanish_whatever_the_patience(tmp_path, patience):
    """One traveller is out of sight in the steps 50 and 51, and for good from step 100."""

    def draw(t):
        return two_travellers(t)[: 1 if t in (50, 51) or t >= 100 else 2]

    def vanishings(objects):
        tracks = objects.tracker(scenes=True).follow(rollouts, 0, rollouts.frames())
        instances = tracks.scenes.instances
        events = Events(instances, tracks.starts, np.ones(2))
        identities = set(instances["identity"][instances["height"] > 0])
        return np.nonzero(events.changes(Change.VANISHES))[0].tolist(), len(identities)

    rollouts = film(tmp_path, 120, draw)
    objects = objects_in(rollouts, Settings({"proposals": {"patience": patience}}))
    assert vanishings(objects) == ([51, 101], 2 if patience >= 2 else 3)
    older = as_an_older_release_stored(objects, tmp_path / "old.json")
    assert vanishings(older)[0] == ([51, 101] if patience >= 2 else [])
