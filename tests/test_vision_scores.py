"""The benchmark's scores of vision, on planted boxes."""

import numpy as np
import pytest

from benchmarks.true_objects import Box
from benchmarks.vision import Comparison, move_error, movers_found, one_object_of_one_class
from rollouts.scenes import make_instances


def step(boxes, found, standing=()):
    """`found` has the row, column and label of each instance."""
    rows, cols, labels = np.transpose(found)
    instances = make_instances(len(found), row=rows, col=cols, label=labels)
    return Comparison(np.zeros(2), None, instances, [*boxes, *standing], boxes)


def test_only_a_box_in_which_the_colour_changes_along_a_row_is_drawn():
    frame = np.zeros((20, 20, 3), np.uint8)
    frame[10:] = 80
    frame[2:5, 3:6] = 200
    assert [Box(0, "Fish", left, top, 3, 3).edges(frame) for left, top in ((3, 2), (3, 9))] == [
        6,
        0,
    ]


def test_a_second_piece_is_a_false_alarm_and_a_thing_that_animates_in_its_place_is_none():
    movers = [Box(0, "Fish", 10, 10, 8, 8), Box(1, "Fish", 60, 10, 8, 8)]
    found = [(12, 12, 0), (16, 16, 1), (54, 54, 2)]
    scores = movers_found([step(movers, found, standing=[Box(2, "Flag", 50, 50, 8, 8)])])
    assert scores == {"precision": 0.5, "recall": 0.5, "f_score": 0.5}


def test_an_object_must_be_one_instance_of_its_categorys_commonest_class():
    fish = [Box(0, "Fish", 10, 10, 8, 8)]
    founds = [[(12, 12, 3)], [(12, 12, 3)], [(12, 12, 4)], [(12, 12, 3), (16, 16, 3)]]
    assert one_object_of_one_class([step(fish, found) for found in founds]) == 0.5


def test_a_steady_offset_is_no_error_of_a_move_and_a_wobble_is():
    places = zip((10, 12, 14), (15, 17, 20), strict=True)
    steps = [step([Box(0, "Fish", left, 10, 8, 8)], [(12, col, 0)]) for left, col in places]
    assert move_error(steps) == pytest.approx(0.5)
