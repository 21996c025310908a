"""Trying actions, and then options, from rest."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from changepoint.hops import SPANS
from options.kinds.hop.planner import fit_hops, hop_reward
from options.kinds.motion.settings import MotionSettings
from options.play.monitor import Trial
from options.training.task import EdgeTask
from rewards.hop_reward import REST
from rollouts.envs.collector import Transition, collect_episode

PATIENCE = 100
"""Steps of waiting for rest after which a random action is held, as a game may need to go on."""
TRIES = 10
"""The most times that the planner tries each action."""

Act = Callable[[np.ndarray], int]
"""Gives the action for a state."""


def try_actions(task: EdgeTask, steps: int) -> None:
    """Hold each action in turn from rest, for the longest span. `fit_hops` reads the steps."""
    idle = int(fit_hops(task).values[REST].argmax())
    order = [a for _ in range(TRIES) for a in task.rng.permutation(task.edge.num_actions).tolist()]
    rests = _rests(task, _always(idle), steps - SPANS[-1])
    for action, _ in zip(order, rests, strict=False):
        _hold(task, REST, _always(action), SPANS[-1])


def try_hops(task: EdgeTask, steps: int) -> None:
    """Make trials of the options, until there are enough or `steps` are spent.

    A trial waits for the head to rest, and only then draws its option, from all alike. So nothing
    that the head would have done anyway can depend on the option.
    """
    edge, reward = task.edge, hop_reward(task.edge)
    num_trials = task.settings[MotionSettings].trials * len(edge.rewards)

    def act(option: int, state: np.ndarray) -> int:
        return edge.trained_options.determine_action(state, task.resp).actions[option, 0]

    rests = _rests(task, partial(act, REST), steps - reward.span)
    for _ in zip(range(num_trials), rests, strict=False):
        option = int(task.rng.integers(len(edge.rewards)))
        last = _hold(task, option, partial(act, option), reward.span)
        mode = -1 if task.game.over else last.info["mode"]
        task.trials.append(Trial(option, mode, last.reward))


def _rests(task: EdgeTask, idle: Act, steps: int) -> Iterator[None]:
    """Idle for at least a step and until the head is at rest, and then yield, again and again.

    It ends once `steps` are spent, whether here or by the caller.
    """
    reward, end, waited = hop_reward(task.edge), task.ledger.spent + steps, 0
    while (left := end - task.ledger.spent) > 0:
        if waited == PATIENCE:
            action = int(task.rng.integers(task.edge.num_actions))
            _hold(task, REST, _always(action), min(reward.span, left))
            waited = 0
            continue
        _hold(task, REST, idle, 1)
        waited += 1
        recent = reward.get_trajectories(task.executor.history.seen_by(reward))
        if reward.can_begin(recent) and not task.game.over:
            waited = 0
            yield


def _hold(task: EdgeTask, option: int, act: Act, steps: int) -> Transition:
    """Play one episode of an option for up to `steps`, and give its last step."""
    task.tracked.reset()
    *_, last = collect_episode(task.environment(option), act, steps)
    return last


def _always(action: int) -> Act:
    return lambda state: action
