"""How an edge is to be trained. All of it is checked before any step is spent."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

from object_recognition.objects import Objects
from optionchain.discovery.pairing import check_parts, paired
from optionchain.run.request import check_count, listed
from options import EdgeKind, Hypothesis, Learner, learning_algorithms, models
from options.agent.objective import ScoreObjective
from options.edge import Edge
from options.kinds import EventKind
from options.record import EdgeConfig
from options.state import EdgeState
from rewards.table import reward_class, reward_forms
from rollouts.edges import ACTION, REWARD, get_edge
from rollouts.errors import UsageError, unknown
from rollouts.util.plugins import canonical, look_up, name_of


@dataclass(frozen=True)
class EdgePlan:
    """A kind, and a learner and flags that can work with it and with each other."""

    kind: EdgeKind | ScoreObjective
    config: EdgeConfig
    learner: Learner

    @classmethod
    def of(
        cls,
        kind: EdgeKind | ScoreObjective,
        name: str,
        config: EdgeConfig,
        objects: Sequence[str] = (),
    ) -> "EdgePlan":
        """Fill in the defaults. `objects` are those that the state may name."""
        chosen = canonical(config.optimizer_form or kind.default_learner)
        learner = look_up("optimizer form", chosen, learning_algorithms, Learner)()
        config = paired(replace(config, optimizer_form=chosen), learner, kind, name)
        usual_stack = kind.network_stack if learner.trains_networks else kind.planner_stack
        if config.model_form == "image":  # a frame shows no motion by itself
            usual_stack = 2
        config = replace(
            config,
            state_forms=tuple(map(canonical, config.state_forms)),
            num_stack=usual_stack if config.num_stack is None else config.num_stack,
        )
        check_parts(config, list(dict.fromkeys(objects)), get_edge(name)[0], kind)
        return cls(kind, config, learner)

    @property
    def edge_kind(self) -> EdgeKind:
        """The kind, in a plan that is not for the agent."""
        assert isinstance(self.kind, EdgeKind)
        return self.kind

    def made(self, edge: Edge) -> bool:
        """Whether a saved edge was trained in this very way."""
        return type(edge.kind) is type(self.kind) and edge.record.config == self.config

    def state(self, hypothesis: Hypothesis, found: Objects, num_actions: int) -> EdgeState:
        """The edge's state: the parts that the learner needs, the other tails, and the parts that
        were asked for."""
        head, model, asked = hypothesis.head, self.config.model_form, self.config.parts
        objects = [name for name in found.names if name not in found.classes]
        needed = self.learner.state_forms(self.kind, hypothesis, objects)
        tails = [(t, "last_action" if t == ACTION else "multifull") for t in hypothesis.tails[:-1]]
        if model == "image" and not any(form == "raw" for _, form in asked):
            needed = [*needed, (hypothesis.tail if hypothesis.below else head, "raw")]
        elif self.learner.trains_networks and not asked:
            asked = self.kind.network_state(hypothesis, objects, str(model))
            if model in ("tabular", "population"):
                asked = self.kind.small_state(asked)
            elif head == REWARD and found.classes:
                asked = [*asked, (ACTION, "set")]
        parts = [*needed, *tails, *asked] or [(ACTION, "set")]
        parts.sort(key=lambda part: part == (head, "bin"))  # a reward looks for these last
        if head == REWARD and any(form == "prox" for _, form in needed):
            head = hypothesis.lower_edges()[0].head  # `Reward` has no position to measure from
        assert self.config.num_stack
        return EdgeState(head, tuple(dict.fromkeys(parts)), self.config.num_stack, num_actions)


def plans_for(
    name: str,
    kinds: Sequence[EdgeKind | ScoreObjective],
    config: EdgeConfig,
    objects: Sequence[str],
) -> list[EdgePlan]:
    """One plan for each of the `kinds` that the flags allow. The data will decide between them."""
    forms = [kind.form for kind in kinds]
    if reward := config.reward_form:
        form = reward if reward in forms else getattr(reward_class(reward), "form", None)
        if form not in forms:
            choices = ", ".join(f'"{form}"' for form in forms)
            raise UsageError(
                f'The reward form "{reward}" does not fit "{name}". Choices: {choices}.'
            )
        kinds = [kind for kind in kinds if kind.form == form]
    plans, problems = [], []
    for kind in kinds:
        try:
            plans.append(EdgePlan.of(kind, name, config, objects))
        except UsageError as error:
            problems.append(str(error))
    if not plans:
        raise UsageError("\n".join(dict.fromkeys(problems)) or f'No kind of edge fits "{name}".')
    return plans


def check_edge_flags(
    kinds: Sequence[EdgeKind | ScoreObjective], name: str | None, config: EdgeConfig
) -> None:
    """Refuse flags that no kind of edge could work with, whatever objects the game has."""
    if name:
        is_agent = get_edge(name)[0] == REWARD
        kinds = [kind for kind in kinds if isinstance(kind, ScoreObjective) == is_agent]
    plans_for(name or "Tail->Head", kinds, config, config.state_names)


def discovery_plans(
    kinds: Sequence[EdgeKind | ScoreObjective], config: EdgeConfig
) -> dict[str, EdgePlan]:
    """The plan for each objective, by its form, under the flags of `discover_chain`.

    A named learner trains every kind that it can, except events. A reward form leaves out its
    kind's rivals.
    """
    reward, chosen = config.reward_form, None
    if reward:
        form = reward if reward in (kind.form for kind in kinds) else reward_class(reward).form
        if not (chosen := next((kind for kind in kinds if kind.form == form), None)):
            raise unknown(f'form of "{reward}":', form, [kind.form for kind in kinds])
    plans, name = {}, config.optimizer_form
    learner = look_up("optimizer form", name, learning_algorithms, Learner)() if name else None
    for kind in kinds:
        if chosen and kind is not chosen and _place(kind) == _place(chosen):
            continue
        trains = learner and learner.model_forms(kind) and not isinstance(kind, EventKind)
        flags = EdgeConfig(name if trains else None, reward_form=reward if kind is chosen else None)
        plans[kind.form] = EdgePlan.of(kind, "Tail->Head", flags)
    return plans


def _place(kind: EdgeKind | ScoreObjective) -> tuple[object, ...]:
    """A key that is equal for kinds which compete for the same edges."""
    return kind.edge_type, kind.single_head, isinstance(kind, EdgeKind) and kind.stands_on


def carried_over(old: Edge | None, given: dict[str, Any]) -> EdgeConfig:
    """The flags that were `given`, and for the others those of the `old` edge. Another learner
    starts from its own defaults."""
    saved = old.record.config if old and not old.record.student else EdgeConfig()
    learner = saved.optimizer_form or ""
    same = canonical(given.get("optimizer_form", learner)) == learner
    return replace(saved if same else EdgeConfig(), **given)


def edge_flags(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords that are fields of `EdgeConfig` and were given, with names in place of classes
    and functions."""
    tables = {
        "optimizer_form": learning_algorithms,
        "model_form": models,
        "reward_form": reward_forms,
    }
    given = {
        f.name: keywords[f.name] for f in fields(EdgeConfig) if keywords.get(f.name) is not None
    }
    check_count("--num-stack", given.get("num_stack"))
    for name, value in given.items():
        if name in ("state_names", "state_forms"):
            given[name] = tuple(v if isinstance(v, str) else name_of(v, {}) for v in listed(value))
        elif name == "normalize" and isinstance(value, bool):
            given[name] = "minmax" if value else None
        elif name in tables and not isinstance(value, str):
            given[name] = name_of(value, tables[name])  # type: ignore[arg-type]
    return given
