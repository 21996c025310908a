"""Checking an edge's settings before any step is spent on it."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from optionchain.hypotheses import FORMS_BY_DEPTH
from optionchain.naming import Roster
from optionchain.pairing import paired, suited_parts
from optionchain.settings import EdgeSettings
from options import learning_algorithms
from options.edge import Edge
from options.learner import Learner, usual_state
from options.state import EdgeState
from options.task import TaskSettings
from rewards.score_reward import ScoreReward
from rollouts.edges import ACTION, REWARD, edge_name, get_edge
from rollouts.util.plugins import canonical, look_up


@dataclass(frozen=True)
class EdgePlan:
    """An edge, with settings that can work together."""

    head: str
    tail: str
    """The one that it acts through."""
    other_tails: tuple[str, ...]
    forms: tuple[str, ...]
    """The forms that its rewards may have. The data decide between several."""
    settings: EdgeSettings
    learner: Learner

    @property
    def name(self) -> str:
        return edge_name(self.head, [*self.other_tails, self.tail])

    @property
    def form(self) -> str:
        (form,) = self.forms
        return form

    @property
    def reward_class(self) -> str:
        """The form of its rewards, or the user's class that derives from that."""
        return self.settings.reward_form or self.form

    def settled(self, form: str) -> "EdgePlan":
        """The plan, once the form of its rewards is known."""
        settings = replace(self.settings, reward_form=self.settings.reward_form or form)
        return replace(self, forms=(form,), settings=settings)

    def settings_json(self) -> dict[str, Any]:
        return {k: list(v) if isinstance(v, tuple) else v for k, v in asdict(self.settings).items()}

    def made(self, edge: Edge) -> bool:
        """Whether a saved edge was trained with these very settings."""
        saved = (
            asdict(EdgeSettings()) | edge.notes["settings"]
        )  # which older releases kept fewer of
        return edge.form in self.forms and saved == self.settled(edge.form).settings_json()

    def task_settings(self) -> TaskSettings:
        own = self.settings
        parts = tuple(zip(own.state_names, own.state_forms, strict=True))
        return TaskSettings(
            own.model_form, own.behavior_policy, own.normalize, own.hindsight, parts
        )

    def state(self, below: Edge | None, objects: Sequence[str], num_actions: int) -> EdgeState:
        """What the learner needs, the other tails, and the parts that were asked for."""
        needed = self.learner.state_forms(self.form, self.head, below, objects)
        tails = [(t, "last_action" if t == ACTION else "multifull") for t in self.other_tails]
        asked, model = list(self.task_settings().extra_parts), self.settings.model_form
        if model == "image" and not any(form == "raw" for _, form in asked):
            needed.append((below.head if below else self.head, "raw"))
        if self.learner.trains_networks and not asked:
            asked = usual_state(self.form, str(model), self.head, below, objects)
        parts = [*needed, *tails, *asked]
        parts.sort(key=lambda part: part == (self.head, "bin"))  # a reward looks for these last
        assert self.settings.num_stack
        return EdgeState(
            self.head, tuple(dict.fromkeys(parts)), self.settings.num_stack, num_actions
        )


def carried_over(old: Edge | None, given: dict[str, Any]) -> EdgeSettings:
    """What was given, and otherwise what the edge had. A new learner starts from its defaults."""
    saved = old.notes["settings"] if old and "student" not in old.notes else {}
    learner = saved.get("optimizer_form", "")
    same = canonical(given.get("optimizer_form", learner)) == learner
    return EdgeSettings(**(saved if same else {}) | given)


def plan_for(head: str, tails: Sequence[str], form: str) -> EdgePlan:
    """The defaults, for an edge that the data suggest."""
    return _plan(edge_name(head, tails), (form,), EdgeSettings(), []).settled(form)


def plan_edge(name: str, settings: EdgeSettings, roster: Roster) -> EdgePlan:
    """Fill in the defaults for an edge that `roster` has resolved."""
    head, tails = get_edge(name)
    depth = roster.depth(tails[-1])
    if head == REWARD:
        return _plan(
            name, (ScoreReward.form,), settings, [ACTION, *roster.names[:depth], *roster.found]
        )
    return _plan(
        name, FORMS_BY_DEPTH[depth], settings, [ACTION, *roster.names[: depth + 1], *tails, head]
    )


def _plan(
    name: str, forms: tuple[str, ...], settings: EdgeSettings, objects: Sequence[str]
) -> EdgePlan:
    head, (*other_tails, tail) = get_edge(name)
    chosen = canonical(settings.optimizer_form or ("race" if head == REWARD else "mpc"))
    learner = look_up("optimizer form", chosen, learning_algorithms, Learner)()
    settings, forms = paired(replace(settings, optimizer_form=chosen), learner, forms, name)
    if (num_stack := settings.num_stack) is None and learner.trains_networks:
        # Frames, and the positions that an edge into Reward sees, show no motion by themselves.
        num_stack = 2 if head == REWARD or settings.model_form == "image" else 1
    elif num_stack is None:
        num_stack = 4 if head == REWARD else 3
    state_forms = tuple(map(canonical, settings.state_forms))
    settings = replace(settings, state_forms=state_forms, num_stack=num_stack)
    parts = ((head, "bounds"), *suited_parts(settings, list(dict.fromkeys(objects)), head, forms))
    _ = EdgeState(head, parts, num_stack, num_actions=1).reader  # these check themselves
    return EdgePlan(head, tail, tuple(other_tails), forms, settings, learner)
