"""One environment with one seed: all that a worker needs to know of it."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from optionchain.sweeps.own_code import OwnCode, digest_of
from optionchain.sweeps.results import Key


@dataclass(frozen=True)
class Environment:
    """An environment of a sweep."""

    env_id: str
    title: str
    """Its name in the table, with no secret or path. With keywords it is no game of a suite."""
    code: OwnCode
    recipe: bytes | None
    """Its `EnvRecipe`, pickled for a new process. None if only the calling process can make it."""


@dataclass(frozen=True)
class Pair:
    label: str
    env: Environment
    seed: int
    episodes: int
    out: str
    """The sweep's folder, as an absolute path."""
    training: dict[str, Any]
    """The keywords of `discover_chain` that all pairs share."""
    cells: dict[str, Any]
    """What the row says of those keywords, by column."""
    method: str
    """Their `method_digest`."""
    plugins: OwnCode
    """The user's own kinds of edge, detector, learner and reward."""
    tensorboard: Path | None = None

    @property
    def digest(self) -> str:
        """It begins with a letter, so that no spreadsheet takes it for a number."""
        return "v" + digest_of([self.method, self.plugins.digest])

    @property
    def version(self) -> str:
        """Another number of games asks for a new row, but not for a new run."""
        return f"{self.digest}-{self.episodes}"

    @property
    def env_version(self) -> str:
        return "e" + self.env.code.digest

    @property
    def key(self) -> Key:
        """The key of its row."""
        return self.label, self.env.title, self.seed, self.version, self.env_version

    @property
    def place(self) -> Path:
        """Its run's folder within the sweep's. No other experiment's run can lie there."""
        name = f"{folder_name(self.env.env_id)}-{self.env_version}-{self.seed}"
        return Path(folder_name(self.label), self.digest, name)

    @property
    def run_dir(self) -> Path:
        return self.out / self.place


def folder_name(text: str) -> str:
    """A harmless name, which no other text gets, even where the file system ignores case."""
    plain = re.sub(r"[^a-z0-9]+", "-", text.lower())[:40].strip("-")
    if plain == text:
        return plain
    return f"{plain}_{hashlib.sha256(text.encode()).hexdigest()[:6]}"
