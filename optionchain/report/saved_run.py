"""Everything that a report reads of one run folder, whatever state that is in."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from object_recognition.objects import Objects
from optionchain.report.scores import Games
from options.chain import fresh_edges
from options.edge import Edge
from rollouts.formats.folders import INDEX, Rollouts, open_rollouts
from rollouts.storage.files import read_json
from rollouts.storage.ledger import StepLedger
from rollouts.storage.run_folder import RunFolder


@dataclass(frozen=True)
class SavedRun:
    """A run as it lies on disk. Opening it writes nothing and needs no environment."""

    folder: RunFolder
    env_steps: int
    objects: Objects | None
    edges: list[Edge]
    """Those that are trained and not stale, the lowest first."""
    stale: list[Edge]
    hypotheses: list[dict[str, Any]]
    """The verdicts of `discover_chain`, if that has run."""
    message: str | None
    """Why it ended without an agent."""
    rollouts: Rollouts | None
    games: Games

    @classmethod
    def open(cls, path: Path) -> "SavedRun":
        folder = RunFolder.open(path)
        objects = Objects.load(folder.objects) if folder.objects.exists() else None
        fresh = fresh_edges(folder, objects) if objects else {}
        stale = [Edge.load(folder.edge(name)) for name in folder.saved_edges() if name not in fresh]
        discovery = {}
        if folder.hypotheses.exists():
            discovery = read_json(folder.hypotheses, "hypotheses", "message")
        rollouts = open_rollouts(folder.rollouts) if (folder.rollouts / INDEX).exists() else None
        return cls(
            folder,
            StepLedger(folder.ledger).spent,
            objects,
            list(fresh.values()),
            stale,
            discovery.get("hypotheses", []),
            discovery.get("message"),
            rollouts,
            Games.of(rollouts),
        )

    @property
    def top(self) -> Edge | None:
        return self.edges[-1] if self.edges else None

    @property
    def notes(self) -> dict[str, Any]:
        """Those of the top edge, which speak for the run."""
        return self.top.notes if self.top else {}

    @property
    def student(self) -> dict[str, Any] | None:
        """The `method` and the `teacher_steps`, if this run was distilled from another."""
        return next((edge.notes["student"] for edge in self.edges if "student" in edge.notes), None)

    @property
    def winning_scores(self) -> list[float]:
        """Of the strategy that won the race into `Reward`, if there was one."""
        raced = self.notes.get("race")
        return raced[0]["scores"] if raced else []

    @property
    def final_score(self) -> float | None:
        """The mean of the race's winner; without a race, that of the last training games."""
        scores = self.winning_scores or self.games.last_scores().tolist()
        return sum(scores) / len(scores) if scores else None
