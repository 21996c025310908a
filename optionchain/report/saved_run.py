"""Everything that a report reads from one run folder, finished or not."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from changepoint.settings import EvidenceSettings
from object_recognition.objects import Objects
from optionchain.discovery.verdicts import Verdict, read_verdicts
from optionchain.report.scores import Games
from optionchain.run.saved import saved_objects
from optionchain.run.transfer import Transfer
from options.budget import Budget
from options.edge import Edge
from options.record import EdgeConfig, EdgeRecord, Student
from options.storage import VERSION, fresh_edges, load_edge
from rollouts.envs.environments import EnvSettings
from rollouts.formats.folders import INDEX, open_rollouts
from rollouts.settings import DEFAULTS, Settings
from rollouts.storage.files import FORMAT_VERSION, blaming, read_json
from rollouts.storage.keys import key, restored
from rollouts.storage.keywords import by_name
from rollouts.storage.ledger import StepLedger
from rollouts.storage.run_folder import RunFolder
from rollouts.storage.steps import Rollouts


@dataclass(frozen=True)
class KeptEvaluation:
    """What the report needs of the file that `evaluate --out` leaves in a run."""

    edge: str = key("edge")
    env: str = key("env")
    identity: str = key("identity")
    mean: float = key("mean", read=float)
    scores: list[float] = key("scores", read=list)
    distinct_games: int = key("distinct_games")
    cut_short: int = key("cut_short")
    protocol: dict[str, Any] = key("protocol", read=dict)


def _evaluation(folder: RunFolder, edges: list[Edge]) -> KeptEvaluation | None:
    if not folder.evaluation.exists():
        return None
    content = read_json(folder.evaluation)
    with blaming(folder.evaluation):
        kept = restored(KeptEvaluation, content)
    return kept if any(edge.record.identity == kept.identity for edge in edges) else None


def _listed(path: Path, name: str, version: int = FORMAT_VERSION) -> list[str]:
    """A list of names in a JSON file that a run may lack."""
    if not path.exists():
        return []
    with blaming(path):
        return sorted(read_json(path, name, version=version)[name])


@dataclass(frozen=True)
class SavedRun:
    """A run as it lies on disk. Opening it writes nothing and needs no environment."""

    folder: RunFolder
    env_steps: int
    objects: Objects | None
    edges: list[Edge]
    """The edges that are trained and not stale, the lowest first."""
    stale: list[Edge]
    hypotheses: list[Verdict]
    """The verdicts of `discover_chain`, if that has run."""
    message: str | None
    """Why `discover_chain` ended without an agent, if it did."""
    rollouts: Rollouts | None
    games: Games
    transfer: Transfer | None
    evaluation: KeptEvaluation | None
    """The last kept evaluation, unless its edge has been retrained since."""
    user_kinds: list[str]
    """The user's kinds of edge, as `module:Class`."""
    imports: list[str]
    """The digests of the rollouts that were imported into the run."""

    @classmethod
    def open(cls, path: Path) -> "SavedRun":
        folder = RunFolder.open(path)
        objects = saved_objects(folder)
        fresh = fresh_edges(folder, objects) if objects else {}
        stale = [load_edge(folder.edge(name)) for name in folder.saved_edges() if name not in fresh]
        verdicts, message = read_verdicts(folder)
        rollouts = open_rollouts(folder.rollouts) if (folder.rollouts / INDEX).exists() else None
        return cls(
            folder,
            StepLedger(folder.ledger).spent,
            objects,
            list(fresh.values()),
            stale,
            verdicts,
            message,
            rollouts,
            Games.of(rollouts),
            Transfer.read(folder),
            _evaluation(folder, list(fresh.values())),
            _listed(folder.settings, "edge_kinds", VERSION),
            _listed(folder.imports, "fingerprints"),
        )

    @property
    def env(self) -> EnvSettings:
        """The run's environment, whatever the order in which its keywords were given."""
        return replace(self.folder.env, kwargs=by_name(self.folder.env.kwargs))

    @property
    def top(self) -> Edge | None:
        return self.edges[-1] if self.edges else None

    @property
    def record(self) -> EdgeRecord:
        """The top edge's record, whose seed and budget are shown as the run's."""
        return self.top.record if self.top else EdgeRecord((), EdgeConfig())

    @property
    def student(self) -> Student | None:
        """How this run was distilled from another, if it was."""
        return next((edge.record.student for edge in self.edges if edge.record.student), None)

    @property
    def winning_scores(self) -> list[float]:
        """The scores of the strategy that won the agent's race, if there was one."""
        return self.record.race[0].scores if self.record.race else []

    @property
    def settings(self) -> Settings:
        return self.top.settings if self.top else DEFAULTS

    @property
    def tests(self) -> EvidenceSettings:
        return self.settings[EvidenceSettings]

    @property
    def budget(self) -> Budget:
        return self.settings[Budget]

    @property
    def training_score(self) -> float | None:
        """The mean score of the race's winner or, without a race, of the last training games.

        Training games are cut short, so runs are never compared by this score.
        """
        scores = self.winning_scores or self.games.last_scores().tolist()
        return sum(scores) / len(scores) if scores else None
