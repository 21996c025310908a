"""How far an edge's training has come. It is saved with each checkpoint."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from options.play.monitor import Trial
from options.record import RaceResult
from rollouts.storage.keys import key, restored


@dataclass
class RaceState:
    """How far a race has come, so that an interruption repeats no game."""

    game_steps: int = key("cut")
    """The step at which the race's games are cut."""
    scores: dict[str, list[float]] = key("scores")
    """The scores of each strategy's games, by its description."""
    leader: str | None = key("leader", None)
    """The strategy that the checkpoint holds."""
    value_steps: int | None = key("value_steps", None)
    """The steps planned for value learning; None until that has begun."""
    left_before_values: int = key("left_before_values", 0)
    """The race's steps that were left when value learning began."""
    values_done: bool = key("values_done", False)


def _read_trials(rows: list[list[Any]]) -> list[Trial]:
    return [Trial(*row) for row in rows]


def _read_trials_by_edge(content: dict[str, list[list[Any]]]) -> dict[str, list[Trial]]:
    return {name: _read_trials(rows) for name, rows in content.items()}


@dataclass
class Progress:
    """How far an edge's training has come. Step counts are those of the run's ledger."""

    trials: list[Trial] = key("trials", read=_read_trials)
    """The trials that `EdgeTask.play` has seen. Each is an intervention, and so counts as
    evidence."""
    cap: int = key("cap", 0)
    """The budget that the counts below were worked out for."""
    learn_until: int = key("learn_until", 0)
    trial_steps: int = key("trial_steps", 0)
    measure_until: int | None = key("measure_until", None)
    """The count at which the trials of the finished options end; None until the learner has
    finished."""
    measured_from: int = key("measured_from", 0)
    """The first of `trials` that the finished options played."""
    race: RaceState | None = key("race", None, partial(restored, RaceState))
    race_results: tuple[RaceResult, ...] = key("race_results", (), RaceResult.list_of)
    event_trials: dict[str, list[Trial]] = key("event_trials", dict, _read_trials_by_edge)
    """The trials of the edges of events that are learned beside it, by their form and name."""
    control: list[float] = key("control", list)
    """What chance has earned so far in the edge's intervention."""
