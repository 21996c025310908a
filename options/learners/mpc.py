"""The default learner: fit models in hindsight, plan with them, play, and fit again."""

import numpy as np

from options.learners.arrival_fit import find_approaches, find_walls, fit_arrival_net
from options.learners.dynamics_fit import fit_dynamics
from options.learners.outcome_fit import fit_outcome
from options.models.arrival import ArrivalModel
from options.models.contact_planner import Aims, ContactPlanner
from options.models.dynamics import Dynamics, horizon_for
from options.models.motion_planner import HOLD, MotionPlanner
from options.multi_option import MultiOption
from options.task import EdgeTask, Experience
from rewards import BounceReward
from rollouts.edges import ACTION

FIRST_ROUND = 1200
ROUND_GROWTH = 1.7
"""Each round of play is this much longer than the last: early models go out of date soonest."""

_MOTION = ("bounds", "vel", "acc")


class MpcLearner:
    """Model-predictive control. See `Learner` for the interface."""

    def model_form(self, tail: str) -> str:
        return MotionPlanner.form if tail == ACTION else ContactPlanner.form

    def state_forms(self, head: str, tail: str) -> list[tuple[str, str]]:
        if tail == ACTION:
            return [*((head, form) for form in _MOTION), (ACTION, "last_action")]
        return [*self.state_forms(tail, ACTION), *((head, f) for f in (*_MOTION, "feature"))]

    def learn(self, task: EdgeTask, steps: int) -> MultiOption:
        if not task.edge.is_contact:
            return _fit_motion(task)  # random play has already shown what each action does
        options, length = _fit_contact(task, None), FIRST_ROUND
        while steps > 0:
            taken = steps if steps < 2 * length else length
            task.play(options, taken)
            task.review()
            options = _fit_contact(task, options)
            steps, length = steps - taken, int(length * ROUND_GROWTH)
        return options


def _dynamics_of(
    task: EdgeTask, experience: Experience, name: str, horizon: int, previous: Dynamics | None
) -> Dynamics:
    """The controlled object's model, from every part of the state but those of a contact's head."""
    edge, state = task.edge, task.edge.state
    parts = [part for part in state.forms if not edge.is_contact or part[0] in (name, ACTION)]
    inputs = state.columns(experience.resp, *parts).ravel()
    position = state.columns(experience.resp, (name, "bounds"))[-1]
    return fit_dynamics(
        experience, name, (inputs, position), (edge.num_actions, horizon), previous, task.rng
    )


def _fit_motion(task: EdgeTask) -> MultiOption:
    edge, experience = task.edge, task.experience()
    dynamics = _dynamics_of(task, experience, edge.head, HOLD, None)
    holds = np.repeat(np.arange(edge.num_actions)[:, None], HOLD, axis=1)
    seen = experience.states[experience.tracks.attribute(edge.head) != 0]
    paths = dynamics.predict(seen[:: len(seen) // 500 + 1], holds)
    effects = (paths[:, :, -1] - paths[:, :, -2]).mean(axis=0)
    options = MultiOption(len(edge.rewards), MotionPlanner)
    assert isinstance(options.model, MotionPlanner)
    options.model.setup(seen.shape[1], dynamics, edge.rewards[0].modes.velocities, effects)
    return options


def _fit_contact(task: EdgeTask, previous: MultiOption | None) -> MultiOption:
    edge, experience = task.edge, task.experience()
    reward, tracks, state = edge.rewards[0], experience.tracks, edge.state
    assert isinstance(reward, BounceReward) and edge.below
    old = previous.model if previous and isinstance(previous.model, ContactPlanner) else None
    normal, tangent = reward.contact.normal, reward.contact.tangent

    horizon = horizon_for(edge.num_actions)
    dynamics = _dynamics_of(task, experience, edge.tail, horizon, old.dynamics if old else None)

    motion = [(edge.head, form) for form in _MOTION]
    others = [part for part in state.forms if part[0] not in (edge.tail, ACTION)]
    arrival = ArrivalModel(
        state.columns(experience.resp, *motion),
        state.columns(experience.resp, *others).ravel(),
        np.stack([normal, tangent]),
        reward.contact.depth,
        find_walls(tracks.path(edge.head) @ tangent, tracks.starts),
    )
    approaches = find_approaches(experience, arrival, reward)
    old_net = old.arrival.net if old else None
    arrival.net = fit_arrival_net(experience, arrival, approaches, old_net, task.rng)

    tail, drives = tracks.position(edge.tail), edge.below.rewards[0].modes.velocities
    drive = np.where(experience.choices[:, None] >= 0, drives[experience.choices], 0)
    pushes = dynamics.within_limits(tail, drive) @ tangent
    outcome = fit_outcome(tail @ tangent, pushes, approaches, reward)
    bounces = approaches.steps[approaches.modes >= 0]
    station = float(np.median((tail[bounces] if len(bounces) else tail) @ normal))
    # The game may not allow a mode just now. A bounce to the same side is then the next best.
    credit = (np.eye(len(edge.rewards)) + (reward.sides[:, None] == reward.sides)) / 2

    options = MultiOption(len(edge.rewards), ContactPlanner)
    assert isinstance(options.model, ContactPlanner)
    width = experience.states.shape[1]
    options.model.setup(width, dynamics, arrival, outcome, Aims(credit, drives, station))
    return options
