"""The order in which agents train, and each one's share of the budget."""

from collections.abc import Iterator, Sequence

from optionchain.defaults import DEFAULT_STEPS
from optionchain.run.run import MIN_STEPS
from rollouts.errors import UsageError
from rollouts.storage.agents_folder import AgentsFolder
from rollouts.storage.files import read_json, write_json
from rollouts.storage.ledger import StepLedger


class Turns:
    """The turns of one command. If the same `job` was interrupted, they keep their budgets."""

    def __init__(
        self, folder: AgentsFolder, job: str, max_steps: int | None, owed: int = 0
    ) -> None:
        """`owed` are the steps of given rollouts, which a default budget comes on top of."""
        self._folder, self._job = folder, job
        path = folder.pending
        pending = read_json(path, "job", "cap", "began_at", "ends") if path.exists() else {}
        if pending.get("job") != job or max_steps not in (None, pending["cap"]):
            cap = max_steps or self.spent + owed + DEFAULT_STEPS
            pending = {"cap": cap, "began_at": self.spent, "ends": []}
        self.cap = pending["cap"]
        self.began_at = pending["began_at"]
        self._ends = pending["ends"]
        """The ledger's cap in each turn that has begun."""
        self.finished = max(len(self._ends) - 1, 0)
        """The number of turns that were over before an interruption."""
        self.resumed = bool(self._ends)

    @property
    def spent(self) -> int:
        return StepLedger(self._folder.ledger).spent

    def caps(self, weights: Sequence[float]) -> Iterator[int]:
        """The ledger's cap for each turn: its share, by weight, of the steps that are left then."""
        for turn, weight in enumerate(weights):
            if turn == len(self._ends):
                spent = min(self.spent, self.cap)
                self._ends.append(spent + round((self.cap - spent) * weight / sum(weights[turn:])))
                if self._ends[-1] < MIN_STEPS:
                    raise UsageError(
                        f"A budget of {self.cap:,} steps leaves an agent {self._ends[-1]}, too few "
                        "to find anything. Raise --max-steps."
                    )
                content = {"job": self._job, "cap": self.cap, "began_at": self.began_at}
                write_json(self._folder.pending, content | {"ends": self._ends})
            yield self._ends[turn]
        self._folder.pending.unlink()
