"""Recovery examples: how to get back to where the expert was.

An expert is always in the right place already, so its steps do not say what to do from a wrong one.
"""

import numpy as np

from changepoint.modes import nearest_mode
from options.distillation.fitting import Examples
from options.distillation.teacher import Teacher

RECOVERY_DISTANCE = 4.0
"""The standard deviation of a copy's displacement, in steps of the controlled object."""
INDEPENDENT_FORMS = ("bounds", "vel", "acc", "feature", "last_action", "multifull", "bin")
"""State forms in which a shift of one object changes no other object's columns."""


def with_recoveries(
    examples: Examples,
    teacher: Teacher,
    resp: np.ndarray,
    copies: int,
    rng: np.random.Generator,
) -> Examples:
    """Add `copies` displaced copies of each recorded example.

    None are added unless the student's actions are the controlled object's moves, and its state
    shows that object by its position alone.
    """
    lowest, state = teacher.edge.stack()[0], teacher.state
    position = lowest.head, "bounds"
    if teacher.through is not lowest or position not in state.forms or not len(examples):
        return examples
    if not lowest.rewards[0].modes or (lowest.head, "multifull") in state.forms:
        return examples
    if any(form not in INDEPENDENT_FORMS for _, form in state.forms):
        return examples
    columns, velocities = state.columns(resp, position), lowest.modes.velocities
    spread = RECOVERY_DISTANCE * np.abs(velocities).max(axis=0)
    result = examples
    for _ in range(copies):
        offsets = spread * rng.normal(size=(len(examples), 2))
        result += displaced(examples, columns, velocities, offsets)
    return result


def displaced(
    examples: Examples, columns: np.ndarray, velocities: np.ndarray, offsets: np.ndarray
) -> Examples:
    """The controlled object is shifted, and takes the action that leads nearest to where the
    expert went. It stays within the positions seen, and is never put ahead of a moving expert,
    who would not have turned back.

    Args:
        examples: N recorded steps, each with one action of one option.
        columns: (stack, 2): the inputs that hold the object's (row, col), the newest last.
        velocities: (actions, 2), in pixels a step.
        offsets: (N, 2), in pixels.
    """
    moves = velocities[examples.targets.sum(axis=1).argmax(axis=1)]
    is_ahead = (moves * offsets).sum(axis=1, keepdims=True) > 0
    positions = examples.inputs[:, columns[-1]]
    shifted = positions + np.where(is_ahead, -offsets, offsets)
    offsets = shifted.clip(positions.min(axis=0), positions.max(axis=0)) - positions
    inputs = examples.inputs.copy()
    inputs[:, columns] += offsets[:, None]
    actions = nearest_mode(moves - offsets, velocities)
    one_hot = np.eye(len(velocities), dtype=np.float32)[actions]
    return Examples(inputs, examples.targets.sum(axis=2, keepdims=True) * one_hot[:, None])
