"""Edges of format version 1, turned into those of the current format.

Version 1 stores no settings. It plays with the defaults, except where `upgrade_edge` gives another
value, so a release that changes a default which acts in play must supply the old value there.
"""

from pathlib import Path
from typing import Any

from rollouts.edges import ACTION, edge_of_folder
from rollouts.storage.files import parse_json

_LEVELS = {"value-net": 0, "shot-values": 1}
"""The model forms whose level was not stored, being always the same."""


def upgrade_edge(content: dict[str, Any], path: Path) -> dict[str, Any]:
    """Turn the `content` of the `edge.json` at `path` into that of the current format."""
    model, notes = content["model"], content["notes"]
    level = _LEVELS.get(content["model_form"], model.get("level"))
    # A level counted the edges from the game up. Those of a stale edge may be gone.
    levels = dict(enumerate([ACTION, *_edges_up_to(notes["built_from"], path)]))
    return content | {
        "kind": content["rewards"][0]["form"],
        "other_tails": content.get("other_tails", []),
        "through": levels.get(level),
        "model": model | {"reads_sets": False},
        "notes": notes | {"built_from": [notes["built_from"]]},
        "settings": {"bounce": {"loop_offset": 0.0, "hidden_share": 0.0}},
    }


def _edges_up_to(identity: str, path: Path) -> list[str]:
    """The names of the edge with that identity and of those below it, the lowest first."""
    folder = next((parent for parent in path.parents if parent.name == "edges"), path.parent)
    for other in folder.glob("*/edge.json"):
        notes = parse_json(other)["notes"]
        if notes["identity"] == identity:
            return [*_edges_up_to(notes["built_from"], path), edge_of_folder(other.parent.name)]
    return []
