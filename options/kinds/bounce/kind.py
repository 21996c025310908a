"""`BounceKind`: an edge such as `Paddle->Ball`, with one option for each outgoing direction."""

from collections.abc import Sequence
from typing import cast

import numpy as np
from torch import nn

from changepoint.interaction import (
    Evidence,
    accompanies,
    bounce_evidence,
    onset_cause,
    trial_evidence,
)
from object_recognition.objects import Objects
from options.approximators.base import OptionModel
from options.approximators.preferences import Preferences
from options.edge import Edge, Hypothesis, Serve
from options.kind import EdgeKind
from options.kinds.bounce.arrival import bounce_reward_of
from options.kinds.bounce.exported_serve import ExportedServe
from options.kinds.bounce.fit import fit_contact_planner, probe_offsets
from options.kinds.bounce.monitor import SERVE_TRIES, BounceMonitor
from options.kinds.bounce.planner import ContactPlanner
from options.kinds.bounce.settings import BounceSettings
from options.kinds.bounce.shot_learner import ShotLearner
from options.kinds.bounce.shot_values import ShotValues
from options.multi_option import MultiOption
from options.state import LAST_ACTION, Parts, motion_parts
from options.training.task import EdgeTask
from rewards import BounceReward, ChangepointReward, Reward
from rewards.bounce_reward import bounce_rewards
from rollouts.tracks import Tracks, differences
from rollouts.util.plugins import is_plugin

MAX_OVERLAP = 8.0
"""An edge is rejected if its head overlaps its tail for more than this many steps per turn."""
REWARD_LAG = 3
"""Steps between a bounce and the step at which it is recognised."""


class BounceKind(EdgeKind):
    form = BounceReward.form
    stands_on = (ChangepointReward.form,)
    statistic = "turns beside the tail"
    sets_pace = False  # the head comes when it comes
    default_learner = "mpc"
    planner = ContactPlanner
    strategy_models = (Preferences, ShotValues)
    monitor = BounceMonitor
    section = BounceSettings

    def evidence(self, tracks: Tracks, objects: Objects, hypothesis: Hypothesis) -> Evidence:
        head, tail = hypothesis.head, hypothesis.tail
        paths = tracks.path(head), tracks.position(tail)
        return bounce_evidence(*paths, tracks.starts, objects.touch(head, tail), self.settings)

    def objection(
        self,
        tracks: Tracks,
        objects: Objects,
        hypothesis: Hypothesis,
        evidence: Evidence,
        siblings: Sequence[tuple[Edge, Evidence]],
    ) -> str | None:
        """Reject a head that is a part of the tail or carries it, or that passes through it."""
        head, tail = hypothesis.head, hypothesis.tail
        path = tracks.path(head)
        moves = np.abs(differences(path, tracks.starts)).max(axis=1) >= 1
        path, other, touch = path[moves], tracks.position(tail)[moves], objects.touch(head, tail)
        if accompanies(path, other, touch):
            return f"it only goes about with {tail}"
        overlaps = (np.abs(path - other) < touch).all(axis=1).sum()
        if overlaps > MAX_OVERLAP * evidence.observed:
            return f"it mostly passes through {tail}"
        return None

    def useful_random_steps(self) -> int:
        return self.budget.max_random_steps

    def find_rewards(
        self, tracks: Tracks, objects: Objects, hypothesis: Hypothesis
    ) -> list[Reward]:
        head, tail = hypothesis.head, hypothesis.tail
        return bounce_rewards(tracks, head, tail, objects.touch(head, tail), self.settings)

    def find_serve(self, edge: Edge, tracks: Tracks) -> Serve:
        contact = bounce_reward_of(edge).contact
        playing = contact.in_play(tracks.path(edge.head), tracks.starts)
        action = onset_cause(tracks.actions, playing, tracks.starts)
        if action is not None:
            return Serve(action, contact.lost_after + self.settings.constant(SERVE_TRIES))
        # Another player's serves can hide the action, so a wait beyond the usual ends in a search.
        waits = np.diff(np.flatnonzero(tracks.starts | playing))
        waits = waits[waits > contact.lost_after]
        return Serve(None, 2 * contact.lost_after + (int(np.median(waits)) if len(waits) else 0))

    def planner_state(self, hypothesis: Hypothesis, objects: Sequence[str]) -> Parts:
        head, tail = hypothesis.head, hypothesis.tail
        return [*motion_parts(tail), LAST_ACTION, *motion_parts(head), (head, "feature")]

    def probe(self, task: EdgeTask, steps: int) -> int:
        return probe_offsets(task, steps)

    def fit_planner(self, task: EdgeTask, previous: MultiOption | None) -> ContactPlanner:
        return fit_contact_planner(task, previous)

    def merge_options(self, edge: Edge) -> bool:
        """Keep one option that returns the head, for when tracking is too coarse to aim it."""
        if not isinstance(planner := edge.model, ContactPlanner):
            return False
        edge.rewards = [bounce_reward_of(edge).of_any_mode()]
        edge.options = MultiOption.of(planner.unaimed())
        return True

    def strategies(self, task: EdgeTask, edge: Edge) -> dict[str, OptionModel]:
        """Offer to play any bounce. If some modes were followed by significantly less reward than
        others, also offer to play only the others."""
        shown = edge.rewards[0].changes_in(task.data.tracks())
        steps, modes = np.flatnonzero(shown >= 0), shown[shown >= 0]
        totals = np.append(0, np.cumsum(task.data.rollouts().rewards))
        earned = np.diff(totals[np.maximum(steps - REWARD_LAG, 0)])
        by_mode = [earned[modes[:-1] == mode] for mode in range(edge.num_choices)]
        tests = [
            [trial_evidence(a, b, self.settings, len(by_mode)) for a in by_mode] for b in by_mode
        ]
        worse = np.array([any(test.significant for test in row) for row in tests])
        values = {f"any bounce of {edge.head}": np.zeros(edge.num_choices)}
        if worse.any():
            values[f"the bounces of {edge.head} with the highest reward"] = 1.0 - worse
        return {name: Preferences.of(task.resp, edge.name, row) for name, row in values.items()}

    def strategy_learner(self, task: EdgeTask, edge: Edge) -> ShotLearner | None:
        if not self.lends_planner(edge) or edge.stack()[0].state.needs_frames:
            return None
        return ShotLearner(task, edge, cast(ContactPlanner, edge.model))

    def lends_planner(self, edge: Edge) -> bool:
        """Forms such as `prox` are relative to this edge's head, so no other edge can read them."""
        if any(form in ("prox", "xprox") or is_plugin(form) for _, form in edge.state.forms):
            return False
        return isinstance(edge.model, ContactPlanner)

    def exported_override(self, edge: Edge, singles: list[str]) -> nn.Module | None:
        if not edge.serve or edge.serve.action is None:
            return None
        contact = bounce_reward_of(edge).contact
        return ExportedServe(edge.serve.action, singles.index(edge.head), contact)
