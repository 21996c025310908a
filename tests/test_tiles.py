"""The bricks of a wall as instances of the map, on a planted film."""

from copy import deepcopy
from dataclasses import replace

import cv2
import numpy as np
import pytest
from test_object_recognition import GREEN, RED, film

from object_recognition import ModelCollectionDAG
from object_recognition.catalogue import Catalogue
from object_recognition.corrections import Corrections
from object_recognition.objects import Objects
from object_recognition.proposals.survey import survey
from object_recognition.proposals.tiles import find_tiles
from optionchain.discovery.new_appearances import NewAppearances
from rollouts import UsageError
from rollouts.scenes import HIDDEN, positions_of

BLUE, YELLOW, WHITE = (40, 40, 220), (220, 220, 40), (250, 250, 250)
BRICKS = [(8 + 4 * r, 8 + 6 * c, 4, 6, (BLUE, GREEN, RED)[r]) for r in range(3) for c in range(8)]
ORDER = [17, 20, 18, 22, 9, 21, 12, 14]
"""The bricks that are hit, one in every 20 steps."""
STEPS = 170


def gone(t):
    return ORDER[: (t + 10) // 20]


def ball(t):
    top, left, *_ = BRICKS[ORDER[min(t // 20, 7)]]
    return top + 4 + abs(t % 20 - 10), left + 2


def draw(t):
    key = [(40, 10, 2, 5, YELLOW), (42, 10, 3, 2, YELLOW)]
    standing = [brick for k, brick in enumerate(BRICKS) if k not in gone(t)]
    return [*standing, *key, (*ball(t), 2, 2, WHITE)]


def with_tiles(rollouts, zoom=1):
    """The objects of a film, after its tiles have been found and its steps surveyed."""
    steps, path = np.arange(STEPS), (np.array([[ball(t)] for t in range(STEPS)]) + 1) * zoom - 0.5
    first = survey(rollouts, steps[:8])
    catalogue = Catalogue(first.segmenter, first.classifier)
    objects = Objects(ModelCollectionDAG(), {}, "id", catalogue=catalogue)
    tiles = find_tiles(rollouts, path, np.array([(2, 2)]) * zoom)
    objects.set_tiles("Block", replace(tiles, are_lifted=True))
    found = survey(rollouts, steps, objects.settings, catalogue.segmenter, catalogue.classifier)
    catalogue.name_new(found, [], ["Block"])
    return objects


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    rollouts = film(tmp_path_factory.mktemp("wall"), STEPS, draw)
    return rollouts, with_tiles(rollouts)


def test_each_brick_is_an_instance_of_one_class_and_has_the_number_of_its_place(planted, tmp_path):
    rollouts, objects = planted
    objects.save(tmp_path / "objects.json")
    tracker = Objects.load(tmp_path / "objects.json").tracker(["Block"], scenes=True)
    (label,), identities = objects.labels("Block"), set()
    assert tracker.names == [f"Block{k}" for k in range(24)]
    for t, frame in enumerate(rollouts.frames()):
        assert set(np.flatnonzero(np.isnan(tracker.see(frame)[:, 0]))) == set(gone(t))
        listed = tracker.instances[tracker.instances["label"] == label]
        assert len(listed) == 24 - len(gone(max(t - HIDDEN, 0)))
        shown = listed[listed["unseen"] == 0]
        standing = [brick for k, brick in enumerate(BRICKS) if k not in gone(t)]
        assert positions_of(shown).tolist() == [[b[0] + 1.5, b[1] + 2.5] for b in standing]
        assert shown[["red", "green", "blue"]].tolist() == [brick[-1] for brick in standing]
        assert label in tracker.scene.instances["label"]
        identities |= set(shown["identity"].tolist())
    assert len(identities) == 24


def test_the_rest_of_a_wall_makes_no_class_and_other_still_things_do(planted):
    _, objects = planted
    assert sorted(map(objects.describe, objects.names)) == [
        "4x6, stands until it vanishes",
        "white, 2x2, moves up and down",
        "yellow, 5x5, stands still",
    ]


def test_the_map_has_the_ground_in_place_of_the_bricks(planted):
    rollouts, objects = planted
    tracker = objects.tracker(scenes=True, maps=True)
    tracker.see(next(rollouts.frames()))
    assert not tracker.scene.maps[0].picture()[:20].any()


def test_a_blurred_wall_is_lifted_off_but_for_a_few_lines(tmp_path):
    rollouts = film(tmp_path, STEPS, draw, lambda frame: cv2.resize(frame, None, fx=2, fy=2))
    objects = with_tiles(rollouts, zoom=2)
    tracker = objects.tracker(scenes=True)
    for frame in rollouts.frames():
        tracker.see(frame)
    found = tracker.instances[tracker.instances["unseen"] == 0]
    assert found["is_tile"].sum() == 16
    heights = np.sort(found["height"][~found["is_tile"]]).tolist()
    assert heights[-2:] == [6, 12]  # the ball and the key
    assert sum(heights[:-2]) < 6


def test_tiles_are_renamed_dropped_and_added_again_as_any_class_is(planted):
    objects, earlier = deepcopy(planted[1]), deepcopy(planted[1])
    corrections = Corrections(objects, None)
    corrections.rename({"Block": "Brick"})
    assert (list(objects.grids), objects.counts["Brick"]) == (["Brick"], 24)
    corrections.drop("Brick")
    assert objects.has_dropped_tiles and "Brick" not in objects.names
    corrections.add_again("Block", [earlier])
    assert not objects.has_dropped_tiles and objects.names == earlier.names


def test_a_sprite_that_looks_just_like_a_tile_has_a_class_of_its_own(tmp_path):
    def with_a_bat(t):
        return [*draw(t), (42, 24 + abs(t % 60 - 30), 4, 6, GREEN)]

    objects = with_tiles(film(tmp_path, STEPS, with_a_bat))
    assert "green, 4x6, moves sideways" in map(objects.describe, objects.classes)


def test_pointing_at_a_tile_says_what_it_is(planted):
    rollouts, objects = planted
    corrections = Corrections(deepcopy(objects), rollouts)
    with pytest.raises(UsageError, match="They are Block already"):
        corrections.add("Brick", 0, 9, 9)
    corrections.drop("Block")
    with pytest.raises(UsageError, match="--add NAME gives it back"):
        corrections.add("Brick", 0, 9, 9)


@pytest.mark.parametrize("is_dropped", [False, True])
def test_tiles_take_up_the_colours_of_another_game(planted, tmp_path, is_dropped):
    objects = deepcopy(planted[1])
    if is_dropped:
        Corrections(objects, None).drop("Block")
    rollouts = film(tmp_path, STEPS, draw, lambda frame: np.roll(frame, 1, axis=2))
    NewAppearances(objects, {}, rollouts, STEPS, objects.settings).take_up()
    tracker = objects.tracker(scenes=True)
    tracker.see(next(rollouts.frames()))
    tiles = tracker.instances[tracker.instances["is_tile"]]
    assert (len(tiles), tiles[["red", "green", "blue"]][0].tolist()) == (24, (220, 40, 40))
    assert objects.has_dropped_tiles == is_dropped
