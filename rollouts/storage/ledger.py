"""The ledger that counts a run's environment steps."""

from collections.abc import Callable
from pathlib import Path

from rollouts.errors import UsageError
from rollouts.storage.files import blaming, read_json, write_json

BLOCK = 250
"""Steps reserved on disk at a time: the most by which a crash can overcount."""


class BudgetError(UsageError):
    """A step was asked for that the budget does not allow."""


class StepLedger:
    """Counts steps against a cap.

    Steps are written to `path` before they are taken, a block at a time, so the file never shows
    fewer than were taken. `settle` hands back what was reserved and not used.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        with blaming(path):
            self.spent = int(read_json(path, "env_steps")["env_steps"]) if path.exists() else 0
        self.cap = self.spent
        self.listeners: list[Callable[[int], None]] = []
        """Functions that are called with every count that is written."""
        self.reserved = self.spent

    @property
    def remaining(self) -> int:
        return max(self.cap - self.spent, 0)

    def charge(self, steps: int = 1) -> None:
        """Count `steps` that are about to be taken."""
        if steps > self.remaining:
            raise BudgetError(
                f"{steps:,} more steps would pass the budget: {self.spent:,} of {self.cap:,} are "
                "spent. Raise --max-steps."
            )
        if self.spent + steps > self.reserved:
            self._write(min(self.spent + max(steps, BLOCK), self.cap))
        self.spent += steps

    def overrun(self, steps: int) -> None:
        """Count steps that were taken unseen, as by a dead worker, even past the cap."""
        self.spent += steps
        self._write(max(self.spent, self.reserved))

    def settle(self) -> None:
        """Make the file exact."""
        if self.reserved != self.spent:
            self._write(self.spent)

    def _write(self, steps: int) -> None:
        write_json(self.path, {"env_steps": steps})
        self.reserved = steps
        for listener in self.listeners:
            listener(steps)
