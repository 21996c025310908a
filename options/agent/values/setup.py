"""A new value net for an edge: the state that it reads, its encoder and its first weights."""

from dataclasses import replace

import numpy as np
import torch

from options.agent.settings import ValueSettings
from options.agent.values.features import CODE, PLAYER_FEATURES, Encoder
from options.agent.values.q_net import QNet, duelling_mix
from options.approximators.base import Forecaster
from options.approximators.modules import seeded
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
SURROUNDINGS_SPREAD = 0.25
"""The standard deviation to which the colours around the player are scaled, as inputs."""


def value_state(task: EdgeTask) -> EdgeState:
    """The scene, the last actions, any parts that were asked for, and a planner's own state."""
    planned, _ = _forecaster(task)
    borrowed = planned.state.forms if planned else ()
    forms = dict.fromkeys([SET, SURROUNDINGS, CAMERA, LAST_ACTION, *task.config.parts, *borrowed])
    num_stack = max(2, planned.state.num_stack if planned else 0)
    return replace(task.planned_state, forms=tuple(forms), num_stack=num_stack)


def new_encoder(task: EdgeTask, state: EdgeState) -> Encoder:
    """An encoder of such states, which standardises its inputs as the latest steps suggest."""
    rng = task.rng
    planned, planner = _forecaster(task)
    sample, resp = state.of(task.data.tracks()[-SCALE_SAMPLE:])
    surroundings = state.columns(resp, SURROUNDINGS)[-1]
    actions = state.columns(resp, LAST_ACTION)[-2:].ravel()
    others = [surroundings, actions, state.columns(resp, CAMERA, *task.config.parts)[-1]]
    frequencies = rng.normal(size=(CODE, 3)) / COLOUR_WAVELENGTHS
    encoder = Encoder(
        sets=state.columns(resp, SET)[-2:],
        others=np.concatenate(others),
        planner_columns=state.columns_of(resp, planned.state) if planned else np.empty(0, int),
        frame_size=np.array(task.data.objects.frame_size(task.game.spaces), float),
        code=np.column_stack([frequencies, rng.uniform(0, 7, CODE)]),
        mean=np.empty(0),
        scale=np.empty(0),
        planner=planner.with_settings(task.settings) if planner else None,
        reads_gauges=True,
    )
    unscaled = encoder.unscaled(sample)
    cells = len(surroundings)
    camera = cells + len(actions)
    scale = 1 / np.maximum(unscaled.std(axis=0), 0.5)
    scale[:cells] = SURROUNDINGS_SPREAD / max(unscaled[:, :cells].var(axis=0).mean() ** 0.5, 16)
    scale[cells:camera] = 1
    # The means of the surroundings, the actions and the camera must not change in a mirror.
    mean = unscaled.mean(axis=0)
    mean[:cells] = np.tile(mean[:cells].reshape(-1, 3).mean(axis=0), cells // 3)
    mean[cells : camera + 2] = 0
    return replace(encoder, mean=mean.astype(np.float32), scale=scale.astype(np.float32))


def new_net(task: EdgeTask, encoder: Encoder, effects: np.ndarray) -> QNet:
    """An untrained net, for actions that move the player by the (actions, 2) `effects`.

    If the encoder has a planner, the net's prior is that a miss costs one usual reward.
    """
    config, context = task.settings[ValueSettings], PLAYER_FEATURES + len(encoder.scale)
    with seeded(int(task.rng.integers(2**63))):
        net = QNet(context, config.instance_hidden, config.hidden, duelling_mix(effects))
    if encoder.planner:
        risks = np.eye(task.edge.stack()[0].num_choices)[:, _option_of_each_action(task)]
        chances = slice(-len(risks), None)
        net.prior[chances] = torch.tensor(risks / encoder.scale[chances, None])
    return net


def _forecaster(task: EdgeTask) -> tuple[Edge, Forecaster] | tuple[None, None]:
    """The first edge just above the lowest whose planner can forecast, and that planner."""
    for edge in task.edge.lower_edges():
        if edge.below is task.edge.stack()[0] and (planner := kind_of(edge).forecaster(edge)):
            return edge, planner
    return None, None


def _option_of_each_action(task: EdgeTask) -> np.ndarray:
    """For each action, the lowest edge's commonest mode two steps after the action begins."""
    lowest, tracks = task.edge.stack()[0], task.data.tracks()
    shown, actions = lowest.rewards[0].changes_in(tracks)[2:], tracks.actions[:-2]
    held = (actions == tracks.actions[1:-1]) & (shown >= 0)
    counts = np.zeros((lowest.state.num_actions, len(lowest.rewards)))
    np.add.at(counts, (actions[held], shown[held]), 1)
    return counts.argmax(axis=1)
