"""Where things lie in a run folder, and which environment it belongs to."""

import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import gymnasium as gym

from rollouts.edges import edge_folder, edge_of_folder
from rollouts.envs.environments import EnvSettings, Spaces
from rollouts.errors import UsageError
from rollouts.legacy.run_file import discoveries_before_version_5
from rollouts.storage.files import (
    PathLike,
    blaming,
    check_version,
    is_within,
    read_json,
    write_json,
)
from rollouts.storage.journal import EDIT, STEPS, finish
from rollouts.storage.keys import key, restored
from rollouts.storage.keywords import check_private_known, names_in, with_private, without_private
from rollouts.util.trust import allow, note_stored

RUN_FILE = "run.json"
AGENTS = "agents"
"""The folder, in a run of several agents, that holds a run folder for each."""
VERSION = 5
"""The format of `run.json`. Version 1 did not pool. Those before 3 have no `kwargs` and no
`objects`, those before 4 no agents, and those before 5 nothing after `seed`."""
CURVE, LEDGER, PENDING = "curve.csv", "ledger.json", "pending.json"
TRAINING = "training"
"""The folder, in an edge's, that holds its checkpoint."""
LATEST = "latest"
"""The folder, in an edge's, for its newest training, if that did not take the edge's place."""
EDITED = "edited"
"""The folder, in a run's, for its objects and edges as they were before each edit."""


@dataclass(frozen=True)
class Discovery:
    """The flags of `discover_chain` that choose its method."""

    no_options: bool = key("no_options", False)
    optimizer_form: str | None = key("optimizer_form", None)
    reward_form: str | None = key("reward_form", None)

    @property
    def edge_flags(self) -> dict[str, Any]:
        """The learner and the reward, where they are named."""
        flags = {"optimizer_form": self.optimizer_form, "reward_form": self.reward_form}
        return {flag: name for flag, name in flags.items() if name}


def stored_env(env: EnvSettings) -> EnvSettings:
    """An environment as `run.json` holds it, with no path or secret among its keywords."""
    return replace(env, kwargs=without_private(env.kwargs))


def restored_env(content: dict[str, Any]) -> EnvSettings:
    """The inverse of `stored_env`, from JSON."""
    env = EnvSettings.from_json(content)
    note_stored(env.keywords)
    return replace(env, kwargs=with_private(env.kwargs))


def allowed_env(env: EnvSettings) -> EnvSettings:
    """Check a run's environment before it is made: all code that it names must be trusted."""
    check_private_known(env.kwargs)
    ids = {"environment": [env.env_id], "environment keyword": names_in(env.kwargs)}
    for what, names in ids.items():
        for name in names:
            if ":" in name and not _is_registered(name):
                allow(what, name)
    if env.objects and ":" in env.objects:
        allow("detector", env.objects)
    return env


def _is_registered(env_id: str) -> bool:
    """Whether a `module:Id` is imported and registered already, so that it runs no new code."""
    module, _, name = env_id.partition(":")
    return module in sys.modules and name in gym.registry


@dataclass(frozen=True)
class RunFolder:
    """The folder of a run of one agent. docs/formats.md describes each file."""

    path: Path
    env: EnvSettings
    spaces: Spaces
    names: tuple[str, ...]
    """The names for objects, by role."""
    seed: int | None = None
    """The seed of the command that made the run, where that is known."""
    origin: str | None = None
    """A digest of the run that it was started or distilled from, as that run then was."""
    discoveries: tuple[Discovery, ...] = ()
    """The methods by which `discover_chain` has worked on the run. The last one is in force."""
    net_params: dict[str, Any] | None = None
    """The layers of the run's focus models, if the user gave them."""
    subfolder: str = ""
    """Where the objects, the edges and the verdicts lie, if these are a copy of the run's own."""

    @classmethod
    def open(cls, folder: PathLike) -> "RunFolder":
        path = Path(folder)
        if not (path / RUN_FILE).exists():
            raise UsageError(
                f"There is no run in {path}: it has no {RUN_FILE}. train_edge makes one."
            )
        finish(path.resolve().parent / STEPS)
        finish(path / EDIT)
        content = read_json(path / RUN_FILE, "env", version=VERSION)
        if AGENTS in content:
            raise UsageError(
                f"The run in {path} has several agents, and this takes one at a time. Name one of "
                f"the run folders in {path / AGENTS}."
            )
        check_version(content, path / RUN_FILE, "spaces", "names", version=VERSION)
        with blaming(path / RUN_FILE):
            spaces = Spaces.from_json(content["spaces"])
            run = cls(
                path,
                restored_env(content["env"]),
                spaces,
                tuple(content["names"]),
                content.get("seed"),
                content.get("origin"),
                tuple(restored(Discovery, flags) for flags in content.get("discoveries", ())),
                content.get("net_params"),
            )
        if "discoveries" not in content:
            found = discoveries_before_version_5(run.pending, run.hypotheses)
            return replace(run, discoveries=tuple(restored(Discovery, flags) for flags in found))
        return run

    def save(self) -> None:
        content = {
            "env": stored_env(self.env),
            "spaces": self.spaces,
            "names": self.names,
            "seed": self.seed,
            "origin": self.origin,
            "discoveries": self.discoveries,
            "net_params": self.net_params,
        }
        write_json(self.path / RUN_FILE, content, VERSION)

    @property
    def parent(self) -> Path | None:
        """The run of several agents that this is a part of, if any."""
        agents = self.path.resolve().parent
        is_part = self.env.agent and agents.name == AGENTS and agents.with_name(RUN_FILE).exists()
        return agents.parent if is_part else None

    @property
    def ledger(self) -> Path:
        return (self.parent or self.path) / LEDGER

    @property
    def versions(self) -> Path:
        return self.path / "versions"

    @property
    def settings(self) -> Path:
        return self.path / "settings.json"

    @property
    def rollouts(self) -> Path:
        return self.path / "rollouts"

    @property
    def imports(self) -> Path:
        return self.path / "imports.json"

    @property
    def pending(self) -> Path:
        return self.path / PENDING

    @property
    def timeline(self) -> Path:
        return self.path / "timeline.json"

    @property
    def student(self) -> Path:
        return self.path / "student.json"

    @property
    def hypotheses(self) -> Path:
        return self.stages / "hypotheses.json"

    @property
    def rules(self) -> Path:
        return self.path / "rules.json"

    @property
    def evaluation(self) -> Path:
        return self.path / "evaluation.json"

    @property
    def transfer(self) -> Path:
        return self.path / "transfer.json"

    @property
    def draft(self) -> "RunFolder":
        """The copy in which a command trains while the run plays as before."""
        return replace(self, subfolder="draft")

    @property
    def edited(self) -> list["RunFolder"]:
        """The copies that were made before each edit of the objects, the oldest first."""
        return [self.before_edit(int(p.name)) for p in sorted(self.path.glob(f"{EDITED}/[0-9]*"))]

    @property
    def waiting(self) -> Path:
        """The list of the edges in the `edited` copies that may still come back."""
        return self.path / EDITED / "waiting.json"

    def before_edit(self, number: int) -> "RunFolder":
        return replace(self, subfolder=f"{EDITED}/{number:04}")

    @property
    def stages(self) -> Path:
        """The folder that holds the objects, the edges and the verdicts on them."""
        return self.path / self.subfolder

    @property
    def objects(self) -> Path:
        return self.stages / "focus" / "objects.json"

    @property
    def edges(self) -> Path:
        return self.stages / "edges"

    def edge(self, name: str) -> Path:
        return self.edges / edge_folder(name) / "edge.json"

    def rewards(self, name: str) -> Path:
        return self.edge(name).with_name("rewards.json")

    def curve(self, name: str) -> Path:
        return self.edge(name).with_name(CURVE)

    def training(self, name: str) -> Path:
        return self.path / self.edges.name / edge_folder(name) / TRAINING

    def saved_edges(self) -> list[str]:
        """The names of the edges that were trained, stale or not."""
        return sorted(edge_of_folder(p.parent.name) for p in self.edges.glob("*/edge.json"))

    def owns(self, path: Path) -> bool:
        """Whether writing to `path` could overwrite one of the run's files."""
        files = (
            *(self.path / RUN_FILE, self.ledger, self.settings, self.imports, self.pending),
            *(self.timeline, self.student, self.hypotheses, self.evaluation, self.transfer),
            *(self.rollouts, self.objects.parent, self.edges, self.versions, self.draft.stages),
            *(self.path / EDITED, self.rules),
        )
        return is_within(path, *files)

    def check_spaces(self, spaces: Spaces) -> None:
        """Refuse an environment that no longer is what it was when the run was made."""
        if spaces != self.spaces:
            raise UsageError(
                f"The run in {self.path} was made for {self.spaces}, but {self.env.env_id} now has "
                f"{spaces}. Choose another --run-dir."
            )
