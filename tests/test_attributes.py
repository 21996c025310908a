"""The table's sizes, velocities, poses, colours, values and rooms, on planted films."""

import csv

import numpy as np
import pytest
from test_gauges import gauges_in, large_film, length
from test_instances import YELLOW, objects_in
from test_object_recognition import GREEN, RED, to_and_fro

from object_recognition.rooms import Rooms
from optionchain.commands.dump import _write
from optionchain.commands.video import Clip
from rollouts.formats.table import ATTRIBUTES, COLUMNS

STEPS, CUT = 200, 120
SHOWN = range(20, 180)
"""The steps in which the corner is on the screen."""


def box_at(t):
    return 40 + to_and_fro(t, 50), to_and_fro(t, 140)


def draw(t):
    """A box, a sprite in the shape of an L, a bar, and a wall that changes sides at the cut."""
    left = to_and_fro(t + 20, 140)
    corner = [(120, left, 12, 3, RED), (129, left, 3, 12, RED)] if t in SHOWN else []
    wall = (140, 0 if t < CUT else 80, 30, 80, (60, 60, 160))
    return [wall, (*box_at(t), 6, 10, GREEN), *corner, (185, 30, 4, length(t), YELLOW)]


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """The rows of each object, by its usual colour."""
    folder = tmp_path_factory.mktemp("table")
    rollouts = large_film(folder, draw, STEPS)
    objects = objects_in(rollouts)
    objects.catalogue.name_gauges(gauges_in(rollouts), [])
    tracker, rooms = objects.tracker(scenes=True, maps=True), Rooms(np.array([[0, 0], [180, 160]]))
    clip = Clip(folder / "clip.gif", objects)
    _write(rollouts, tracker, 1, folder / "dump.txt", folder / "table.csv", clip, rooms)
    with (folder / "table.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert tuple(rows[0]) == COLUMNS
    named = objects.classes | objects.gauges
    return {known.colour: [r for r in rows if r["object"] == n] for n, known in named.items()}


def columns(rows, *names):
    return np.array([[float(row[name] or "nan") for name in names] for row in rows])


def test_size_and_colour(table):
    names = "height", "width", "red", "green", "blue"
    assert (columns(table[GREEN], *names) == (6, 10, *GREEN)).all()
    assert (columns(table[RED], *names)[SHOWN] == (12, 12, *RED)).all()


def test_velocity_is_the_move_since_the_step_before(table):
    velocities = columns(table[GREEN], "row_velocity", "col_velocity")
    assert np.isnan(velocities[0]).all()
    np.testing.assert_array_equal(velocities[1:], np.diff([*map(box_at, range(STEPS))], axis=0))
    assert table[RED][SHOWN[0]]["col_velocity"] == ""


def test_pose(table):
    names = "fill", "row_lean", "col_lean", "slant"
    assert (columns(table[GREEN], *names) == (1, 0, 0, 0)).all()
    rows, cols = np.nonzero((np.arange(12)[:, None] >= 9) | (np.arange(12) < 3))
    leans = (rows.mean() - 5.5) / 12, (cols.mean() - 5.5) / 12
    planted = len(rows) / 144, *leans, np.corrcoef(rows, cols)[0, 1]
    np.testing.assert_allclose(columns(table[RED], *names)[SHOWN] - planted, 0, atol=0.02)


def test_an_absent_object_has_no_attributes(table):
    absent = [row for t, row in enumerate(table[RED]) if t not in SHOWN]
    assert {row["present"] for row in absent} == {"0"}
    assert np.isnan(columns(absent, "row", "col", *ATTRIBUTES)).all()


def test_only_a_gauge_has_a_value(table):
    assert columns(table[YELLOW], "value").ravel().tolist() == [*map(length, range(STEPS))]
    assert np.isnan(columns(table[GREEN], "value")).all()


def test_the_steps_that_waited_for_their_room_keep_their_order(table):
    planted = [[t, t >= CUT, 0, 0] for t in range(STEPS)]
    assert columns(table[GREEN], "step", "room", "view_row", "view_col").tolist() == planted
