"""Finding what a `run.json` before version 5 does not say."""

import ast
from pathlib import Path
from typing import Any

from rollouts.storage.files import blaming, read_json
from rollouts.util.trust import note_stored


def discoveries_before_version_5(pending: Path, hypotheses: Path) -> list[dict[str, Any]]:
    """Work out the entry `discoveries` from a run's `pending.json` and `hypotheses.json`.

    Such a run names its flags only while it is interrupted, in the name of its pending job.
    """
    job = str(read_json(pending).get("job")) if pending.exists() else ""
    if not job.startswith("discover-chain"):
        return [{}] if hypotheses.exists() else []
    words, bracket, flags = job.partition("[")
    with blaming(pending):
        named = dict(ast.literal_eval(bracket + flags)) if bracket else {}
    note_stored(named)
    return [{"no_options": "--no-options" in words, **named}]
