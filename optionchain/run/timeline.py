"""What each stage of a run took, kept as current on disk as the ledger is."""

import time
from typing import Any

from rollouts.storage.files import blaming, read_json, write_json
from rollouts.storage.ledger import StepLedger
from rollouts.storage.run_folder import RunFolder


class Timeline:
    """The steps and seconds of a run's stages. They are written whenever the ledger is, so a killed
    command leaves its stage behind."""

    def __init__(self, folder: RunFolder, ledger: StepLedger) -> None:
        self._path, self._ledger = folder.timeline, ledger
        saved = read_json(self._path, "stages")["stages"] if self._path.exists() else []
        with blaming(self._path):
            self._ended: list[dict[str, Any]] = [dict(stage) for stage in saved]
        self._name, self._began, self._first_step = "Objects", time.perf_counter(), ledger.spent
        ledger.listeners.append(self._write)

    def begin(self, name: str) -> None:
        """End the present stage and begin another. The time of a stage that took no step goes to
        the next."""
        if ended := self._present(self._ledger.spent):
            self._ended += ended
            self._began, self._first_step = time.perf_counter(), self._ledger.spent
        self._name = name
        self._write(self._ledger.reserved)

    def _present(self, steps: int) -> list[dict[str, Any]]:
        """The present stage, if it has a step by that count of the ledger."""
        if steps <= self._first_step:
            return []
        seconds = round(time.perf_counter() - self._began, 1)
        return [{"name": self._name, "env_steps": steps - self._first_step, "seconds": seconds}]

    def _write(self, steps: int) -> None:
        stages = self._ended + self._present(steps)
        if stages or self._path.exists():
            write_json(self._path, {"stages": stages})
