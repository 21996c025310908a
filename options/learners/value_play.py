"""Learning action values while playing, from a start on all the steps that the run already has."""

import numpy as np

from options.learners.q_lambda import QTrainer, Replay, start_weights
from options.learners.shot_play import borrow_planner
from options.models.value_net import Encoder, ValueNet
from options.task import EdgeTask
from rewards.bounce_reward import losses
from rollouts.edges import ACTION

ROUND = 200
"""Steps between two spells of training."""
REPLAYS = 64
"""Steps fitted for each step played."""
EARLIER_REPLAYS = 24
"""The same, for the steps that were played before."""
EXPLORING = (0.15, 0.003)
"""The chance that a step begins an excursion: at first, and from 40% of the way on."""
MAX_EXCURSION = 150
MISS_PRICE = 1.0
"""What the net first takes a miss to cost, in rewards."""
CHUNK = 4000


class ValuePlayer:
    """Plays `task`'s game with a `ValueNet` that it trains, for `steps` steps in all.

    It explores by excursions: one option of the chain, held for a heavy-tailed time.
    """

    def __init__(self, task: EdgeTask, steps: int, played: int = 0) -> None:
        """Steps that were `played` before an interruption are among the run's, and are replayed."""
        self._task, self._steps, self._played = task, steps, played
        edge, tracks, rollouts = task.edge, task.watcher.tracks(), task.watcher.rollouts()
        state, resp = task.executor.state(edge)
        encoder = _encoder(task, resp)
        self._moves = _option_of_each_action(task)
        sample = edge.state.of(tracks[-CHUNK:])[0]
        weights = start_weights(encoder(sample), self._moves, task.rng)
        if encoder.planner:
            chances = slice(-encoder.planner.dynamics.num_choices, None)
            risks = np.eye(encoder.planner.dynamics.num_choices)[:, self._moves]
            weights["prior"][chances] = MISS_PRICE * weights["spread"][chances, None] * risks
        self._net = ValueNet(1)
        self._net.setup(len(state), encoder, weights)

        self._replay = Replay(len(tracks) + steps, len(self._net.weights["mean"]))
        ends = rollouts.terminated.copy()
        if rally := edge.rally:
            ends[:-1] |= losses(tracks.path(rally.head), tracks.starts, rally.contact)[1:]
        for first in range(0, len(tracks), CHUNK):
            lead, rows = min(first, edge.state.memory), slice(first, first + CHUNK)
            inputs = self._net.inputs(edge.state.of(tracks[first - lead : rows.stop])[0][lead:])
            self._replay.add(
                inputs,
                tracks.actions[rows],
                rollouts.rewards[rows],
                ends[rows],
                ~tracks.starts[rows],
            )
        self._rewarded = bool(rollouts.rewards.any())
        self._trainer = QTrainer(self._net.weights, task.rng)
        replays = min(len(tracks) - played, 4 * steps) * EARLIER_REPLAYS + played * REPLAYS
        for _ in range(replays // (ROUND * REPLAYS)):
            self._trainer.train(self._replay, ROUND * REPLAYS)

    def snapshot(self) -> ValueNet:
        """The net as it is now, with its weights averaged."""
        assert self._net.num_inputs
        model, weights = ValueNet(1), {k: v.copy() for k, v in self._trainer.average.items()}
        model.setup(self._net.num_inputs, self._net.encoder, weights)
        return model

    def play(self, steps: int) -> list[float]:
        """Play and train, from a new game on. Returns the scores of the games that ended."""
        task, game, executor = self._task, self._task.game, self._task.executor
        scores, left, level, choice = [], 0, None, 0
        for step in range(steps):
            if game.over or not step:
                task.new_game()
            inputs = self._net.inputs(executor.state(task.edge)[0][None])
            if not left and task.rng.random() < self._exploring():
                left = min(task.rng.zipf(2), MAX_EXCURSION)
                level = task.rng.choice(np.array([None, *task.edge.stack()[1:-1]]))
                choice = int(task.rng.integers(level.num_choices)) if level else self._any_action()
            if left:
                action, left = executor.carry_out(choice, level), left - 1
            else:
                action = executor.carry_out(int(self._net.values(inputs).argmax()), None)
            lives, follows = game.lives, game.steps > 0
            game.step(action)
            executor.observe(game.frame)
            ends = game.terminated or executor.lost or game.lives < lives
            self._replay.add(inputs, action, game.reward, ends, follows)
            self._rewarded |= game.reward != 0
            scores += [game.score] * game.over
            self._played += 1
            if self._played % ROUND == 0 and self._rewarded:
                pace = min(1, 0.1 + 2 * (1 - self._played / self._steps))
                self._trainer.train(self._replay, ROUND * REPLAYS, pace)
        return scores

    def _exploring(self) -> float:
        first, last = EXPLORING
        return max(first * (1 - self._played / self._steps / 0.4), last) if self._rewarded else 1

    def _any_action(self) -> int:
        """A motion option, and then any of the actions that make it."""
        rng = self._task.rng
        return int(rng.choice(np.flatnonzero(self._moves == rng.choice(np.unique(self._moves)))))


def _encoder(task: EdgeTask, resp: np.ndarray) -> Encoder:
    edge, state = task.edge, task.edge.state
    own = edge.stack()[0].head
    names = sorted((name for name, form in state.forms if form == "multifull"), key=own.__ne__)
    objects = [
        state.columns(resp, (name, "multifull")).reshape(state.num_stack, -1, 3) for name in names
    ]
    counts = np.array([columns.shape[1] for columns in objects])
    planner, columns = borrow_planner(task) or (None, np.empty(0, int))
    return Encoder(
        np.concatenate(objects, axis=1),
        np.repeat(np.cumsum(counts > 1) * (counts > 1), counts),
        state.columns(resp, (ACTION, "last_action"), *task.settings.extra_parts).ravel(),
        np.array(task.watcher.objects.sizes[own], np.float32),
        planner,
        columns,
    )


def _option_of_each_action(task: EdgeTask) -> np.ndarray:
    """(actions,): the motion mode that most often shows two steps after each action begins."""
    lowest, tracks = task.edge.stack()[0], task.watcher.tracks()
    reward = lowest.rewards[0]
    shown = reward.changes_in(tracks)[2:]
    actions = tracks.actions[:-2]
    held = (actions == tracks.actions[1:-1]) & (shown >= 0)
    counts = np.zeros((lowest.state.num_actions, len(lowest.rewards)))
    np.add.at(counts, (actions[held], shown[held]), 1)
    return counts.argmax(axis=1)
