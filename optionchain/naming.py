"""Which run folder, and which edge, a command line means."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from string import ascii_uppercase

from object_recognition.objects import Objects
from optionchain.settings import DEFAULT_NAMES, RunSettings
from rollouts.edges import ACTION, REWARD, check_names, edge_name, get_edge, same_edge
from rollouts.envs.environments import DEFAULT_ENV
from rollouts.errors import UsageError, unknown
from rollouts.storage.run_folder import RUN_FILE, RunFolder

MAX_ROLES = 3


def run_path(settings: RunSettings) -> Path:
    """`--run-dir`, or the environment's own folder: `runs/breakout` for `ALE/Breakout-v5`."""
    if settings.run_dir:
        return settings.run_dir
    game = re.sub(r"^.*[:/]|-v\d+$", "", settings.env_id or DEFAULT_ENV)
    return Path("runs", re.sub(r"\W+", "-", game.lower()))


def existing_run(settings: RunSettings) -> RunFolder | None:
    """The run folder, if there is one, checked against the environment and names asked for."""
    path = run_path(settings)
    if not (path / RUN_FILE).exists():
        return None
    folder = RunFolder.open(path)
    if settings.env_id not in (None, folder.env.env_id):
        raise UsageError(
            f"The run in {path} was made for {folder.env.env_id}, not for {settings.env_id}. "
            f"Use --env {folder.env.env_id}, or choose another --run-dir."
        )
    if settings.names and settings.names != folder.names[: len(settings.names)]:
        raise UsageError(
            f"The run in {path} names its objects {' '.join(folder.names)}. Leave out --names, "
            "or choose another --run-dir."
        )
    return folder


def required_run(settings: RunSettings) -> RunFolder:
    """`existing_run`, where a missing run is an error."""
    return existing_run(settings) or RunFolder.open(run_path(settings))


def role_names(given: Sequence[str] | None) -> tuple[str, ...]:
    """The names by role. If only one is given, the second object gets a numbered name."""
    names = tuple(given or DEFAULT_NAMES)
    check_names(names)
    return names if len(names) > 1 else (*names, *numbered_names(1, names))


def numbered_names(count: int, taken: Sequence[str]) -> list[str]:
    """Names for objects that have no role."""
    names = (f"Object{number}" for number in range(1, count + len(taken) + 1))
    return [name for name in names if name.lower() not in map(str.lower, taken)][:count]


def group_name(taken: Sequence[str]) -> str:
    """A name for alike objects that have no role. It ends in a letter, as their numbers follow."""
    names = (f"Group{letter}" for letter in ascii_uppercase)
    return next(name for name in names if name.lower() not in map(str.lower, taken))


def is_cut_off(edge: str | None) -> bool:
    """Whether this is what a shell leaves of an unquoted `Tail->Head`."""
    return edge is not None and edge.endswith("-")


@dataclass(frozen=True)
class Roster:
    """The objects and the edges that a command line may name."""

    names: tuple[str, ...]
    """By role."""
    found: tuple[str, ...] = ()
    """The objects that the run has."""
    saved: tuple[str, ...] = ()
    """Its edges."""

    @classmethod
    def of(cls, settings: RunSettings) -> "Roster":
        if not (folder := existing_run(settings)):
            return cls(role_names(settings.names))
        found = Objects.load(folder.objects).names if folder.objects.exists() else []
        return cls(folder.names, tuple(found), tuple(folder.saved_edges()))

    @property
    def edges(self) -> list[str]:
        """Those between the roles, the lowest first; then others that the run has."""
        roles = [
            edge_name(head, [tail]) for tail, head in pairwise([ACTION, *self.names[:MAX_ROLES]])
        ]
        return [*roles, *(edge for edge in self.saved if edge not in roles)]

    @property
    def heads(self) -> list[str]:
        """The objects that have an edge into them, or can get one."""
        heads = (get_edge(edge)[0] for edge in self.edges)
        return [head for head in dict.fromkeys(heads) if head != REWARD]

    def edge_into(self, head: str) -> str:
        return next(edge for edge in self.edges if get_edge(edge)[0] == head)

    def depth(self, name: str) -> int:
        """The number of edges from `Action` to an object; -1 if there is no way."""
        if name not in self.heads:
            return 0 if name == ACTION else -1
        return 1 + self.depth(get_edge(self.edge_into(name))[1][-1])

    def resolve(self, edge: str | None) -> str:
        """The edge that `edge` means, with the tail that it acts through last.

        None means the second edge, and `Tail-` the one that leaves Tail.
        """
        choices = self.edges + [
            e for h in self.heads if (e := edge_name(REWARD, [h])) not in self.saved
        ]
        if edge is None:
            return choices[1]
        if is_cut_off(edge):
            return self._leaving(edge, choices)
        head, tails = get_edge(edge)
        objects = list(dict.fromkeys([ACTION, *self.names, *self.found, REWARD]))
        for name in [*tails, head]:
            if name not in objects:
                listed = ", ".join(f'"{choice}"' for choice in choices)
                raise UsageError(
                    f"{unknown('object', name, objects)} The edges are {listed}; "
                    "--names changes the names."
                )
        if known := next((choice for choice in choices if same_edge(choice, edge)), None):
            return known
        tails.sort(key=self.depth)
        if edge_name(head, tails[-1:]) not in choices or REWARD in tails:
            raise unknown("edge", edge, choices)
        return edge_name(head, tails)

    def _leaving(self, cut_off: str, choices: list[str]) -> str:
        """Trained edges come first, and then the one to the next role."""
        meant = [choice for choice in choices if choice.startswith(f"{cut_off}>")]
        meant = [choice for choice in meant if choice in self.saved] or meant[:1]
        if len(meant) != 1:
            listed = ", ".join(f'"{choice}"' for choice in meant)
            error = (
                f"Several edges could be meant: {listed}."
                if meant
                else unknown("edge", f"{cut_off}>...", choices)
            )
            raise UsageError(f"{error} Put the edge in quotes, or the shell takes the arrow.")
        return meant[0]
