"""Asking for each option in turn, and counting how often its own reward is paid."""

import numpy as np

from options.edge import Tally
from options.models.motion_planner import HOLD
from options.multi_option import MultiOption
from options.proxy import ProxyEnvironment
from options.task import EdgeTask

WALL_MARGIN = 2.0
"""Pixels from the ends of its range within which an object is against a wall."""
MOTION_TRIALS = 20


def try_contact_options(task: EdgeTask, options: MultiOption, steps: int) -> list[Tally]:
    """Spend `steps` on options drawn at random. A trial is an episode that came to its end."""
    asked, shown = np.array(task.play(options, steps), int).reshape(-1, 2).T
    return [
        Tally(len(modes), int((modes == option).sum()), int((modes >= 0).sum()))
        for option in range(options.num_options)
        for modes in [shown[asked == option]]
    ]


def try_motion_options(task: EdgeTask, options: MultiOption, steps: int) -> list[Tally]:
    """Hold options for `HOLD` steps each, until each has had `MOTION_TRIALS` or `steps` are spent.

    A hold is a trial if the mode's own motion would keep the object away from the walls. That is
    decided before it starts.
    """
    experience = task.experience()
    edge, path = task.edge, experience.tracks.path(task.edge.head)
    low, high = np.nanquantile(path, [0.005, 0.995], axis=0)
    velocities = edge.rewards[0].modes.velocities
    free = np.abs(velocities).max(axis=0) > edge.rewards[0].modes.rest_speed
    environments = [task.environment(option) for option in range(options.num_options)]
    outcomes: list[list[float]] = [[] for _ in environments]
    for _ in range(steps // HOLD):
        if min(map(len, outcomes)) >= MOTION_TRIALS:
            break
        environments[0].reset()
        ends = task.position(edge.head) + np.stack([0 * velocities, HOLD * velocities])
        inside = (ends > low + WALL_MARGIN) & (ends < high - WALL_MARGIN)
        has_room = inside[..., free].all(axis=(0, 2))
        wanted = [o for o in np.flatnonzero(has_room).tolist() if len(outcomes[o]) < MOTION_TRIALS]
        if wanted:
            option, hold = task.rng.choice(wanted), HOLD
        else:  # move on to somewhere else
            option, hold = task.rng.integers([0, 1], [len(environments), HOLD + 1])
        reward = _hold(environments[option], options, int(hold))
        if wanted and reward is not None:
            outcomes[option].append(reward)
    return [Tally(len(paid), int(sum(paid))) for paid in outcomes]


def _hold(env: ProxyEnvironment, options: MultiOption, steps: int) -> float | None:
    """The last step's reward, or None if the game ended first."""
    state, _ = env.reset()
    for _ in range(steps):
        action = options.determine_action(state, env.resp).actions[env.option, 0]
        state, reward, terminated, truncated, _ = env.step(action)
        if terminated or truncated:
            return None
    return reward
