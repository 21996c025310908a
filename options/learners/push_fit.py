"""Fitting a push planner: which of the options below, run into the head, gives which mode."""

import numpy as np

from options.models.push_planner import Pusher, PushPlanner
from options.multi_option import MultiOption
from options.task import EdgeTask, Experience
from rewards import PushReward


def probing_options(task: EdgeTask) -> MultiOption:
    """One option for each way of running into the head: random play seldom shows every mode."""
    assert task.edge.below
    moving = np.linalg.norm(task.edge.below.modes.headings, axis=1) > 0
    return _options(task, task.experience(with_choices=False), np.eye(len(moving))[:, moving])


def fit_push(task: EdgeTask) -> MultiOption:
    """Count, in hindsight, the mode of every push by the option below that made it."""
    edge, experience = task.edge, task.experience()
    assert edge.below
    reward, tracks = edge.rewards[0], experience.tracks
    shown = reward.changes_in(tracks)[1:]
    known = (shown >= 0) & (experience.choices[:-1] >= 0)
    # One made-up push of each option goes the way that the tail goes.
    counts = np.maximum(edge.below.modes.headings @ edge.modes.headings.T, 0) ** 4
    np.add.at(counts, (experience.choices[:-1][known], shown[known]), 1)
    counts[~edge.below.modes.headings.any(axis=1)] = 0
    return _options(task, experience, counts / np.maximum(counts.sum(axis=1, keepdims=True), 1))


def _options(task: EdgeTask, experience: Experience, chances: np.ndarray) -> MultiOption:
    edge, reward = task.edge, task.edge.rewards[0]
    assert isinstance(reward, PushReward) and edge.below
    parts = (edge.tail, "bounds"), (edge.head, "bounds")
    pusher = Pusher(
        edge.state.columns(experience.resp, *parts)[-1].reshape(2, 2),
        np.round(edge.below.modes.velocities, 1),
        np.round(2 * np.nanquantile(experience.tracks.path(edge.tail), [0.002, 0.998], axis=0)) / 2,
        reward.touch,
        chances,
    )
    model = PushPlanner(chances.shape[1])
    model.setup(experience.states.shape[1], pusher)
    return MultiOption.of(model)
