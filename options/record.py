"""What is saved with an edge about how it was made."""

from dataclasses import dataclass
from functools import partial

from changepoint.interaction import Evidence
from rollouts.storage.keys import key, restored


@dataclass(frozen=True)
class EdgeConfig:
    """The flags of `train_edge` that say how to train. None means the learner's or kind's own."""

    optimizer_form: str | None = key("optimizer_form", None)
    model_form: str | None = key("model_form", None)
    reward_form: str | None = key("reward_form", None)
    state_names: tuple[str, ...] = key("state_names", (), tuple)
    """The objects of the state's parts besides those that the learner needs; `state_forms` has
    their forms."""
    state_forms: tuple[str, ...] = key("state_forms", (), tuple)
    num_stack: int | None = key("num_stack", None)
    behavior_policy: str | None = key("behavior_policy", None)
    normalize: str | None = key("normalize", None)
    hindsight: bool = key("hindsight", False)

    @property
    def parts(self) -> list[tuple[str, str]]:
        """The `(object, form)` pairs that were asked for."""
        return list(zip(self.state_names, self.state_forms, strict=True))


@dataclass(frozen=True)
class OptionStats:
    """How an option did when it was asked for, in counted play."""

    trials: int = key("trials")
    successes: int = key("successes")
    """Trials that showed the mode, or hit the goal, that was asked for."""
    contacts: int | None = key("contacts", None)
    """Trials that ended in a contact of any mode, where there are contacts."""
    distance: float | None = key("distance", None)
    """For an option with a goal: the mean distance from the goal to what was hit, in pixels."""
    chance_distance: float | None = key("chance_distance", None)
    """The mean of that distance if the goal had been drawn after the hit."""
    beats_chance: bool | None = key("beats_chance", None)
    """Whether asking for it clearly made a difference. None where that was not measured."""


@dataclass(frozen=True)
class RaceResult:
    strategy: str = key("strategy")
    model_form: str = key("model_form")
    scores: list[float] = key("scores")

    @classmethod
    def list_of(cls, content: list[dict[str, object]]) -> tuple["RaceResult", ...]:
        return tuple(restored(cls, entry) for entry in content)


@dataclass(frozen=True)
class Student:
    """How an edge was distilled."""

    teacher: str = key("teacher")
    """The identity of the teacher's edge."""
    method: str = key("method")
    flatten: bool = key("flatten")
    model_form: str = key("model_form")
    teacher_steps: int = key("teacher_steps")
    held_out: dict[str, float | None] = key("held_out")
    """The `states` that it was not shown, their `games`, and its `agreement` there."""


@dataclass(frozen=True)
class EdgeRecord:
    """How an edge was made. The first three fields are known when training begins, and the rest
    when the edge is saved."""

    built_from: tuple[str, ...] = key("built_from", read=tuple)
    """The identities of the edges that it uses or, if there are none, that of the objects."""
    config: EdgeConfig = key("settings", read=partial(restored, EdgeConfig))
    seed: int | None = key("seed", None)
    identity: str = key("identity", "")
    """A name that is new with each training, so that the edges above can tell that they are
    stale."""
    evidence: Evidence | None = key("evidence", None, partial(restored, Evidence))
    env_steps: int = key("env_steps", 0)
    """The ledger's count when it was saved."""
    max_steps: int = key("max_steps", 0)
    race: tuple[RaceResult, ...] = key("race", (), RaceResult.list_of)
    """The scores of each strategy in an agent's race, the winner first."""
    student: Student | None = key("student", None, partial(restored, Student))
    is_runner_up: bool = key("runner_up", False)
    """Whether this agent failed to beat another, which therefore stayed the run's top edge."""
