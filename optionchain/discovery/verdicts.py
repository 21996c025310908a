"""What became of each proposed edge, as a run stores it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from changepoint.interaction import Evidence
from rollouts.storage.files import blaming, read_json, write_json
from rollouts.storage.keys import key, restored
from rollouts.storage.run_folder import RunFolder


@dataclass(frozen=True)
class Verdict:
    edge: str = key("edge")
    kind: str = key("form")
    kept: bool = key("kept")
    reason: str = key("reason")
    evidence: Evidence | None = key("evidence", read=partial(restored, Evidence))
    """From the data."""
    intervention: Evidence | None = key("intervention", None, partial(restored, Evidence))
    """What its options earned, against chance. None if it did not get so far."""
    identity: str | None = key("identity", None)
    """Of the options that were tested, if they were kept."""


def read_verdicts(folder: RunFolder) -> tuple[list[Verdict], str | None]:
    """Those of the last discovery, if there was one; and why it ended without an agent."""
    if not folder.hypotheses.exists():
        return [], None
    content = read_json(folder.hypotheses, "hypotheses", "message")
    with blaming(folder.hypotheses):
        return [restored(Verdict, verdict) for verdict in content["hypotheses"]], content["message"]


def write_verdicts(folder: RunFolder, verdicts: Sequence[Verdict], message: str | None) -> None:
    write_json(folder.hypotheses, {"hypotheses": verdicts, "message": message})
