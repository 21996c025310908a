"""One environment with one seed: all that a worker needs to know of it."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from optionchain.sweeps.results import Key
from optionchain.sweeps.user_code import UserCode
from rollouts.util.digests import digest_of


@dataclass(frozen=True)
class Environment:
    """An environment of a sweep."""

    env_id: str
    title: str
    """The id and any keywords, as the table shows them: with no secret or path."""
    digest: str
    """The digest of all that decides how it plays."""
    code: UserCode
    recipe: bytes | None
    """The pickled `EnvRecipe` for a new process. None if only the calling process can make it."""
    play: str
    """The digest of its `Sample`'s play. Empty if it is built in, or if that does not repeat."""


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
    """The cells of the row that describe `training`, by column."""
    method: str
    """The `method_digest` of `training`."""
    plugins: UserCode
    """The user's own kinds of edge, detector, learner and reward."""
    tensorboard: Path | None = None

    @property
    def digest(self) -> str:
        """The digest of the method and plug-ins. A letter leads, or it might pass for a number."""
        return "v" + digest_of([self.method, self.plugins.digest])

    @property
    def version(self) -> str:
        """The digest and the number of games. A new number needs a new row, but no new run."""
        return f"{self.digest}-{self.episodes}"

    @property
    def env_version(self) -> str:
        return "e" + self.env.digest

    @property
    def key(self) -> Key:
        """The key of the pair's row."""
        return self.label, self.env.title, self.seed, self.version, self.env_version

    @property
    def place(self) -> Path:
        """The run's folder, relative to the sweep's. No other experiment's run can lie there."""
        name = f"{folder_name(self.env.env_id)}-{self.env_version}-{self.seed}"
        return Path(folder_name(self.label), self.digest, name)

    @property
    def run_dir(self) -> Path:
        return self.out / self.place


def folder_name(text: str) -> str:
    """Make a safe folder name that no other text gets, even where file names ignore case."""
    plain = re.sub(r"[^a-z0-9]+", "-", text.lower())[:40].strip("-")
    if plain == text:
        return plain
    return f"{plain}_{hashlib.sha256(text.encode()).hexdigest()[:6]}"
