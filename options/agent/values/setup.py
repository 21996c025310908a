"""A new value net for an edge: the state that it reads, its encoder and its first weights."""

from dataclasses import replace

import numpy as np

from options.agent.settings import ValueSettings
from options.agent.values.features import CODE, PLAYER_FEATURES, Encoder
from options.agent.values.q_net import QNet, duelling_mix
from options.approximators.modules import seeded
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
    """The scene, the last actions, and any parts that were asked for, at the last two steps."""
    forms = dict.fromkeys([SET, SURROUNDINGS, CAMERA, LAST_ACTION, *task.config.parts])
    return replace(task.planned_state, forms=tuple(forms), num_stack=2)


def new_encoder(task: EdgeTask, state: EdgeState) -> Encoder:
    """An encoder of such states, which standardises its inputs as the latest steps suggest."""
    rng = task.rng
    sample, resp = state.of(task.data.tracks()[-SCALE_SAMPLE:])
    surroundings = state.columns(resp, SURROUNDINGS)[-1]
    actions = state.columns(resp, LAST_ACTION)[-2:].ravel()
    others = np.concatenate(
        [surroundings, actions, state.columns(resp, CAMERA, *task.config.parts)[-1]]
    )
    frequencies = rng.normal(size=(CODE, 3)) / COLOUR_WAVELENGTHS
    unscaled = sample[:, others]
    cells = len(surroundings)
    camera = cells + len(actions)
    scale = 1 / np.maximum(unscaled.std(axis=0), 0.5)
    scale[:cells] = SURROUNDINGS_SPREAD / max(unscaled[:, :cells].var(axis=0).mean() ** 0.5, 16)
    scale[cells:camera] = 1
    # The means of the surroundings, the actions and the camera must not change in a mirror.
    mean = unscaled.mean(axis=0)
    mean[:cells] = np.tile(mean[:cells].reshape(-1, 3).mean(axis=0), cells // 3)
    mean[cells : camera + 2] = 0
    return Encoder(
        sets=state.columns(resp, SET)[-2:],
        others=others,
        frame_size=np.array(task.data.objects.frame_size(task.game.spaces), float),
        code=np.column_stack([frequencies, rng.uniform(0, 7, CODE)]),
        mean=mean.astype(np.float32),
        scale=scale.astype(np.float32),
        reads_gauges=True,
    )


def new_net(task: EdgeTask, encoder: Encoder, effects: np.ndarray) -> QNet:
    """An untrained net, for actions that move the player by the (actions, 2) `effects`."""
    config, context = task.settings[ValueSettings], PLAYER_FEATURES + len(encoder.scale)
    with seeded(int(task.rng.integers(2**63))):
        return QNet(context, config.instance_hidden, config.hidden, duelling_mix(effects))
