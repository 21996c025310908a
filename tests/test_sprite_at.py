"""The sprite of an object whose place a focus model gives."""

import numpy as np
import pytest

from object_recognition.detectors.sprite_at import sprite_at
from rollouts.scenes import MAP, SCENERY, make_instances


def climber_and_window(label):
    """A 24x12 sprite, and a 5x8 scrap that shows through it at (50, 40)."""
    return make_instances(2, row=[52, 50], col=40, height=[24, 5], width=[12, 8], label=[0, label])


@pytest.mark.parametrize("label", [MAP, SCENERY, 3])
def test_a_nearer_scrap_is_not_taken_for_the_sprite(label):
    assert sprite_at(climber_and_window(label), 50.0, 40.0, 24.0, 12.0, True) == 0


def test_an_exact_place_gives_its_instance_whatever_the_size():
    assert sprite_at(climber_and_window(3), 50.0, 40.0, 24.0, 12.0, False) == 1


def test_the_map_does_not_stand_in_for_a_sprite_that_is_out_of_sight():
    instances = climber_and_window(MAP)
    instances["unseen"][0] = 1
    assert sprite_at(instances, 50.0, 40.0, 24.0, 12.0, True) == -1


@pytest.mark.parametrize("row", [70.0, np.nan])
def test_a_place_in_no_box_has_no_sprite(row):
    assert sprite_at(climber_and_window(3), row, 40.0, 24.0, 12.0, True) == -1
