"""Learning action values while playing, from a start on all the steps that the run already has."""

import numpy as np

from options.learners.settings import ValueSettings
from options.learners.values.net import Encoder, ValueNet
from options.learners.values.q_lambda import QTrainer, Replay, start_weights
from options.play.monitor import Command
from options.training.task import EdgeTask
from rollouts.edges import ACTION
from rollouts.envs.collector import collect

SCALE_SAMPLE = 4000
"""The latest steps, from which the net's inputs get their mean and spread."""


class ValueLearner:
    """Plays `task`'s game with a `ValueNet` that it trains, for `steps` steps in all.

    It explores by holding one of the chain's options for a heavy-tailed time.
    """

    def __init__(
        self, task: EdgeTask, net: ValueNet, replay: Replay, steps: int, played: int
    ) -> None:
        self._task, self._net, self._replay = task, net, replay
        self._steps, self._played, self._own = steps, played, task.settings[ValueSettings]
        self._trainer = QTrainer(net.weights, task.rng, self._own)
        self._moves = _option_of_each_action(task)
        self._rewarded = bool(replay.rewards.any())

    @classmethod
    def start(cls, task: EdgeTask, steps: int, played: int = 0) -> "ValueLearner":
        """Fit a new net to the run's steps, among them any `played` before an interruption."""
        edge, tracks, rollouts = task.edge, task.data.tracks(), task.data.rollouts()
        net, own = _new_net(task), task.settings[ValueSettings]
        replay = Replay(len(tracks) + steps, len(net.weights["mean"]))
        ends = rollouts.terminated.copy()
        ends[:-1] |= edge.losses(tracks)[1:]
        for states, _ in edge.state.batches(tracks, ()):
            rows = slice(replay.size, replay.size + len(states))
            steps_taken = tracks.actions[rows], rollouts.rewards[rows], ends[rows]
            replay.add(net.inputs(states), *steps_taken, ~tracks.starts[rows])
        learner = cls(task, net, replay, steps, played)
        earlier = min(len(tracks) - played, 4 * steps) * own.earlier_replay_ratio
        for _ in range(
            (earlier + played * own.replay_ratio) // (own.train_every * own.replay_ratio)
        ):
            learner._trainer.train(replay, own.train_every * own.replay_ratio)
        return learner

    def snapshot(self) -> ValueNet:
        """The net as it is now, with its weights averaged."""
        model = ValueNet(1, self._task.settings)
        weights = {name: values.copy() for name, values in self._trainer.average.items()}
        model.setup(int(self._task.resp.sum()), self._net.encoder, weights)
        return model

    def play(self, steps: int) -> list[float]:
        """Play and train, from a new game on. Returns the scores of the games that ended."""
        task, game, own, scores = self._task, self._task.game, self._own, []
        self._held = 0
        if steps:
            task.tracked.restart()
        for step in collect(task.tracked, self._act, steps):
            ends = step.terminated or task.executor.monitor.lost or game.lives < self._lives
            self._replay.add(self._inputs, step.info["action"], step.reward, ends, game.steps > 1)
            self._rewarded |= step.reward != 0
            if step.done:
                scores.append(game.score)
            self._played += 1
            if self._played % own.train_every == 0 and self._rewarded:
                pace = min(1, 0.1 + 2 * (1 - self._played / self._steps))
                self._trainer.train(self._replay, own.train_every * own.replay_ratio, pace)
        return scores

    def _act(self, frame: np.ndarray) -> Command:
        task, own = self._task, self._own
        self._inputs = self._net.inputs(task.executor.state()[0][None])
        self._lives = task.game.lives
        left = 1 - self._played / self._steps / own.epsilon_share
        epsilon = max(own.first_epsilon * left, own.last_epsilon) if self._rewarded else 1
        if not self._held and task.rng.random() < epsilon:
            self._held, self._random = min(task.rng.zipf(2), own.max_hold), self._random_command()
        if not self._held:
            return Command(None, int(self._net.values(self._inputs).argmax()))
        self._held -= 1
        return self._random

    def _random_command(self) -> Command:
        """An option of any edge. That of the lowest is any of the actions that make it."""
        rng = self._task.rng
        if edge := rng.choice(np.array([None, *self._task.edge.lower_edges()[1:]])):
            return Command(edge.name, int(rng.integers(edge.num_choices)))
        mode = rng.choice(np.unique(self._moves))
        return Command(None, int(rng.choice(np.flatnonzero(self._moves == mode))))


def _new_net(task: EdgeTask) -> ValueNet:
    """With a planner's forecasts, it starts from the belief that a miss costs a reward."""
    own, encoder, moves = task.settings[ValueSettings], _encoder(task), _option_of_each_action(task)
    sample = task.edge.state.of(task.data.tracks()[-SCALE_SAMPLE:])[0]
    weights = start_weights(encoder(sample), moves, task.rng, own.hidden)
    if encoder.planner:
        risks = np.eye(task.edge.stack()[0].num_choices)[:, moves]
        chances = slice(-len(risks), None)
        weights["prior"][chances] = own.miss_cost * weights["spread"][chances, None] * risks
    net = ValueNet(1, task.settings)
    net.setup(sample.shape[1], encoder, weights)
    return net


def _encoder(task: EdgeTask) -> Encoder:
    state, resp, (lowest, *above) = task.edge.state, task.resp, task.edge.lower_edges()
    names = sorted(
        (name for name, form in state.forms if form == "multifull"), key=lowest.head.__ne__
    )
    objects = [
        state.columns(resp, (name, "multifull")).reshape(state.num_stack, -1, 3) for name in names
    ]
    counts, planner, columns = np.array([own.shape[1] for own in objects]), None, np.empty(0, int)
    for edge in above:
        if not planner and edge.below is lowest and (found := edge.kind.forecaster(edge)):
            planner = found.with_settings(task.settings)
            columns = state.columns_of(resp, edge.state)
    return Encoder(
        np.concatenate(objects, axis=1),
        np.repeat(np.cumsum(counts > 1) * (counts > 1), counts),
        state.columns(resp, (ACTION, "last_action"), *task.config.parts).ravel(),
        np.array(task.data.objects.sizes[lowest.head], np.float32),
        columns,
        planner,
        task.settings[ValueSettings],
    )


def _option_of_each_action(task: EdgeTask) -> np.ndarray:
    """(actions,): the lowest edge's commonest mode two steps after each action begins."""
    lowest, tracks = task.edge.stack()[0], task.data.tracks()
    shown, actions = lowest.rewards[0].changes_in(tracks)[2:], tracks.actions[:-2]
    held = (actions == tracks.actions[1:-1]) & (shown >= 0)
    counts = np.zeros((lowest.state.num_actions, len(lowest.rewards)))
    np.add.at(counts, (actions[held], shown[held]), 1)
    return counts.argmax(axis=1)
