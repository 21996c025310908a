"""What commands give back. The fields are the keys of their `--json`."""

import time
from dataclasses import dataclass, field, replace
from typing import Any, Self

from object_recognition.objects import Objects
from optionchain.discovery.verdicts import read_verdicts
from optionchain.run.run import Run
from optionchain.run.saved import saved_objects
from optionchain.run.transfer import Transfer
from options.edge import Agent, Edge
from options.storage import fresh_edges
from options.world.rules import saved_rules
from rollouts.storage.keys import as_json, stored
from rollouts.storage.ledger import StepLedger
from rollouts.storage.run_folder import RunFolder


@dataclass(frozen=True)
class ByAgent:
    agents: dict[str, Self] = field(default_factory=dict, kw_only=True)
    """In a game of several agents, each one's result. The other fields are the first agent's."""


@dataclass(frozen=True)
class TrainingResult(ByAgent):
    """The state of a run after a command that trains."""

    run_dir: str
    env: str
    env_steps: int
    """All the environment steps that the run has taken."""
    seconds: float
    """The wall-clock time of this command."""
    objects: dict[str, dict[str, Any]]
    """Each object's `size`, in pixels, and a group's number of `instances`."""
    descriptions: dict[str, str]
    """Each object's role and appearance, in words."""
    dropped: list[str]
    """What vision had to leave out."""
    edges: list[str]
    stale_edges: list[str]
    options: dict[str, list[dict[str, Any]]]
    """By edge: each option's `description`, `success_rate`, and the counts behind that."""
    races: dict[str, list[dict[str, Any]]]
    """By edge: each `strategy` with its `model_form` and `scores`, the winner first."""
    serves: dict[str, int | None]
    """By object: the action that brings it into play."""
    hypotheses: list[dict[str, Any]]
    """The verdicts of `discover_chain`."""
    message: str | None
    """What `discover_chain` could not find: an agent, or an edge from `Action` to an object."""
    rules: list[dict[str, Any]] | None = field(default=None, kw_only=True)
    """The fields of each `Rule` that training found; None if none were sought for these objects."""
    transfer: dict[str, str] = field(default_factory=dict, kw_only=True)
    """After `--from-run`: whether each edge was carried over, trained again, or is new or gone."""

    comparison: dict[str, Any] | None = field(default=None, kw_only=True)
    """If the command trained a rival to an edge that the run had: both figures, and which stays."""

    @classmethod
    def of(cls, run: Run) -> "TrainingResult":
        seconds = round(time.perf_counter() - run.started, 1)
        result = cls.read(run.folder)
        return replace(
            result, env_steps=run.ledger.spent, seconds=seconds, comparison=run.comparison
        )

    @classmethod
    def read(cls, folder: RunFolder) -> "TrainingResult":
        """Read what a run folder holds, as a result that took no time."""
        objects = saved_objects(folder)
        edges = fresh_edges(folder, objects) if objects else {}
        verdicts, message = read_verdicts(folder)
        transfer = Transfer.read(folder)
        saved = saved_rules(folder, objects) if objects else None
        return cls(
            str(folder.path),
            folder.env.env_id,
            StepLedger(folder.ledger).spent,
            0.0,
            _objects(objects) if objects else {},
            {name: description(objects, name) for name in objects.names} if objects else {},
            objects.catalogue.dropped() if objects and objects.catalogue else [],
            list(edges),
            [name for name in folder.saved_edges() if name not in edges],
            {name: _options(edge) for name, edge in edges.items() if not isinstance(edge, Agent)},
            {name: as_json(edge.record.race) for name, edge in edges.items() if edge.record.race},
            {edge.head: edge.serve.action for edge in edges.values() if edge.serve},
            as_json(verdicts),
            message,
            rules=as_json(saved.rules) if saved else None,
            transfer=transfer.fates(list(edges.values())) if transfer else {},
        )


@dataclass(frozen=True)
class RewardResult(TrainingResult):
    edge: str
    evidence: dict[str, Any]
    rewards: list[str]
    """A description of each of the edge's rewards."""


def _objects(objects: Objects) -> dict[str, dict[str, Any]]:
    described: dict[str, dict[str, Any]] = {
        name: {"size": list(objects.sizes[name])} for name in objects.names
    }
    for name, count in objects.counts.items():
        described[name]["instances"] = count
    return described


def description(objects: Objects, name: str) -> str:
    instances = f"up to {objects.counts[name]}" if name in objects.counts else None
    return "; ".join(filter(None, (objects.role(name), instances, objects.describe(name))))


def _options(edge: Edge) -> list[dict[str, Any]]:
    return [
        {
            "description": reward.describe(),
            "success_rate": stats.successes / stats.trials if stats.trials else None,
            **stored(stats),
        }
        for reward, stats in zip(edge.rewards, edge.stats, strict=True)
    ]
