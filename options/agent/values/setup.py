"""A new value net for an edge: the state that it reads, its encoder and its first weights."""

from dataclasses import replace

import numpy as np

from options.agent.settings import ValueSettings
from options.agent.values.features import CODE, PLAYER_FEATURES, Encoder
from options.agent.values.net import SetValues
from options.agent.values.q_lambda import start_weights
from options.approximators.base import Forecaster
from options.edge import Edge
from options.kind import kind_of
from options.state import LAST_ACTION, EdgeState
from options.training.task import EdgeTask
from rollouts.edges import ACTION

SET, SURROUNDINGS, CAMERA = ((ACTION, form) for form in ("set", "surroundings", "camera"))
SCALE_SAMPLE = 4000
"""The latest steps, from which the net's inputs get their mean and spread."""
COLOUR_WAVELENGTHS = np.geomspace(20, 60, CODE)[:, None]
"""Grey levels over which each part of a colour's code changes by about a radian."""


def value_state(task: EdgeTask) -> EdgeState:
    """The scene, the last actions, any parts that were asked for, and a planner's own state."""
    planned, _ = _forecaster(task)
    borrowed = planned.state.forms if planned else ()
    forms = dict.fromkeys([SET, SURROUNDINGS, CAMERA, LAST_ACTION, *task.config.parts, *borrowed])
    num_stack = max(2, planned.state.num_stack if planned else 0)
    return replace(task.planned_state, forms=tuple(forms), num_stack=num_stack)


def new_values(task: EdgeTask, state: EdgeState, effects: np.ndarray) -> SetValues:
    """With a planner's forecasts, it starts from the belief that a miss costs a reward."""
    own, rng, (planned, planner) = task.settings[ValueSettings], task.rng, _forecaster(task)
    sample, resp = state.of(task.data.tracks()[-SCALE_SAMPLE:])
    surroundings = state.columns(resp, SURROUNDINGS)[-1]
    actions = state.columns(resp, LAST_ACTION)[-2:].ravel()
    others = [surroundings, actions, state.columns(resp, CAMERA, *task.config.parts)[-1]]
    encoder = Encoder(
        state.columns(resp, SET)[-2:],
        np.concatenate(others),
        state.columns_of(resp, planned.state) if planned else np.empty(0, int),
        np.array(task.data.objects.frame_size(task.game.spaces), float),
        np.column_stack([rng.normal(size=(CODE, 3)) / COLOUR_WAVELENGTHS, rng.uniform(0, 7, CODE)]),
        *(np.empty(0), np.empty(0)),
        planner.with_settings(task.settings) if planner else None,
        reads_gauges=True,
    )
    unscaled = encoder.unscaled(sample)
    scale = 1 / np.maximum(unscaled.std(axis=0), 0.5)
    spread = max(unscaled[:, : len(surroundings)].var(axis=0).mean() ** 0.5, 16)
    scale[: len(surroundings)] = own.surroundings_weight / spread
    scale[len(surroundings) : len(surroundings) + len(actions)] = 1
    mean = unscaled.mean(axis=0)
    # The same in any mirror.
    cells, camera = len(surroundings), len(surroundings) + len(actions)
    mean[:cells] = np.tile(mean[:cells].reshape(-1, 3).mean(axis=0), cells // 3)
    mean[cells : camera + 2] = 0
    encoder = replace(encoder, mean=mean.astype(np.float32), scale=scale.astype(np.float32))
    weights = start_weights(PLAYER_FEATURES + len(scale), effects, rng, own)
    if planner:
        risks = np.eye(task.edge.stack()[0].num_choices)[:, _option_of_each_action(task)]
        chances = slice(-len(risks), None)
        weights["prior"][chances] = own.miss_cost / scale[chances, None] * risks
    return SetValues(encoder, weights)


def _forecaster(task: EdgeTask) -> tuple[Edge, Forecaster] | tuple[None, None]:
    """An edge that stands on the lowest, with its planner."""
    for edge in task.edge.lower_edges():
        if edge.below is task.edge.stack()[0] and (planner := kind_of(edge).forecaster(edge)):
            return edge, planner
    return None, None


def _option_of_each_action(task: EdgeTask) -> np.ndarray:
    """(actions,): the lowest edge's commonest mode two steps after each action begins."""
    lowest, tracks = task.edge.stack()[0], task.data.tracks()
    shown, actions = lowest.rewards[0].changes_in(tracks)[2:], tracks.actions[:-2]
    held = (actions == tracks.actions[1:-1]) & (shown >= 0)
    counts = np.zeros((lowest.state.num_actions, len(lowest.rewards)))
    np.add.at(counts, (actions[held], shown[held]), 1)
    return counts.argmax(axis=1)
