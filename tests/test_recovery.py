"""Recovery examples, against hand-worked numbers."""

from dataclasses import replace

import numpy as np
import pytest
from test_version_1 import STORED_RUN

from options import OptionChain
from options.distillation.fitting import Examples
from options.distillation.recovery import displaced, with_recoveries
from options.distillation.teacher import Teacher

LEFT, STAY, RIGHT = range(3)
VELOCITIES = np.array([[0, -2], [0, 0], [0, 2]])
COLUMNS = np.array([[0, 1], [3, 4]])


@pytest.mark.parametrize(
    ("taken", "offset", "shift", "label"),
    [
        (STAY, 6, 6, LEFT),
        (STAY, -6, -6, RIGHT),
        (STAY, 0.5, 0.5, STAY),
        (STAY, 30, 10, LEFT),  # no further than the expert ever was
        (RIGHT, -6, -6, RIGHT),
        (RIGHT, 6, -6, RIGHT),  # behind the expert, and not ahead
        (LEFT, -6, 6, LEFT),
    ],
)
def test_a_displaced_object_heads_for_where_the_expert_went(taken, offset, shift, label):
    inputs = np.array([[70, 18, 5, 70, col] for col in (20, 10, 30)], np.float32)
    targets = np.zeros((3, 2, 3), np.float32)
    targets[:, 1, taken] = 1
    offsets = np.array([[0, offset], [0, 0], [0, 0]])
    result = displaced(Examples(inputs, targets), COLUMNS, VELOCITIES, offsets)
    assert result.inputs[0].tolist() == [70, 18 + shift, 5, 70, 20 + shift]
    assert result.targets[0].tolist() == [[0, 0, 0], np.eye(3)[label].tolist()]
    assert np.array_equal(result.targets[1:], targets[1:])
    assert inputs[0, 4] == 20


@pytest.mark.parametrize(
    ("edge", "flat", "more_forms", "copies"),
    [
        ("Paddle->Ball", False, (), 3),
        ("Paddle->Ball", False, (("Ball", "prox"),), 1),  # it would not move with the paddle
        ("Paddle->Ball", False, (("Paddle", "multifull"),), 1),  # nor would this
        ("Paddle->Ball", True, (), 1),  # the game's actions are not moves
        ("Action->Paddle", False, (), 1),
    ],
)
def test_copies_are_made_only_where_their_labels_hold(edge, flat, more_forms, copies):
    chain = OptionChain.load(STORED_RUN)
    teacher = Teacher(chain.edge(edge), chain.objects, flat)
    teacher.state = replace(teacher.state, forms=(*teacher.state.forms, *more_forms))
    resp, rng = teacher.resp(chain.folder.spaces.frame_shape), np.random.default_rng(0)
    targets = np.eye(teacher.num_actions, dtype=np.float32)[np.zeros((50, 1), int)]
    recorded = Examples(rng.uniform(0, 40, (50, resp.sum())).astype(np.float32), targets)
    result = with_recoveries(recorded, teacher, resp, 2, rng)
    assert len(result) == 50 * copies
    assert np.array_equal(result.inputs[:50], recorded.inputs)
    changed = (result.inputs[-50:] != recorded.inputs).any(axis=0)
    names = teacher.names(resp)["column_names"][changed]
    assert changed.any() == (copies > 1)
    assert all(name.startswith("Paddle.bounds") for name in names)


def test_no_copies_are_made_above_a_kind_without_modes():
    chain = OptionChain.load(STORED_RUN)
    teacher = Teacher(chain.edge("Paddle->Ball"), chain.objects, flat=False)
    resp, rng = teacher.resp(chain.folder.spaces.frame_shape), np.random.default_rng(0)
    teacher.through.rewards[0].modes = None
    recorded = Examples(np.ones((5, resp.sum())), np.ones((5, 1, 3)))
    assert with_recoveries(recorded, teacher, resp, 2, rng) is recorded
