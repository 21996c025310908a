"""Bars and counters of icons, on planted films."""

import numpy as np
import pytest
from test_instances import LARGE, YELLOW, objects_in
from test_object_recognition import ENV, GREEN, RED, look_at, picture, to_and_fro

from object_recognition.corrections import Corrections
from object_recognition.proposals.gauges import find_gauges
from rollouts.envs.environments import Spaces
from rollouts.errors import UsageError
from rollouts.storage.recorder import Recorder, Step

STEPS = 300
SEGMENTS = {"a": (0, 0, 1, 6), "b": (0, 5, 5, 1), "c": (4, 5, 5, 1), "d": (8, 0, 1, 6)}
SEGMENTS |= {"e": (4, 0, 5, 1), "f": (0, 0, 5, 1), "g": (4, 0, 1, 6)}
DIGITS = "abcdef", "bc", "abdeg", "abcdg", "bcfg", "acdfg", "acdefg", "abc", "abcdefg", "abcdfg"


def large_film(folder, draw, steps=STEPS):
    """Record the `picture` of each step's `draw(t)`, in `LARGE` frames."""
    recorder = Recorder(folder, ENV, Spaces(LARGE, 1))
    for t in range(steps):
        recorder.add(Step(picture(draw(t), LARGE), 0, 0.0, t == 0, False, None))
    return recorder.read()


def with_display(folder, display):
    """A film of a box that flies about between the margins, in which `display(t)` is drawn."""
    return large_film(
        folder, lambda t: [(40 + to_and_fro(t, 110), to_and_fro(t, 150), 8, 8, GREEN), *display(t)]
    )


def gauges_in(rollouts, known=()):
    return find_gauges(look_at(rollouts), rollouts, known)


def length(t):
    return 60 - t // 5 % 50


def lives(t):
    return 4 - t // 80


def score(number):
    for place, digit in enumerate(reversed(str(number))):
        for segment in DIGITS[int(digit)]:
            top, left, *size = SEGMENTS[segment]
            yield 6 + top, 100 - 10 * place + left, *size, YELLOW


@pytest.mark.parametrize(
    ("display", "value", "is_bar"),
    [
        (lambda t: [(180, 30, 4, length(t), YELLOW)], length, True),
        (lambda t: [(180, 120 - length(t), 4, length(t), YELLOW)], length, True),
        (lambda t: [(180, 30, 4, 60, RED), (180, 30, 4, length(t), YELLOW)], length, True),
        (lambda t: [(8, 20 + 12 * k, 6, 6, YELLOW) for k in range(lives(t))], lives, False),
        (lambda t: [(8, 120 - 12 * k, 6, 6, YELLOW) for k in range(lives(t))], lives, False),
        (lambda t: [(8, 20 + 16 * k, 8, 1, YELLOW) for k in range(lives(t))], lives, False),
    ],
    ids=["bar", "bar from the right", "bar in a trough", "icons", "icons from the right", "thin"],
)
def test_a_gauge_reads_the_planted_value(tmp_path, display, value, is_bar):
    rollouts = with_display(tmp_path, display)
    (gauge,) = gauges_in(rollouts)
    assert (gauge.is_bar, gauge.colour) == (is_bar, YELLOW)
    assert [gauge.value(f, 6) for f in rollouts.frames()] == [value(t) for t in range(STEPS)]
    assert gauges_in(rollouts, known=[gauge]) == []


def test_a_counter_that_shows_in_few_steps_is_found(tmp_path):
    def icons(t):
        count = 6 - t // 6 if t < 12 else 0
        return [(8, 20 + 12 * k, 6, 6, YELLOW) for k in range(count)]

    (gauge,) = gauges_in(with_display(tmp_path, icons))
    assert gauge.pitch == (0, 12)


@pytest.mark.parametrize(
    "number", [lambda t: t // 10, lambda t: 10 * (t // 10), lambda t: 10 ** (1 + t // 80)]
)
def test_the_digits_of_a_score_are_no_gauge(tmp_path, number):
    assert gauges_in(with_display(tmp_path, lambda t: score(number(t)))) == []


def test_a_named_gauge_is_tracked_down_to_zero(tmp_path):
    rollouts = with_display(tmp_path, lambda t: [(180, 30, 4, max(50 - t // 5, 0), YELLOW)])
    objects = objects_in(rollouts)
    objects.catalogue.name_gauges(gauges_in(rollouts), [])
    path = objects.tracker().follow(rollouts, 0, rollouts.frames()).path("Gauge1")
    values = [objects.gauges["Gauge1"].value_at(position) for position in path]
    np.testing.assert_array_equal(values, np.maximum(50 - np.arange(STEPS) // 5, 0))
    with pytest.raises(UsageError, match="Gauge1 is a gauge"):
        Corrections(objects, rollouts).set_player("Gauge1")
