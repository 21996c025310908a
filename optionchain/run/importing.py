"""`--record-rollouts`: copying rollouts into a run, once."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from optionchain.run.display import say
from optionchain.run.request import RunRequest
from rollouts.formats.folders import open_rollouts
from rollouts.storage.files import read_json, write_json
from rollouts.storage.recorder import Recorder
from rollouts.storage.run_folder import RunFolder
from rollouts.storage.steps import Rollouts, Step


@dataclass(frozen=True)
class Import:
    rollouts: Rollouts
    fingerprint: str
    path: Path
    record: dict[str, Any]
    """The content of `path`: the `fingerprints` of finished copies, and one that was `begun`."""
    objects: str | None
    """The run's `--objects`."""

    @classmethod
    def of(cls, request: RunRequest, folder: RunFolder) -> "Import | None":
        """The import that a request asks for; None if there is nothing to copy."""
        source, path = request.record_rollouts, folder.imports
        if source is None or source.resolve() == folder.rollouts.resolve():
            return None
        rollouts = open_rollouts(source)
        rollouts.match_to(folder.env.env_id, folder.spaces)
        rollouts.check_rewards()
        if folder.env.objects:
            rollouts.objects(folder.env.objects)  # which refuses any that cannot give them
        record = read_json(path, "fingerprints") if path.exists() else {"fingerprints": []}
        if not any(folder.rollouts.glob("chunk*")):  # what was copied is gone, and is paid for
            paid = [*record["fingerprints"], *record.get("begun", ())]
            record = {"fingerprints": [], "begun": dict.fromkeys(paid, 0)}
        found = cls(
            rollouts, rollouts.fingerprint(folder.env.objects), path, record, folder.env.objects
        )
        return None if found.fingerprint in record["fingerprints"] else found

    @property
    def owed(self) -> int:
        """The steps that the run has yet to be charged for."""
        return 0 if self.fingerprint in self.record.get("begun", {}) else len(self.rollouts)

    def copy_into(self, recorder: Recorder) -> None:
        """Copy the steps, once they are charged. An interrupted copy goes on where it stopped."""
        source = self.rollouts
        say(f"Copying {len(source):,} steps from {source.folder}. They count toward the budget.")
        first = self.record.get("begun", {}).get(self.fingerprint, recorder.steps)
        write_json(self.path, self.record | {"begun": {self.fingerprint: first}})
        done = recorder.steps - first
        supplied = source.objects(self.objects, done) if self.objects else None
        for t, frame in enumerate(source.frames(done), start=done):
            objects = next(supplied) if supplied else None
            action, reward = int(source.actions[t]), float(source.rewards[t])
            ends = source.starts[t], source.terminated[t]
            recorder.add(Step(frame, action, reward, *ends, None, int(source.lives[t]), objects))
        recorder.flush()
        write_json(self.path, {"fingerprints": [*self.record["fingerprints"], self.fingerprint]})
