"""An edge of the chain: what it is for, and what was learned for it."""

from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from options.models import models
from options.models.base import OptionModel
from options.multi_option import MultiOption
from options.serving import Serve
from options.state import EdgeState
from rewards import BlockReward, BounceReward, ChangepointReward
from rewards.base import Reward
from rewards.bounce_reward import Contact
from rewards.changepoint_reward import Modes
from rewards.discovery import rewards_from_json, rewards_to_json
from rollouts.edges import ACTION, REWARD, edge_name
from rollouts.storage.stages import loading_stage, save_stage
from rollouts.tracks import Tracks
from rollouts.util.plugins import look_up


@dataclass(frozen=True)
class Tally:
    """How an option did when it was asked for, in counted play."""

    trials: int
    successes: int
    """Trials that its own reward paid for."""
    contacts: int | None = None
    """Where the head is bounced or pushed, trials that ended in a contact of any mode."""
    distance: float | None = None
    """For an option with a target, the mean pixels from that to the block that was hit."""
    chance_distance: float | None = None
    """The same, had the target been drawn after the hit."""


@dataclass
class Edge:
    """A motion edge has `Action` as its `tail`. Any other's is the head of the edge `below`."""

    head: str
    tail: str
    state: EdgeState
    rewards: list[Reward]
    """One for each option."""
    below: "Edge | None" = None
    serve: Serve | None = None
    options: MultiOption | None = None
    """None until a learner has trained it."""
    tallies: list[Tally] = field(default_factory=list)
    notes: dict[str, Any] = field(default_factory=dict)
    """Saved with it: its `identity`, what it was `built_from`, its `settings` and `evidence`."""
    other_tails: tuple[str, ...] = ()
    """Further causes of the head. Its options see them, and do not act through them."""

    @property
    def name(self) -> str:
        return edge_name(self.head, [*self.other_tails, self.tail])

    @property
    def form(self) -> str:
        """Of its rewards, which says what kind of edge it is."""
        return self.rewards[0].form

    @property
    def modes(self) -> Modes:
        assert isinstance(self.rewards[0], ChangepointReward), f"{self.name} has no modes"
        return self.rewards[0].modes

    @property
    def contact(self) -> Contact:
        assert isinstance(self.rewards[0], BounceReward), f"{self.name} has no bounces"
        return self.rewards[0].contact

    @property
    def targets(self) -> np.ndarray | None:
        """(K, 2): the parameters of its one option, if that takes a target."""
        return self.rewards[0].places if isinstance(self.rewards[0], BlockReward) else None

    @property
    def rally(self) -> "Edge | None":
        """This edge or the one below it whose head bounces, if there is one."""
        return next((edge for edge in self.stack() if edge.form == BounceReward.form), None)

    @property
    def through(self) -> "Edge | None":
        """The edge whose options are its actions; None if those are the game's own."""
        return self.at_level(self.options.model.level if self.options else None)

    def at_level(self, level: int | None) -> "Edge | None":
        """The edge that an `OptionModel.level` stands for."""
        return self.below if level is None else [None, *self.stack()][level]

    @property
    def num_choices(self) -> int:
        """What it offers to an edge above: each option or, if it takes targets, each target."""
        return len(self.rewards if self.targets is None else self.targets)

    @property
    def num_actions(self) -> int:
        return self.through.num_choices if self.through else self.state.num_actions

    @property
    def trained_options(self) -> MultiOption:
        assert self.options, f"{self.name} is still being trained"
        return self.options

    @property
    def objects(self) -> list[str]:
        """The objects that must be tracked to play it."""
        seen = {name for edge in self.stack() for name, _ in edge.state.forms}
        return sorted((seen | {edge.head for edge in self.stack()}) - {ACTION, REWARD})

    def nearest_modes(self, positions: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """(N,): the mode of a motion edge that leads from each (N, 2) position nearest its target.

        This is the option "reach" of a model that does not plan one.
        """
        ends = positions[:, None] + self.modes.velocities
        return np.linalg.norm(ends - targets[:, None], axis=2).argmin(axis=1)

    def choices_in(self, tracks: Tracks, frames: Callable[[], Iterable[np.ndarray]]) -> np.ndarray:
        """(N,): an option of this edge that would have taken each step's action, or -1.

        `frames` gives those steps' frames, which are read only by an edge that sees them.
        """
        taken = self.through.choices_in(tracks, frames) if self.through else tracks.actions
        batches = self.state.batches(tracks, frames())
        actions = [self.trained_options.determine_action(*batch).actions for batch in batches]
        matches = np.hstack(actions) == taken
        return np.where(matches.any(axis=0), matches.argmax(axis=0), -1)

    def stack(self) -> list["Edge"]:
        """This edge and all below it, the lowest first."""
        return [*(self.below.stack() if self.below else []), self]

    def save(self, path: Path) -> None:
        model = self.trained_options.model
        learned, arrays = model.save()
        content = {
            "head": self.head,
            "tail": self.tail,
            "other_tails": self.other_tails,
            "state": asdict(self.state),
            "rewards": rewards_to_json(self.rewards),
            "serve": asdict(self.serve) if self.serve else None,
            "model_form": model.form,
            "model": learned,
            "tallies": [asdict(tally) for tally in self.tallies],
            "notes": self.notes,
        }
        save_stage(path, content, arrays)

    @classmethod
    def load(cls, path: Path) -> "Edge":
        """Read an edge. The caller links it to the edge below."""
        with loading_stage(path) as (content, arrays):
            model = look_up(f"model form in {path}:", content["model_form"], models, OptionModel)
            rewards = rewards_from_json(content["rewards"])
            options = MultiOption(len(rewards), model)
            options.model.load(content["model"], arrays)
            return cls(
                content["head"],
                content["tail"],
                EdgeState.from_json(content["state"]),
                rewards,
                serve=Serve(**content["serve"]) if content["serve"] else None,
                options=options,
                tallies=[Tally(**tally) for tally in content["tallies"]],
                notes=content["notes"],
                other_tails=tuple(content.get("other_tails", ())),
            )
