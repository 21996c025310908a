"""Asking for options, counting how often their own rewards are paid, and comparing with chance."""

import numpy as np

from changepoint.interaction import Evidence, trial_evidence
from options.edge import Tally
from options.models.motion_planner import HOLD
from options.multi_option import MultiOption
from options.proxy import ProxyEnvironment
from options.task import EdgeTask, Trial
from rewards import BlockReward

WALL_MARGIN = 2.0
"""Pixels from the ends of its range within which an object is against a wall."""
MOTION_TRIALS = 20
LOOKS = 3
"""Times that an undecided test by intervention goes back for more trials."""
CONTROL_STEPS = 800


def try_options(task: EdgeTask, options: MultiOption, steps: int, since: int = 0) -> list[Tally]:
    """Spend up to `steps` to measure finished options, which `task.trials[since:]` are of."""
    reward = task.edge.rewards[0]
    if task.edge.below:
        task.play(options, steps)
    else:
        _try_motion_options(task, options, steps)
    trials = task.trials[since:]
    if isinstance(reward, BlockReward):
        return [tally_hits(task.trials, reward.span)]
    return [
        Tally(
            len(own),
            sum(t.payoff > 0 for t in own),
            sum(t.mode >= 0 for t in own) if task.edge.below else None,
        )
        for option in range(options.num_options)
        for own in [[trial for trial in trials if trial.option == option]]
    ]


def tally_hits(trials: list[Trial], span: float) -> Tally:
    """Of an option with a target. A success is a hit on that very block."""
    if not trials:
        return Tally(0, 0)
    distances = span * (1 - np.array([(trial.payoff, trial.chance) for trial in trials]))
    means = distances.mean(axis=0).tolist()
    return Tally(len(trials), int((distances[:, 0] < 1e-6).sum()), None, *means)


def intervene(task: EdgeTask, steps: int) -> Evidence:
    """Do the edge's options bring about what they are asked for more often than chance?

    The trials so far count. While they leave the answer open, up to `steps` more are spent.
    """
    edge, control = task.edge, []
    for left in range(LOOKS, -1, -1):
        if edge.targets is not None:
            control = [trial.chance for trial in task.trials]
        elif not edge.below:  # every step shows one of the modes
            control = [1 / len(edge.rewards)] * len(task.trials)
        elif left:  # a contact of any mode is a success for one of the options
            share = min(steps // (left + 1), CONTROL_STEPS)
            control += [(t.mode >= 0) / len(edge.rewards) for t in task.play_at_random(share)]
            steps -= share
        evidence = trial_evidence(np.array([t.payoff for t in task.trials]), np.array(control))
        if evidence.significant or not left:
            break
        try_options(task, edge.trained_options, steps // left)
        steps -= steps // left
    return evidence


def _try_motion_options(task: EdgeTask, options: MultiOption, steps: int) -> None:
    """Hold options for `HOLD` steps each, until each has had `MOTION_TRIALS` or `steps` are spent.

    A hold is a trial if the mode's own motion would keep the object away from the walls. That is
    decided before it starts.
    """
    edge, path = task.edge, task.watcher.tracks().path(task.edge.head)
    low, high = np.nanquantile(path, [0.005, 0.995], axis=0)
    velocities = edge.modes.velocities
    free = np.abs(velocities).max(axis=0) > edge.modes.rest_speed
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
            task.trials.append(Trial(int(option), int(option) if reward else -1, reward))


def _hold(env: ProxyEnvironment, options: MultiOption, steps: int) -> float | None:
    """The last step's reward, or None if the game ended first."""
    state, _ = env.reset()
    for _ in range(steps):
        action = options.determine_action(state, env.resp).actions[env.option, 0]
        state, reward, terminated, truncated, _ = env.step(action)
        if terminated or truncated:
            return None
    return reward
