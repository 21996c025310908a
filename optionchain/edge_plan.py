"""Checking an edge's settings before any step is spent on it."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from optionchain.settings import EdgeSettings
from options import learning_algorithms, models
from options.state import EdgeState
from options.task import Learner
from rewards import BounceReward, ChangepointReward
from rewards.discovery import reward_forms
from rollouts.edges import ACTION, get_edge
from rollouts.errors import UsageError, unknown
from rollouts.state import STATE_FORMS


@dataclass(frozen=True)
class EdgePlan:
    """An edge, with settings that are complete and can work together."""

    name: str
    head: str
    tail: str
    settings: EdgeSettings
    learner: Learner
    forms: tuple[tuple[str, str], ...]
    """The parts of its state."""

    @property
    def is_contact(self) -> bool:
        return self.tail != ACTION

    def settings_json(self) -> dict[str, Any]:
        return {k: list(v) if isinstance(v, tuple) else v for k, v in asdict(self.settings).items()}


def plan_edge(name: str, settings: EdgeSettings, names: Sequence[str]) -> EdgePlan:
    """Fill in the defaults for a trainable edge. `names` are the run's names by role."""
    head, (tail,) = get_edge(name)
    optimizer_form = _choice("optimizer form", settings.optimizer_form, learning_algorithms)
    learner = learning_algorithms[optimizer_form]()
    reward = ChangepointReward if tail == ACTION else BounceReward
    settings = replace(
        settings,
        optimizer_form=optimizer_form,
        model_form=_only("model", settings.model_form, models, learner.model_form(tail), name),
        reward_form=_only("reward", settings.reward_form, reward_forms, reward.form, name),
        state_forms=tuple(_choice("state form", f, STATE_FORMS) for f in settings.state_forms),
    )
    extras = _extra_parts(settings, [ACTION, *names[: names.index(head) + 1]])
    forms = tuple(dict.fromkeys([*learner.state_forms(head, tail), *extras]))
    _ = EdgeState(head, forms, settings.num_stack, num_actions=1).reader  # these check themselves
    return EdgePlan(name, head, tail, settings, learner, forms)


def _choice(kind: str, given: str, choices: Iterable[str]) -> str:
    if given.lower() not in choices:
        raise unknown(kind, given, choices)
    return given.lower()


def _only(kind: str, given: str | None, choices: Iterable[str], fitting: str, edge: str) -> str:
    if given is not None and _choice(f"{kind} form", given, choices) != fitting:
        raise UsageError(f'The {kind} form "{given}" does not fit "{edge}". Choices: "{fitting}".')
    return fitting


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
