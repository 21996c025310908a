"""A run of several agents: one ledger, and a run folder for each agent."""

from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from rollouts.envs.environments import EnvSettings
from rollouts.errors import unknown
from rollouts.storage.files import PathLike, blaming, is_within, read_json, write_json
from rollouts.storage.run_folder import (
    AGENTS,
    LEDGER,
    PENDING,
    RUN_FILE,
    VERSION,
    RunFolder,
    restored_env,
    stored_env,
)


def file_name(agent: str) -> str:
    """An agent's name, as it stands in those of files and folders."""
    return quote(agent, safe="").replace(".", "%2E")


@dataclass(frozen=True)
class AgentsFolder:
    """The folder of a run of several agents. docs/formats.md describes each file."""

    path: Path
    env: EnvSettings
    agents: tuple[str, ...]

    @classmethod
    def find(cls, folder: PathLike | None) -> "AgentsFolder | None":
        """Open the run in `folder`. None if there is no run, or if it has only one agent."""
        if folder is None or not (file := Path(folder, RUN_FILE)).exists():
            return None
        content = read_json(file, "env", version=VERSION)
        if AGENTS not in content:
            return None
        with blaming(file):
            return cls(Path(folder), restored_env(content["env"]), tuple(content[AGENTS]))

    def save(self) -> None:
        write_json(
            self.path / RUN_FILE, {"env": stored_env(self.env), AGENTS: self.agents}, VERSION
        )

    def path_of(self, agent: str) -> Path:
        if agent not in self.agents:
            raise unknown(f"agent of the run in {self.path}:", agent, self.agents)
        return self.path / AGENTS / file_name(agent)

    def of(self, agent: str) -> RunFolder:
        return RunFolder.open(self.path_of(agent))

    @property
    def ledger(self) -> Path:
        return self.path / LEDGER

    @property
    def pending(self) -> Path:
        return self.path / PENDING

    @property
    def _rewards(self) -> Path:
        return self.path / "reward_products.json"

    def owns(self, path: Path) -> bool:
        """Whether writing to `path` could overwrite one of the run's files."""
        files = self.path / RUN_FILE, self.ledger, self.pending, self._rewards, self.path / AGENTS
        return is_within(path, *files)

    def are_opposed(self, agent: str, other: str) -> bool:
        """Whether the sum, over the steps so far, of two agents' rewards multiplied is negative."""
        products = self._products()
        return products.get(agent, {}).get(other, 0) + products.get(other, {}).get(agent, 0) < 0

    def add_reward_products(self, agent: str, more: dict[str, float]) -> None:
        """Add, for each other agent, the sum over new steps of its reward times `agent`'s."""
        products = self._products()
        known = products.get(agent, {})
        products[agent] = {other: known.get(other, 0) + total for other, total in more.items()}
        write_json(self._rewards, {"products": products})

    def _products(self) -> dict[str, dict[str, float]]:
        return read_json(self._rewards, "products")["products"] if self._rewards.exists() else {}
