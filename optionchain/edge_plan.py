"""Checking an edge's settings before any step is spent on it."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from optionchain.hypotheses import FORMS_BY_DEPTH
from optionchain.naming import Roster
from optionchain.settings import EdgeSettings
from options import learning_algorithms, models
from options.edge import Edge
from options.state import EdgeState
from options.task import Learner
from rewards.discovery import reward_forms
from rewards.score_reward import ScoreReward
from rollouts.edges import ACTION, REWARD, edge_name, get_edge
from rollouts.errors import UsageError, unknown
from rollouts.state import STATE_FORMS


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

    def settled(self, form: str) -> "EdgePlan":
        """The plan, once the form of its rewards is known."""
        return replace(self, forms=(form,), settings=replace(self.settings, reward_form=form))

    def settings_json(self) -> dict[str, Any]:
        return {k: list(v) if isinstance(v, tuple) else v for k, v in asdict(self.settings).items()}

    def state(self, below: Edge | None, objects: Sequence[str], num_actions: int) -> EdgeState:
        """What the learner needs, the other tails, and the parts that were asked for."""
        needed = self.learner.state_forms(self.form, self.head, below, objects)
        tails = [(t, "last_action" if t == ACTION else "multifull") for t in self.other_tails]
        parts = [
            *needed,
            *tails,
            *zip(self.settings.state_names, self.settings.state_forms, strict=True),
        ]
        parts.sort(key=lambda part: part == (self.head, "bin"))  # a reward looks for these last
        assert self.settings.num_stack
        return EdgeState(
            self.head, tuple(dict.fromkeys(parts)), self.settings.num_stack, num_actions
        )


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
    usual_learner, usual_stack = ("race", 4) if head == REWARD else ("mpc", 3)
    optimizer_form = _choice(
        "optimizer form", settings.optimizer_form or usual_learner, learning_algorithms
    )
    learner = learning_algorithms[optimizer_form]()
    if not any(map(learner.model_forms, forms)):
        raise UsageError(
            f'"{optimizer_form}" cannot train "{name}". Use --optimizer-form {usual_learner}.'
        )
    if settings.reward_form is not None:
        forms = (_fitting("reward", settings.reward_form, reward_forms, forms, name),)
    if settings.model_form is not None:
        offered = [model for form in forms for model in learner.model_forms(form)]
        model_form = _fitting("model", settings.model_form, models, offered, name)
        forms = tuple(form for form in forms if model_form in learner.model_forms(form))
        settings = replace(settings, model_form=model_form)
    settings = replace(
        settings,
        optimizer_form=optimizer_form,
        reward_form=forms[0] if len(forms) == 1 else None,
        state_forms=tuple(_choice("state form", f, STATE_FORMS) for f in settings.state_forms),
        num_stack=(num_stack := usual_stack if settings.num_stack is None else settings.num_stack),
    )
    parts = ((head, "bounds"), *_extra_parts(settings, list(dict.fromkeys(objects))))
    _ = EdgeState(head, parts, num_stack, num_actions=1).reader  # these check themselves
    return EdgePlan(head, tail, tuple(other_tails), forms, settings, learner)


def _choice(kind: str, given: str, choices: Iterable[str]) -> str:
    if given.lower() not in choices:
        raise unknown(kind, given, choices)
    return given.lower()


def _fitting(
    kind: str, given: str, choices: Iterable[str], fitting: Sequence[str], edge: str
) -> str:
    if (chosen := _choice(f"{kind} form", given, choices)) not in fitting:
        listed = ", ".join(f'"{form}"' for form in fitting)
        raise UsageError(f'The {kind} form "{given}" does not fit "{edge}". Choices: {listed}.')
    return chosen


def _extra_parts(settings: EdgeSettings, objects: Sequence[str]) -> list[tuple[str, str]]:
    for name in settings.state_names:
        if name not in objects:
            raise unknown("object in --state-names:", name, objects)
    if len(settings.state_names) != len(settings.state_forms):
        raise UsageError(
            f"--state-names has {len(settings.state_names)} entries and --state-forms has "
            f"{len(settings.state_forms)}. Give one form for each name."
        )
    parts = list(zip(settings.state_names, settings.state_forms, strict=True))
    for name, form in parts:
        if form == "raw":
            raise UsageError(
                f'"{settings.optimizer_form}" works on positions, not on "raw" frames.'
            )
        if name == ACTION and form != "last_action":
            raise UsageError(
                f'Of "{ACTION}" a policy can see only "last_action": it has no position, and its '
                "attribute is the action about to be taken."
            )
    return parts
