"""The benchmark's scores of vision, on planted boxes."""

import numpy as np
import pytest

from benchmarks.true_objects import Box, TrueStep, left_out, only_drawn
from benchmarks.vision import compare, in_dump, move_error, movers_found, one_object_of_one_class
from rollouts.scenes import make_instances


def compared(*steps):
    """Each step has its true boxes, and the row, column and label of each instance."""
    play, seen = [], []
    for boxes, found in steps:
        rows, cols, labels = np.transpose(found)
        fields = {"row": rows, "col": cols, "label": labels, "identity": np.arange(len(found))}
        play.append(TrueStep(None, False, boxes))
        seen.append((np.zeros(2), make_instances(len(found), **fields)))
    return list(compare("Sea", play, seen))


def test_only_a_box_in_which_the_colour_changes_along_a_row_is_drawn():
    frame = np.zeros((20, 20, 3), np.uint8)
    frame[10:] = 80
    frame[2:5, 3:6] = 200
    assert [Box(0, "Fish", left, top, 3, 3).edges(frame) for left, top in ((3, 2), (3, 9))] == [
        6,
        0,
    ]


def test_a_box_that_is_empty_or_hidden_or_moves_unseen_is_dropped():
    frame = np.zeros((20, 40, 3), np.uint8)
    frame[2:5, 3:6] = frame[12:15, 3:6] = 200

    def boxes(left):
        places = (3, 2), (3, 2), (20, 2), (left, 12)
        return [Box(slot, "Fish", *place, 3, 3) for slot, place in enumerate(places)]

    play = only_drawn([TrueStep(frame, False, boxes(left)) for left in (3, 4)])
    assert [[box.slot for box in step.boxes] for step in play] == [[0, 3], [0]]


def test_a_second_piece_is_a_false_alarm_and_a_thing_that_stands_is_none():
    def step(t):
        fish = [Box(0, "Fish", 10 + t, 10, 8, 8), Box(1, "Fish", 60 + t, 10, 8, 8)]
        found = [(12, 12 + t, 0), (16, 16 + t, 1), (54, 54, 2), (90, 90, 3)]
        return [*fish, Box(2, "Flag", 50, 50, 8, 8)], found

    scores = movers_found(compared(step(0), step(1), step(2)))
    assert scores == {"precision": 0.5, "recall": 0.5, "f_score": 0.5}


def test_an_object_must_be_one_instance_of_its_categorys_commonest_class():
    fish = [Box(0, "Fish", 10, 10, 8, 8)]
    founds = [[(12, 12, 3)], [(12, 12, 3)], [(12, 12, 4)], [(12, 12, 3), (16, 16, 3)]]
    assert one_object_of_one_class(compared(*((fish, found) for found in founds))) == {"Fish": 0.5}


def test_one_class_for_two_categories_is_the_sole_class_of_the_commoner_alone():
    fish, flag = Box(0, "Fish", 10, 10, 8, 8), Box(1, "Flag", 50, 50, 8, 8)
    steps = compared(([fish, flag], [(12, 12, 3), (52, 52, 3)]), ([fish], [(12, 12, 3)]))
    assert one_object_of_one_class(steps) == {"Fish": 1, "Flag": 1}
    assert one_object_of_one_class(steps, is_sole=True) == {"Fish": 1, "Flag": 0}


def test_a_steady_offset_is_no_error_of_a_move_and_a_wobble_is():
    places = zip((8, 10, 12, 14), (13, 15, 17, 20), strict=True)
    steps = [([Box(0, "Fish", left, 10, 8, 8)], [(12, col, 0)]) for left, col in places]
    assert move_error(compared(*steps)) == pytest.approx(0.5)


def test_only_an_instance_that_has_a_row_in_the_dump_counts():
    found = make_instances(4, row=10, col=[10, 12, 40, 60], height=6, width=6, label=[0, 0, 1, 1])
    rows = np.array([(10, 10), (11, 42), (10, 60), (np.nan, np.nan)])
    labels, is_numbered = np.array([0, 1, 0, 0]), np.array([True, False, True, True])
    assert in_dump(found, rows, labels, is_numbered).tolist() == [True, False, True, False]


def test_a_thing_is_left_out_by_its_game_its_colour_and_its_size():
    found = make_instances(3, red=223, green=183, blue=[85, 85, 200], height=[2, 8, 2], width=1)
    assert left_out("Gopher", found).tolist() == [True, False, False]
    assert not left_out("Pong", found).any()
