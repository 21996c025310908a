"""One environment with one seed: all that a worker needs to know of it."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rollouts.envs.environments import EnvSettings


@dataclass(frozen=True)
class Pair:
    """It holds only what JSON can."""

    label: str
    env: str
    seed: int
    episodes: int
    out: str
    """The sweep's folder, as an absolute path."""
    training: dict[str, Any]
    """The keywords of `discover_chain` that all pairs share."""
    method: str
    """Their digest, with the source's."""
    tensorboard: str | None = None
    kwargs: str = "{}"
    """Of the environment: those that were given, or that `--from-run` has."""

    @property
    def version(self) -> str:
        """Another number of games asks for a new row, but not for a new run."""
        return f"{self.method}-{self.episodes}"

    @property
    def title(self) -> str:
        """Its environment in the table. With keywords it is no game of a suite."""
        return EnvSettings(self.env, kwargs=self.kwargs).title

    @property
    def place(self) -> Path:
        """Of its run, within the sweep's folder. No other method's run can lie there."""
        return Path(folder_name(self.label), self.method, f"{folder_name(self.env)}-{self.seed}")

    @property
    def run_dir(self) -> Path:
        return self.out / self.place


def folder_name(text: str) -> str:
    """A harmless name, which no other text gets, even where the file system ignores case."""
    plain = re.sub(r"[^a-z0-9]+", "-", text.lower())[:40].strip("-")
    if plain == text:
        return plain
    return f"{plain}_{hashlib.sha256(text.encode()).hexdigest()[:6]}"
