"""Training the bounce planner: fit its models in hindsight, play, and fit again."""

from dataclasses import replace

import numpy as np

from options.approximators.dynamics import horizon_for
from options.budget import part
from options.kinds.bounce.arrival import (
    bounce_reward_of,
    find_approaches,
    fit_arrival_net,
    straight_arrival,
)
from options.kinds.bounce.delays import fit_delays
from options.kinds.bounce.outcome import fit_outcome
from options.kinds.bounce.planner import Aims, ContactPlanner
from options.multi_option import MultiOption
from options.state import LAST_ACTION
from options.training.dynamics_fit import fit_dynamics
from options.training.task import EdgeTask
from rollouts.edges import ACTION

PROBE_HOLD = 50
"""Steps for which a precise tail tries each random contact offset."""
PROBE_RANGE = 1.1
"""The widest contact offset that is probed, in half-widths of the tail."""
TAIL_NOISE = 0.4
"""Noise on the tail's state while its dynamics are fitted, in usual moves of the tail. The noise
makes the model rely on the actions."""
PRECISE_CREDIT = 2.0
"""The planner's reward for a bounce in the wanted mode, if the tail can be placed precisely."""
COARSE_CREDIT = 0.4
"""The planner's reward for the wanted mode if the tail is coarse, so that aiming risks a miss."""

PROBE_SHARE, MAX_PROBE_STEPS = 1 / 3, 3000
"""The share of the edge's steps, and the most, in which a precise tail tries every offset."""


def probe_offsets(task: EdgeTask, steps: int) -> int:
    """Let a precise tail meet the head at random offsets, since safe play never shows its ends.

    Returns the steps that this took.
    """
    if not _is_precise(task):
        return 0
    planner = fit_contact_planner(task, None)
    usual = replace(planner.outcome, weights=0 * planner.outcome.weights)
    holds = min(part(PROBE_SHARE, steps), MAX_PROBE_STEPS) // PROBE_HOLD
    for _ in range(holds):
        offset = usual.half_width * task.rng.uniform(-PROBE_RANGE, PROBE_RANGE)
        planner.outcome = replace(usual, centre=offset)
        task.probe(MultiOption.of(planner), PROBE_HOLD)
    return holds * PROBE_HOLD


def _is_precise(task: EdgeTask) -> bool:
    tracks = task.data.tracks()
    contact = bounce_reward_of(task.edge).contact
    return contact.is_precise(tracks.path(task.edge.tail), tracks.starts)


def fit_contact_planner(task: EdgeTask, previous: MultiOption | None) -> ContactPlanner:
    edge, experience, settings = task.edge, task.experience(), task.settings
    reward, tracks = bounce_reward_of(edge), experience.tracks
    assert edge.below
    old = previous.model if previous and isinstance(previous.model, ContactPlanner) else None
    normal, tangent = reward.contact.normal, reward.contact.tangent

    parts = [part for part in edge.state.forms if part[0] in (edge.tail, ACTION)]
    horizon, old_dynamics = horizon_for(edge.num_actions, settings), old.dynamics if old else None
    dynamics = fit_dynamics(task, experience, edge.tail, parts, horizon, old_dynamics, TAIL_NOISE)

    arrival = straight_arrival(edge, edge.state, experience, settings)
    approaches = find_approaches(experience, arrival, reward)
    old_net = old.arrival.net if old else None
    arrival.net = fit_arrival_net(experience, arrival, approaches, old_net, task.rng)

    tail, velocities = tracks.position(edge.tail), edge.below.modes.velocities
    intended = np.where(experience.choices[:, None] >= 0, velocities[experience.choices], 0)
    moves, precise = dynamics.within_limits(tail, intended) @ tangent, _is_precise(task)
    outcome = fit_outcome(tail @ tangent, moves, approaches, reward, precise)
    bounces = approaches.steps[approaches.modes >= 0]
    depth = float(np.median((tail[bounces] if len(bounces) else tail) @ normal))
    # The game may not allow a mode just now. A bounce to the same side is then the next best.
    credit = (np.eye(len(edge.rewards)) + (reward.sides[:, None] == reward.sides)) / 2
    credit *= COARSE_CREDIT
    if precise:  # every mode is within reach, which justifies a smaller safety margin
        credit = PRECISE_CREDIT * np.eye(len(edge.rewards))

    planner = ContactPlanner(len(edge.rewards), settings)
    aims = Aims(credit, velocities, depth)
    delays = None
    if LAST_ACTION in edge.state.forms:
        columns = edge.state.columns(experience.resp, LAST_ACTION)[-1]
        delays = fit_delays(experience, dynamics, edge.tail, columns)
    planner.setup(experience.states.shape[1], dynamics, arrival, outcome, aims, delays)
    return planner
