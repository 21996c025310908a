"""What became of each proposed edge, as a run stores it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from changepoint.interaction import Evidence
from optionchain.run.display import say
from options.kinds import EventKind, kind_class
from rollouts.storage.files import blaming, read_json, write_json
from rollouts.storage.keys import key, restored
from rollouts.storage.run_folder import RunFolder

VERSION = 2
"""The format of `hypotheses.json`. In version 1 every verdict is decided, and none has a
`choice`."""
KEPT, UNDECIDED, REJECTED = "kept", "undecided", "rejected"


@dataclass(frozen=True)
class Verdict:
    edge: str = key("edge")
    kind: str = key("form")
    kept: bool = key("kept")
    reason: str = key("reason")
    evidence: Evidence | None = key("evidence", read=partial(restored, Evidence))
    """The test of the edge on the recorded data."""
    intervention: Evidence | None = key("intervention", None, partial(restored, Evidence))
    """The test of what the edge's options earned, against chance. None if they were not trained."""
    identity: str | None = key("identity", None)
    """The identity of the trained edge, if it was kept."""
    choice: Evidence | None = key("choice", None, partial(restored, Evidence))
    """The test of how often the options showed the mode asked for. None for a single option."""
    decided: bool = key("decided", True)
    """False if there was too little evidence either way."""

    @property
    def outcome(self) -> str:
        if self.kept:
            return KEPT
        return REJECTED if self.decided else UNDECIDED


class Verdicts:
    """The verdicts of the search that is under way. A later verdict on an edge replaces the
    earlier."""

    def __init__(self, folder: RunFolder, is_resumed: bool) -> None:
        self._folder, (earlier, _) = folder, read_verdicts(folder)
        self.passed_before = {verdict.identity: verdict for verdict in earlier if verdict.kept}
        self.before_interruption = {v.edge: v for v in earlier} if is_resumed else {}
        self.latest: dict[str, Verdict] = {}
        self.message: str | None = None
        """A sentence on what discovery could not find."""

    def record(self, verdict: Verdict) -> None:
        """Save a verdict, and tell the user. If two kinds were tried under one name, the one that
        got further counts."""
        old = self.latest.get(verdict.edge)
        if old and old.kind != verdict.kind and _progress(old) > _progress(verdict):
            return
        if not old or old.outcome != verdict.outcome:
            say(f"{verdict.edge} is {verdict.outcome}: {verdict.reason}.")
        self.latest[verdict.edge] = verdict
        self.save()

    def save(self) -> None:
        rest = [v for edge, v in self.before_interruption.items() if edge not in self.latest]
        write_verdicts(self._folder, [*self.latest.values(), *rest], self.message)


def _progress(verdict: Verdict) -> tuple[bool, ...]:
    holds = bool(verdict.evidence and verdict.evidence.significant)
    is_event = issubclass(kind_class(verdict.kind), EventKind)
    return verdict.kept, holds, not is_event, not verdict.decided


def read_verdicts(folder: RunFolder) -> tuple[list[Verdict], str | None]:
    """Read the verdicts of the run's last discovery, and its message on what it could not find."""
    if not folder.hypotheses.exists():
        return [], None
    content = read_json(folder.hypotheses, "hypotheses", "message", version=VERSION)
    with blaming(folder.hypotheses):
        return [restored(Verdict, verdict) for verdict in content["hypotheses"]], content["message"]


def write_verdicts(folder: RunFolder, verdicts: Sequence[Verdict], message: str | None) -> None:
    write_json(folder.hypotheses, {"hypotheses": verdicts, "message": message}, VERSION)
