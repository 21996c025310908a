"""A rally in play: noticing a loss, serving, and leaving the loops of a deterministic game."""

from collections import Counter

import numpy as np

from options.approximators.base import OptionModel
from options.approximators.network import NetworkModel
from options.edge import Edge
from options.kinds.bounce.arrival import bounce_reward_of
from options.kinds.bounce.planner import ContactPlanner
from options.kinds.bounce.settings import BounceSettings
from options.play.monitor import Command, Executing, Monitor, Trial
from rollouts.settings import StoredConstant

SERVE_TRIES = StoredConstant("bounce.serve_tries", 16)
"""When a serve is overdue, random actions and the known serve alternate for this many steps
each."""
HIDDEN_SHARE = StoredConstant("bounce.hidden_share", 0.4)
"""A lost head was only hidden if it reappears within this share of its distance to the tail."""
CALM_REPEATS = StoredConstant("bounce.calm_repeats", 2)
"""Repeats of a bounce before a network gets noise, and misses in a row before random offsets."""
LOGIT_NOISE = StoredConstant("bounce.logit_noise", 0.4)
"""Half-width of the uniform noise on a network's logits, for each repeat beyond `CALM_REPEATS`."""
MAX_LOGIT_NOISE = StoredConstant("bounce.max_logit_noise", 2.0)
"""The largest half-width of the noise on a network's logits."""


class BounceMonitor(Monitor):
    """Follows a rally. How a loop is broken depends on the model that is playing.

    | model | when | what changes |
    |---|---|---|
    | the bounce planner | its option fails again in the same bounce | a miss costs less |
    | a planner above that moves the tail itself | a bounce or a miss repeats | random offsets |
    | a network | a bounce repeats several times | its logits get noise |
    """

    lost = False
    is_new_rally = False
    """Whether a lost head has just come back into play, and was not only hidden."""
    _random_option: int | None
    _noise: np.ndarray | None
    _offset: float | None
    _loops: int
    """Bounces of this rally that were just like an earlier one."""
    _random_bounces: int
    """Bounces that are still to be played at a random offset."""
    _repeats: int
    """Earlier bounces of this rally that were just like the last."""
    _failures: int
    """Times that an option has failed again in the last bounce."""

    def __init__(self, edge: Edge, executor: Executing) -> None:
        super().__init__(edge, executor)
        self._loop_offset = edge.settings[BounceSettings].loop_offset
        self._serve_tries = edge.settings.constant(SERVE_TRIES)
        self._hidden_share = edge.settings.constant(HIDDEN_SHARE)
        self._calm_repeats = edge.settings.constant(CALM_REPEATS)
        self._logit_noise = edge.settings.constant(LOGIT_NOISE)
        self._max_logit_noise = edge.settings.constant(MAX_LOGIT_NOISE)
        self._idle_for = bounce_reward_of(edge).contact.lost_after
        """Steps out of play. A head that has not been in play yet cannot be lost."""
        self._depth = np.nan
        """The head's position along the normal of the line of contact."""
        self._has_come = False
        """Whether the head has moved towards the line in this episode."""
        self._lost_at: float | None = None
        """The depth at which the head was last seen, from a loss until it is back in play."""
        self._misses = 0
        """Times in this game that the head was lost on the tail's side."""
        self._misses_in_a_row = 0
        self._asked: int | None = None
        self._failed_in: Counter[bytes] = Counter()
        self._begin_rally()

    def observe(self) -> None:
        self._check_for_loss()
        self.is_new_rally = False
        if self._lost_at is not None and not self._idle_for and not self.lost:
            self.is_new_rally = not self._was_hidden(self._lost_at)
            self._lost_at = None
        if self.is_new_rally:
            self._begin_rally()
        if self.mode >= 0:
            self._count_bounce()
        self._asked = None

    def act(self, command: Command) -> Command:
        self._asked = command.option
        return super().act(command)

    def override(self) -> Command | None:
        """Serve. If that fails, take turns between random actions and the serve."""
        serve = self.edge.serve
        if not serve or self._idle_for < bounce_reward_of(self.edge).contact.lost_after:
            return None
        overdue = self._idle_for - serve.patience
        if overdue >= 0 and overdue // self._serve_tries % 2 == 0:
            return Command(None, int(self.executor.rng.integers(self.edge.state.num_actions)))
        return None if serve.action is None else Command(None, serve.action)

    def intercept(self, edge: Edge) -> Command | None:
        if edge is self.edge or edge is not self.executor.edge:
            return None
        if edge.through is not self.edge.below or isinstance(edge.model, NetworkModel):
            return None
        if self._loop_offset and isinstance(self.edge.model, ContactPlanner):
            is_stuck = self._random_bounces or self._misses_in_a_row > self._calm_repeats
            return self._at_random_offset(self.edge.model) if is_stuck else None
        return self.act(self.random_option()) if self._repeats else None

    def failures(self, edge: Edge) -> int:
        if edge is self.edge:
            return self._failures
        return self._misses if edge is self.executor.edge else 0

    def perturb(self, probs: np.ndarray, model: OptionModel) -> np.ndarray:
        """Add noise to a looping network's logits. The noise is held until the next bounce."""
        excess = self._repeats - self._calm_repeats
        if excess <= 0 or not isinstance(model, NetworkModel):
            return probs
        if self._noise is None or len(self._noise) != len(probs):
            spread = min(self._logit_noise * excess, self._max_logit_noise)
            self._noise = np.exp(spread * self.executor.rng.uniform(-1, 1, len(probs)))
        return probs * self._noise

    def random_option(self) -> Command:
        """Return a random bounce option, which is drawn anew after each bounce."""
        if self._random_option is None:
            self._random_option = int(self.executor.rng.integers(self.edge.num_choices))
        return Command(self.edge.name, self._random_option)

    def begin_episode(self) -> None:
        self._has_come = False

    def trial(self, command: Command, last_reward: float) -> Trial | None:
        """Return no trial if the head never approached, as when another player missed it."""
        if self.mode < 0 and not self._has_come:
            return None
        return super().trial(command, last_reward)

    def distances(self, gaps: np.ndarray) -> np.ndarray:
        """Measure the gaps from tail to head along the line of contact, in half-widths."""
        contact = bounce_reward_of(self.edge).contact
        return np.abs(gaps @ contact.tangent) / contact.half_width

    def _at_random_offset(self, planner: ContactPlanner) -> Command:
        """Meet the head at a random offset, since the safe contacts of the options may all lead
        back into the loop. After misses, the range of the offset is halved."""
        if self._offset is None:
            widest = self._loop_offset / (1 if self._random_bounces else 2)
            self._offset = self.executor.rng.uniform(-widest, widest)
        choice = planner.meet_at(self.history.state(self.edge.state)[0][None], self._offset)
        return Command(self.through, int(choice.probs[0, 0].argmax()))

    def _begin_rally(self) -> None:
        self._seen: Counter[bytes] = Counter()
        self._random_option = self._noise = self._offset = None
        self._repeats = self._failures = self._loops = self._random_bounces = 0

    def _was_hidden(self, lost_at: float) -> bool:
        """A head that comes back about where it went out of sight is still in the same rally."""
        contact = bounce_reward_of(self.edge).contact
        back_at = self.history.recent(2).position(self.edge.head)[0] @ contact.normal
        return bool(abs(back_at - lost_at) < self._hidden_share * (lost_at - contact.depth))

    def _check_for_loss(self) -> None:
        """Update `lost`. `Contact.losses` is slow, so it is asked only when a loss is possible."""
        contact, head = bounce_reward_of(self.edge).contact, self.edge.head
        before, self._depth = self._depth, float(self.history.sighting(head) @ contact.normal)
        self._idle_for = 0 if abs(self._depth - before) > contact.min_move else self._idle_for + 1
        self._has_come |= before - self._depth > contact.min_move
        self.lost = False
        if self._idle_for == contact.lost_after or before < contact.depth:
            recent = self.history.recent()
            self.lost = bool(contact.losses(recent.path(head), recent.starts)[-1])
            last = recent.position(head)[-2] @ contact.normal
            if self.lost:
                self._lost_at = float(last)
            if self.lost and last < contact.depth + contact.touch.max():
                self._misses += 1
                self._misses_in_a_row += 1

    def _count_bounce(self) -> None:
        leaving = self.history.recent(2).position(self.edge.head)
        bounce = np.round(2 * leaving).tobytes()  # centres lie on half pixels
        if self._asked not in (None, self.mode):
            self._failed_in[bounce] += 1
        if self._asked is not None:
            self._failures = max(self._failed_in[bounce] - 1, 0)
        self._repeats = self._seen[bounce]
        self._seen[bounce] += 1
        self._misses_in_a_row = 0
        if self._repeats:
            self._loops += 1
            self._random_bounces = self._loops
        elif self._random_bounces:
            self._random_bounces -= 1
        self._random_option = self._noise = self._offset = None
