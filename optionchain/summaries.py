"""What training commands report, as plain data."""

import time
from dataclasses import asdict
from typing import Any

from object_recognition.objects import Objects
from optionchain.run import Run
from options.chain import fresh_edges
from options.edge import Edge
from rollouts.edges import REWARD
from rollouts.storage.files import read_json


def run_summary(run: Run, objects: Objects | None, started: float) -> dict[str, Any]:
    """The state of the run. `started` is the command's first `time.perf_counter()`."""
    edges = fresh_edges(run.folder, objects) if objects else {}
    path = run.folder.hypotheses
    discovery = read_json(path, "hypotheses", "message") if path.exists() else {}
    return {
        "run_dir": str(run.folder.path),
        "env": run.folder.env.env_id,
        "env_steps": run.ledger.spent,
        "seconds": round(time.perf_counter() - started, 1),
        "objects": _objects(objects) if objects else {},
        "edges": list(edges),
        "stale_edges": [name for name in run.folder.saved_edges() if name not in edges],
        "options": {name: _options(edge) for name, edge in edges.items() if edge.head != REWARD},
        "races": {name: edge.notes["race"] for name, edge in edges.items() if "race" in edge.notes},
        "serves": {edge.head: edge.serve.action for edge in edges.values() if edge.serve},
        "hypotheses": discovery.get("hypotheses", []),
        "message": discovery.get("message"),
    }


def _objects(objects: Objects) -> dict[str, dict[str, Any]]:
    described: dict[str, dict[str, Any]] = {
        name: {"size": list(objects.sizes[name])} for name in objects.names
    }
    for name, count in objects.counts.items():
        described[name]["instances"] = count
    return described


def _options(edge: Edge) -> list[dict[str, Any]]:
    return [
        {
            "description": reward.describe(),
            "success_rate": tally.successes / tally.trials if tally.trials else None,
            **asdict(tally),
        }
        for reward, tally in zip(edge.rewards, edge.tallies, strict=True)
    ]
