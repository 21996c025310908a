"""Learning action values while playing, from a start on all the steps that the run already has."""

import numpy as np

from options.agent.settings import ValueSettings
from options.agent.values.features import PLAYER_FEATURES
from options.agent.values.mirrors import find_mirrors, useful_views
from options.agent.values.net import ValueNet, choose_among
from options.agent.values.q_lambda import QTrainer
from options.agent.values.replay import STEP, VISIT_CELLS, Replay, Signals, action_effects
from options.agent.values.setup import new_values, value_state
from options.agent.values.shared_options import SharedOptions
from options.multi_option import MultiOption
from options.play.monitor import Command
from options.play.usage import Usage
from options.state import BATCH
from options.training.shared import SharedEdge
from options.training.task import EdgeTask
from rollouts.envs.collector import collect
from rollouts.scenes import Scenes


class ValueLearner:
    """Plays `task`'s game with values that it trains, for `steps` steps in all.

    It begins by fitting the run's steps so far, among them any `played` before an interruption.
    It explores by holding an action, or an option of the chain, for a heavy-tailed time. The
    options of the `events` learn from the same steps, explore too, and once kept may be chosen.
    If the task's own edge is among those, its option plays in place of the values of the score.
    """

    def __init__(
        self, task: EdgeTask, events: list[SharedEdge], steps: int, played: int = 0
    ) -> None:
        self._task, self._steps, self._played = task, steps, played
        own = self._own = task.settings[ValueSettings]
        self._state, tracks = value_state(task), task.data.tracks()
        self._frame_size = task.data.objects.frame_size(task.game.spaces)
        earlier = self._earlier_steps()
        self._values = new_values(
            task, self._state, action_effects(earlier, self._state.num_actions)
        )
        capacity = max(min(len(tracks) + steps, own.replay_steps), 2 * BATCH + 2)
        self._replay = Replay(capacity, PLAYER_FEATURES + len(self._values.encoder.mean), own)
        done = 0
        for states, resp in self._state.batches(tracks, ()):
            self._replay.add(self._values.encoder(states), earlier[done : done + len(states)])
            done, self._num_inputs = done + len(states), int(resp.sum())
        self._trainer = QTrainer(self._values.weights, task.rng, own)
        self._mirrors, self._next_views = {}, 0
        # What a planner would forecast in a mirror cannot be known, nor a user's own parts.
        if not (self._values.encoder.planner or task.config.parts):
            first = slice(task.budget.max_control_steps)
            inputs = self._values.encoder(self._state.of(tracks[first])[0])
            self._mirrors = find_mirrors(inputs, earlier[first], self._state.num_actions, own)
        self._options = SharedOptions(self._replay, self._state.num_actions, task.rng, own)
        self._take_up(events)
        self._held = self._dry = self._saved_trials = 0
        self._step = np.zeros(1, STEP)
        samples = (len(tracks) - played) * own.earlier_replay_ratio
        self._train((samples + played * own.replay_ratio) // (own.train_every * own.replay_ratio))
        if played >= steps:  # an interruption came at the very end
            self._hand_over_options()

    def snapshot(self) -> MultiOption:
        """The net as it is now, with its weights averaged, and with the options that are kept."""
        options = self._options
        kept = {slot: one.edge.name for slot, one in enumerate(options.slots) if one and one.kept}
        worths = {name: float(options.worths[slot]) for slot, name in kept.items()}
        agent = self._model([0, *(1 + slot for slot in kept)], worths)
        agent.model.shares = self._usage.shares(kept.values())
        return agent

    def _model(self, layers: list[int], worths: dict[str, float] | None = None) -> MultiOption:
        model = ValueNet(1, self._task.settings)
        model.setup(self._num_inputs, self._values.select(layers), worths)
        return MultiOption.of(model, self._state)

    def _take_up(self, events: list[SharedEdge]) -> bool:
        """Learn the options of these edges from now on. Returns whether any is new."""
        self._events = events
        task, options = self._task, self._options
        if new := options.take_up(events, task.data.tracks()):
            self._trainer.reset_options(new)
        self._usage = Usage()
        self._is_kept = np.array([bool(one and one.kept) for one in options.slots])
        edges = [one and one.edge for one in options.slots]
        self._own_slot = edges.index(task.edge) if task.edge in edges else None
        return bool(new)

    def play(self, steps: int, events: list[SharedEdge]) -> list[float]:
        """Play and train. Returns the scores of the games that ended.

        A game in which nothing has happened for long is given up.
        """
        task, game, own, scores = self._task, self._task.game, self._own, []
        self._train(own.option_spells * self._take_up(events))
        task.use(self.snapshot())
        for step in collect(task.tracked, self._act, steps):
            lost = game.lives < self._lives
            self._step["action"], self._step["reward"] = step.info["action"], step.reward
            self._step["ends"] = step.terminated or task.executor.monitor.lost
            self._step["ends_game"] = step.terminated
            self._step["loses_life"], self._step["follows"] = lost, game.steps > 1
            self._replay.add(self._inputs, self._step)
            self._usage.add(self._running, step.reward)
            self._played += 1
            is_paid = step.reward and self._replay.scale.events(step.reward)
            self._dry = 0 if is_paid or lost or step.done else self._dry + 1
            if game.over or self._dry >= own.patience:
                scores.append(game.score)
            if self._dry >= own.patience:
                task.tracked.restart()
                self._dry = 0
            if self._played % own.train_every == 0:
                self._train(own.first_spells if self._played <= own.first_steps else 1)
        task.executor.monitor.called = None
        self._update()
        self._hand_over_options()
        return scores

    def _hand_over_options(self) -> None:
        """Give each edge of events its option as it is now."""
        for slot, one in enumerate(self._options.slots):
            if one:
                one.options = self._model([1 + slot])

    def _update(self) -> Signals:
        """Bring the options up to date. Returns `Replay.signals`."""
        own, done = self._own, self._played / self._steps
        signals = self._replay.signals(own.novelty * max(1 - done / own.novelty_share, 0))
        self._options.update(signals.rewards, done)
        if (trials := sum(len(one.trials) for one in self._events)) != self._saved_trials:
            self._saved_trials = trials
            self._task.checkpoint(None)
        return signals

    def _train(self, spells: int) -> None:
        own, done = self._own, self._played / self._steps
        if self._played >= self._next_views:
            self._next_views = self._played + self._replay.size // 2
            num_actions = self._state.num_actions
            self._trainer.show(useful_views(self._replay, num_actions, self._mirrors, own))
        signals = self._update()
        discount = float(
            np.interp(done, (0, own.discount_share), (own.first_discount, own.discount))
        )
        rate = own.learning_rate * min(1, own.last_rate + 2 * (1 - done))
        weights = self._options.loss_weights(self._task.edge)
        for _ in range(spells):
            samples = own.train_every * own.replay_ratio
            self._trainer.train(self._replay, signals, samples, discount, rate, weights)

    def _act(self, frame: np.ndarray) -> Command:
        task, own, rng = self._task, self._own, self._task.rng
        self._inputs, self._lives = (
            self._values.encoder(task.executor.state()[0][None]),
            task.game.lives,
        )
        scene = task.executor.history.tracker.scene
        assert scene
        self._locate(scene, self._step)
        self._options.observe(scene)
        self._running: str | None = None
        task.executor.monitor.called = None
        values, done = self._values.layers(self._inputs), self._played / self._steps
        has_trials = self._options.slots and self._own_slot is None
        if has_trials and (action := self._options.explore(values[0])) is not None:
            task.executor.monitor.called = self._options.exploring
            return Command(None, action)
        early = max(1 - done / own.epsilon_share, 0)
        if not self._held and rng.random() < max(own.first_epsilon * early, own.last_epsilon):
            longest = own.first_hold if early else own.last_hold
            self._held = min(rng.zipf(own.first_zipf if early else own.last_zipf), longest)
            self._random = self._random_command()
        if self._held:
            self._held -= 1
            return self._random
        if self._own_slot is not None:
            task.executor.monitor.called = task.edge.name
            return Command(None, int(values[0, 1 + self._own_slot].argmax()))
        acting, calls = choose_among(values, self._options.worths * self._is_kept, own)
        action = int(acting.argmax())
        if calls[0, action] >= 0 and (called := self._options.slots[calls[0, action]]):
            self._running = task.executor.monitor.called = called.edge.name
        return Command(None, action)

    def _random_command(self) -> Command:
        """An action of the game, or an option of any edge above the lowest."""
        rng = self._task.rng
        edges = [None, *self._task.edge.lower_edges()[1:]]
        if edge := edges[rng.integers(len(edges))]:
            return Command(edge.name, int(rng.integers(edge.num_choices)))
        return Command(None, int(rng.integers(self._state.num_actions)))

    def _earlier_steps(self) -> np.ndarray:
        tracks, rollouts = self._task.data.tracks(), self._task.data.rollouts()
        assert tracks.scenes
        steps = np.zeros(len(tracks), STEP)
        steps["action"], steps["reward"] = rollouts.actions, rollouts.rewards
        steps["ends"], steps["follows"] = rollouts.terminated, ~rollouts.starts
        steps["ends_game"] = rollouts.terminated
        steps["ends"][:-1] |= self._task.edge.losses(tracks)[1:]
        steps["loses_life"][1:] = (np.diff(rollouts.lives) < 0) & steps["follows"][1:]
        self._locate(tracks.scenes, steps)
        return steps

    def _locate(self, scenes: Scenes, steps: np.ndarray) -> None:
        """Note in `STEP` (N,) how the player moved, and where it is."""
        player, cells = scenes.instances[:, 0], 0
        for axis, name in enumerate(("row", "col")):
            steps["move"][:, axis] = player[f"{name}_velocity"] + scenes.camera[:, axis]
            cell = player[name] * (VISIT_CELLS / self._frame_size[axis])
            cells = cells * VISIT_CELLS + np.minimum(np.abs(cell), VISIT_CELLS - 1).astype(int)
        steps["cell"] = cells
