"""An edge of the chain: what it is for, and what was learned for it."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from options.models import models
from options.multi_option import MultiOption
from options.serving import Serve
from options.state import EdgeState
from rewards import BounceReward, ChangepointReward
from rewards.bounce_reward import Contact
from rewards.discovery import rewards_from_json
from rollouts.edges import ACTION, edge_name
from rollouts.errors import unknown
from rollouts.stages import loading_stage, save_stage


@dataclass(frozen=True)
class Tally:
    """How an option did when it was asked for, in counted play."""

    trials: int
    successes: int
    """Trials that its own reward paid for."""
    contacts: int | None = None
    """On a contact edge, trials that ended in a bounce of any mode."""


@dataclass
class Edge:
    """A motion edge has `Action` as its tail. A contact edge acts through the edge `below`."""

    head: str
    tail: str
    state: EdgeState
    rewards: list[ChangepointReward]
    """One for each option."""
    below: "Edge | None" = None
    serve: Serve | None = None
    options: MultiOption | None = None
    """None until a learner has trained it."""
    tallies: list[Tally] = field(default_factory=list)
    notes: dict[str, Any] = field(default_factory=dict)
    """Saved with it: its `identity`, what it was `built_from`, its `settings` and `evidence`."""

    @property
    def name(self) -> str:
        return edge_name(self.head, [self.tail])

    @property
    def is_contact(self) -> bool:
        return self.below is not None

    @property
    def contact(self) -> Contact:
        assert isinstance(self.rewards[0], BounceReward), f"{self.name} is a motion edge"
        return self.rewards[0].contact

    @property
    def num_actions(self) -> int:
        """Its own actions: the options of the edge below, or else the game's actions."""
        return len(self.below.rewards) if self.below else self.state.num_actions

    @property
    def trained_options(self) -> MultiOption:
        assert self.options, f"{self.name} is still being trained"
        return self.options

    @property
    def objects(self) -> list[str]:
        """The objects that must be tracked to play it."""
        used = {name for edge in self.stack() for name, _ in edge.state.forms}
        return sorted((used | {self.head, self.tail}) - {ACTION})

    def stack(self) -> list["Edge"]:
        """This edge and all below it, the lowest first."""
        return [*(self.below.stack() if self.below else []), self]

    def save(self, path: Path) -> None:
        model = self.trained_options.model
        learned, arrays = model.save()
        content = {
            "head": self.head,
            "tail": self.tail,
            "state": asdict(self.state),
            "rewards": [reward.to_json() for reward in self.rewards],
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
            if content["model_form"] not in models:
                raise unknown(f"model form in {path}:", content["model_form"], models)
            rewards = rewards_from_json(content["rewards"])
            options = MultiOption(len(rewards), models[content["model_form"]])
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
            )
