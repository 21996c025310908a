"""Learning action values while playing, from a start on all the steps that the run already has."""

import numpy as np

from options.agent.settings import ValueSettings
from options.agent.values.features import PLAYER_FEATURES
from options.agent.values.mirrors import find_mirrors, useful_views
from options.agent.values.net import ValueNet
from options.agent.values.q_lambda import QTrainer
from options.agent.values.replay import STEP, VISIT_CELLS, Replay, Signals, action_effects
from options.agent.values.setup import new_encoder, new_net, value_state
from options.agent.values.shared_options import SharedOptions
from options.multi_option import MultiOption
from options.play.monitor import Command
from options.state import BATCH
from options.training.shared import SharedEdge
from options.training.task import EdgeTask
from rewards.event_evidence import lost_lives
from rollouts.envs.collector import collect
from rollouts.scenes import Scenes

TRAIN_EVERY = 256
"""Steps played between two training phases."""
EARLY_STEPS = 10_000
"""For so many steps at first, when all is new, each training phase is done twice."""
EARLIER_REPLAY_RATIO = 16
"""Samples fitted, before any play, for each step that the run already had."""
NEW_OPTION_PHASES = 6
"""Extra training phases after an option is added to the net."""
FIRST_DISCOUNT = 0.97
"""The discount of the score at first, from which it rises linearly to `values.discount`."""
DISCOUNT_SHARE = 0.5
"""The share of the steps over which the discount rises."""
LAST_RATE = 0.1
"""The learning rate at the last step, as a share of `values.learning_rate`."""
NOVELTY_SHARE = 0.7
"""The share of the steps over which the bonus for rarely visited places fades to 0."""
FIRST_EPSILON = 0.2
"""The chance that a step begins a random hold at first. It falls to `values.last_epsilon`."""
EPSILON_SHARE = 0.15
"""The share of the steps over which epsilon would fall linearly to 0."""
EARLY_HOLDS = 1.7, 60
"""The Zipf exponent of a random hold's length, and its most steps, while epsilon falls."""
LATE_HOLDS = 2.5, 8
"""The Zipf exponent of a random hold's length, and its most steps, once epsilon has fallen."""


class ValueLearner:
    """Plays `task`'s game with a value net that it trains, for `steps` steps in all.

    It begins by fitting the run's steps so far, among them any `played` before an interruption.
    It explores by holding an action, or an option of the chain, for a heavy-tailed time. The
    options of the `events` learn from the same steps, and play only in their trials.
    If the task's own edge is among the events, its option plays in place of the score's values.
    """

    def __init__(
        self, task: EdgeTask, events: list[SharedEdge], steps: int, played: int = 0
    ) -> None:
        self._task, self._steps, self._played = task, steps, played
        config = self._config = task.settings[ValueSettings]
        self._state = value_state(task)
        self._frame_size = task.data.objects.frame_size(task.game.spaces)
        self._encoder = new_encoder(task, self._state)
        tracks = task.data.tracks()
        num_actions = self._state.num_actions

        capacity = max(min(len(tracks) + steps, config.replay_steps), 2 * BATCH + 2)
        self._replay = Replay(capacity, PLAYER_FEATURES + len(self._encoder.mean), config)
        earlier = self._load_replay()

        self._mirrors, self._next_views = {}, 0
        if not task.config.parts:  # how a user's own parts look in a mirror is not known
            first = slice(task.budget.max_control_steps)
            inputs = self._encoder(self._state.of(tracks[first])[0])
            self._mirrors = find_mirrors(inputs, earlier[first], num_actions)

        net = new_net(task, self._encoder, action_effects(earlier, num_actions))
        self._trainer = QTrainer(net, task.rng, config)
        self._options = SharedOptions(self._replay, num_actions, task.rng, config)
        self._take_up(events)
        self._held = self._idle_steps = self._saved_trials = 0
        self._step = np.zeros(1, STEP)
        samples = (len(tracks) - played) * EARLIER_REPLAY_RATIO + played * config.replay_ratio
        self._train(samples // (TRAIN_EVERY * config.replay_ratio))
        if played >= steps:  # an interruption came at the very end
            self._hand_over_options()

    def snapshot(self, head: int = 0) -> MultiOption:
        """The net as it is now, with its weights averaged, as a model that acts by one head: 0 for
        the score, and 1 + k for the option in slot k."""
        model = ValueNet(1, self._task.settings)
        model.setup(self._num_inputs, self._encoder, self._trainer.acting_net([head]))
        return MultiOption.of(model, self._state)

    def _load_replay(self) -> np.ndarray:
        """Fill the replay with all the run's steps, as the tracks show them now: a review of the
        objects may have corrected those. Returns their `STEP` (N,)."""
        steps = self._earlier_steps()
        self._replay.clear()
        for states, resp in self._state.batches(self._task.data.tracks(), ()):
            self._replay.add(self._encoder(states), steps[self._replay.added :][: len(states)])
            self._num_inputs = int(resp.sum())
        return steps

    def _take_up(self, events: list[SharedEdge]) -> bool:
        """Learn the options of these edges from now on. Returns whether any is new."""
        self._events = events
        task, options = self._task, self._options
        if new := options.take_up(events, task.data.tracks()):
            self._trainer.reset_options(new)
        edges = [one and one.edge for one in options.slots]
        self._trained_slot = edges.index(task.edge) if task.edge in edges else None
        return bool(new)

    def catch_up(self, events: list[SharedEdge]) -> None:
        """Take in what a review has changed: the tracks, and the edges of events."""
        self._load_replay()
        self._train(NEW_OPTION_PHASES if self._take_up(events) else 0)

    def play(self, steps: int) -> list[float]:
        """Play and train. Returns the scores of the games that ended.

        A game in which nothing has happened for long is given up.
        """
        task, game, patience = self._task, self._task.game, self._config.patience
        scores = []
        task.use(self.snapshot())
        for step in collect(task.tracked, self._act, steps):
            lost_life = game.lives < self._lives
            self._step["action"] = step.info["action"]
            self._step["reward"] = step.reward
            self._step["ends"] = step.terminated or task.executor.monitor.lost
            self._step["ends_game"] = step.terminated
            self._step["loses_life"] = lost_life
            self._step["follows"] = game.steps > 1
            self._replay.add(self._inputs, self._step)
            self._played += 1
            is_paid = step.reward and self._replay.scale.events(step.reward)
            self._idle_steps = 0 if is_paid or lost_life or step.done else self._idle_steps + 1
            if game.over or self._idle_steps >= patience:
                scores.append(game.score)
            if self._idle_steps >= patience:
                task.tracked.restart()
                self._idle_steps = 0
            if self._played % TRAIN_EVERY == 0:
                self._train(2 if self._played <= EARLY_STEPS else 1)
        task.executor.monitor.called = None
        self._update()
        self._hand_over_options()
        return scores

    def _hand_over_options(self) -> None:
        """Give each edge of events its option as it is now."""
        for slot, one in enumerate(self._options.slots):
            if one:
                one.options = self.snapshot(1 + slot)

    def _update(self) -> Signals:
        """Bring the options up to date. Returns `Replay.signals`."""
        done = self._played / self._steps
        signals = self._replay.signals(self._config.novelty * max(1 - done / NOVELTY_SHARE, 0))
        self._options.update()
        if (trials := sum(len(one.trials) for one in self._events)) != self._saved_trials:
            self._saved_trials = trials
            self._task.checkpoint(None)
        return signals

    def _train(self, phases: int) -> None:
        """Bring the options and the mirrors up to date, train, and take the new net to act with."""
        config, done = self._config, self._played / self._steps
        if self._played >= self._next_views:
            self._next_views = self._played + self._replay.size // 2
            self._trainer.show(useful_views(self._replay, self._state.num_actions, self._mirrors))
        signals = self._update()
        discount = float(np.interp(done, (0, DISCOUNT_SHARE), (FIRST_DISCOUNT, config.discount)))
        rate = config.learning_rate * min(1, LAST_RATE + 2 * (1 - done))
        weights = self._options.loss_weights(self._task.edge)
        samples = TRAIN_EVERY * config.replay_ratio
        for _ in range(phases):
            self._trainer.train(self._replay, signals, samples, discount, rate, weights)
        self._net = self._trainer.acting_net()

    def _act(self, frame: np.ndarray) -> Command:
        """Follow an option that explores, or else a random hold, or else the greatest value."""
        task, options, monitor = self._task, self._options, self._task.executor.monitor
        self._inputs = self._encoder(task.executor.state()[0][None])
        self._lives = task.game.lives
        scene = task.executor.history.tracker.scene
        assert scene
        self._locate(scene, self._step)
        options.observe(scene)
        monitor.called = None
        values = self._net.predict(self._inputs)
        has_trials = options.slots and self._trained_slot is None
        if has_trials and (action := options.explore(values[0])) is not None:
            monitor.called = options.exploring
            return Command(None, action)
        if command := self._random_hold():
            return command
        if self._trained_slot is not None:
            monitor.called = task.edge.name
            return Command(None, int(values[0, 1 + self._trained_slot].argmax()))
        return Command(None, int(values[0, 0].argmax()))

    def _random_hold(self) -> Command | None:
        """The random command that is being held, if any. A hold begins with the chance epsilon."""
        rng = self._task.rng
        early = max(1 - self._played / self._steps / EPSILON_SHARE, 0)
        if not self._held and rng.random() < max(FIRST_EPSILON * early, self._config.last_epsilon):
            exponent, longest = EARLY_HOLDS if early else LATE_HOLDS
            self._held = min(rng.zipf(exponent), longest)
            self._random = self._random_command()
        if not self._held:
            return None
        self._held -= 1
        return self._random

    def _random_command(self) -> Command:
        """An action of the game, or an option of any edge above the lowest."""
        rng = self._task.rng
        edges = [None, *self._task.edge.lower_edges()[1:]]
        if edge := edges[rng.integers(len(edges))]:
            return Command(edge.name, int(rng.integers(edge.num_choices)))
        return Command(None, int(rng.integers(self._state.num_actions)))

    def _earlier_steps(self) -> np.ndarray:
        """The `STEP` (N,) of all the run's steps so far."""
        tracks, rollouts = self._task.data.tracks(), self._task.data.rollouts()
        assert tracks.scenes
        steps = np.zeros(len(tracks), STEP)
        steps["action"] = rollouts.actions
        steps["reward"] = rollouts.rewards
        steps["follows"] = ~rollouts.starts
        steps["ends"] = steps["ends_game"] = rollouts.terminated
        steps["ends"][:-1] |= self._task.edge.losses(tracks)[1:]
        steps["loses_life"] = lost_lives(rollouts.lives, rollouts.starts)
        self._locate(tracks.scenes, steps)
        return steps

    def _locate(self, scenes: Scenes, steps: np.ndarray) -> None:
        """Fill in, for `STEP` (N,), how the player moved and in which cell of the frame it is."""
        player, cells = scenes.instances[:, 0], 0
        for axis, name in enumerate(("row", "col")):
            steps["move"][:, axis] = player[f"{name}_velocity"] + scenes.camera[:, axis]
            cell = player[name] * (VISIT_CELLS / self._frame_size[axis])
            cells = cells * VISIT_CELLS + np.minimum(np.abs(cell), VISIT_CELLS - 1).astype(int)
        steps["cell"] = cells
