"""The default learner: fit models in hindsight, plan with them, play, and fit again."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from options.edge import Edge
from options.learner import Learner
from options.learners.aim_fit import fit_aim
from options.learners.arrival_fit import MOTION, find_approaches, fit_arrival_net, straight_arrival
from options.learners.dynamics_fit import fit_dynamics
from options.learners.outcome_fit import fit_outcome
from options.learners.push_fit import fit_push, probing_options
from options.models.aim_planner import AimPlanner
from options.models.base import OptionModel
from options.models.contact_planner import Aims, ContactPlanner
from options.models.dynamics import Dynamics, horizon_for
from options.models.motion_planner import HOLD, MotionPlanner
from options.models.push_planner import PushPlanner
from options.multi_option import MultiOption
from options.task import EdgeTask, Experience
from rewards import BlockReward, BounceReward, ChangepointReward, PushReward
from rewards.discovery import is_deft
from rollouts.edges import ACTION

FIRST_ROUND = 1200
PROBING, PROBE = 3000, 50
"""Steps of off-centre play in all, and at each offset."""
DEFT_CREDIT = 2.0
ROUND_GROWTH = 1.7
"""Each round of play is this much longer than the last: early models go out of date soonest."""

_MODELS: dict[str, type[OptionModel]] = {
    ChangepointReward.form: MotionPlanner,
    BounceReward.form: ContactPlanner,
    PushReward.form: PushPlanner,
    BlockReward.form: AimPlanner,
}


class MpcLearner(Learner):
    """Model-predictive control. It fits to all the run's steps, and so needs no checkpoint."""

    behavior_policies = ("egq", "egp", "esq", "esp")
    trains_networks = False

    def model_forms(self, reward_form: str) -> tuple[str, ...]:
        return (_MODELS[reward_form].form,) if reward_form in _MODELS else ()

    def state_forms(
        self, reward_form: str, head: str, below: Edge | None, objects: Sequence[str]
    ) -> list[tuple[str, str]]:
        def controlled(name: str) -> list[tuple[str, str]]:
            return [*((name, form) for form in MOTION), (ACTION, "last_action")]

        tail = below.head if below else ACTION
        match reward_form:
            case BounceReward.form:
                return [*controlled(tail), *((head, form) for form in (*MOTION, "feature"))]
            case PushReward.form:
                return [(tail, "bounds"), (head, "bounds")]
            case BlockReward.form:
                return [*((tail, form) for form in MOTION), (head, "bin")]
        return controlled(head)

    def learn(self, task: EdgeTask, steps: int) -> MultiOption:
        match task.edge.form:
            case BounceReward.form:
                tracks = task.watcher.tracks()
                if is_deft(tracks.path(task.edge.tail), tracks.starts, task.edge.contact):
                    steps -= _probe_contact(task, min(steps // 3, PROBING))
                return _in_rounds(task, steps, _fit_contact, FIRST_ROUND)
            case PushReward.form:
                task.explore(probing_options(task), probing := min(steps // 2, FIRST_ROUND))
                task.review()
                steps = min(steps - probing, FIRST_ROUND)
                return _in_rounds(task, steps, lambda task, _: fit_push(task), FIRST_ROUND)
            case BlockReward.form:
                return _in_rounds(task, steps, lambda task, _: fit_aim(task), 3 * FIRST_ROUND)
        return _fit_motion(task)  # random play has already shown what each action does


def _in_rounds(
    task: EdgeTask,
    steps: int,
    fit: Callable[[EdgeTask, MultiOption | None], MultiOption],
    length: int,
) -> MultiOption:
    options = fit(task, task.resumed)
    while steps > 0:
        taken = steps if steps < 2 * length else length
        task.play(options, taken, exploring=True)
        task.review()
        options = fit(task, options)
        steps, length = steps - taken, int(length * ROUND_GROWTH)
    return options


def _probe_contact(task: EdgeTask, steps: int) -> int:
    """Meet the head with every part of the tail: safe play never shows what the ends do."""
    options = _fit_contact(task, None)
    model = options.model
    assert isinstance(model, ContactPlanner)
    usual = replace(model.outcome, weights=0 * model.outcome.weights)
    for _ in range(steps // PROBE):
        model.outcome = replace(usual, centre=usual.reach * task.rng.uniform(-1.1, 1.1))
        task.explore(options, PROBE)
    task.review()
    return steps // PROBE * PROBE


def _dynamics_of(
    task: EdgeTask, experience: Experience, name: str, horizon: int, previous: Dynamics | None
) -> Dynamics:
    """The controlled object's model, from every part of the state but those of a contact's head."""
    edge, state = task.edge, task.edge.state
    parts = [part for part in state.forms if not edge.below or part[0] in (name, ACTION)]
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
    model = MotionPlanner(len(edge.rewards))
    model.setup(seen.shape[1], dynamics, edge.modes.velocities, effects)
    return MultiOption.of(model)


def _fit_contact(task: EdgeTask, previous: MultiOption | None) -> MultiOption:
    edge, experience = task.edge, task.experience()
    reward, tracks, state = edge.rewards[0], experience.tracks, edge.state
    assert isinstance(reward, BounceReward) and edge.below
    old = previous.model if previous and isinstance(previous.model, ContactPlanner) else None
    normal, tangent = reward.contact.normal, reward.contact.tangent

    horizon = horizon_for(edge.num_actions)
    dynamics = _dynamics_of(task, experience, edge.tail, horizon, old.dynamics if old else None)

    arrival = straight_arrival(edge, state, experience.resp, tracks)
    approaches = find_approaches(experience, arrival, reward)
    old_net = old.arrival.net if old else None
    arrival.net = fit_arrival_net(experience, arrival, approaches, old_net, task.rng)

    tail, drives = tracks.position(edge.tail), edge.below.modes.velocities
    drive = np.where(experience.choices[:, None] >= 0, drives[experience.choices], 0)
    pushes = dynamics.within_limits(tail, drive) @ tangent
    deft = is_deft(tracks.path(edge.tail), tracks.starts, reward.contact)
    outcome = fit_outcome(tail @ tangent, pushes, approaches, reward, deft)
    bounces = approaches.steps[approaches.modes >= 0]
    station = float(np.median((tail[bounces] if len(bounces) else tail) @ normal))
    # The game may not allow a mode just now. A bounce to the same side is then the next best.
    credit = (np.eye(len(edge.rewards)) + (reward.sides[:, None] == reward.sides)) / 2
    if deft:  # each mode is within reach, and worth a smaller margin
        credit = DEFT_CREDIT * np.eye(len(edge.rewards))

    model, aims = ContactPlanner(len(edge.rewards)), Aims(credit, drives, station)
    model.setup(experience.states.shape[1], dynamics, arrival, outcome, aims)
    return MultiOption.of(model)
