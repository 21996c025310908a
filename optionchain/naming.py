"""Which run folder, and which edge, a command line means."""

import re
from collections.abc import Sequence
from pathlib import Path

from optionchain.settings import DEFAULT_NAMES, RunSettings
from rollouts.edges import ACTION, check_names, edge_name, get_edge
from rollouts.environments import DEFAULT_ENV
from rollouts.errors import UsageError, unknown
from rollouts.run_folder import RUN_FILE, RunFolder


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


def trainable_edges(names: Sequence[str]) -> list[str]:
    """The edges that a run with these names can have, the lowest first."""
    return [edge_name(names[0], [ACTION]), edge_name(names[1], [names[0]])]


def is_cut_off(edge: str | None) -> bool:
    """Whether this is what a shell leaves of an unquoted `Tail->Head`."""
    return edge is not None and edge.endswith("-")


def resolve_edge(edge: str | None, names: Sequence[str]) -> str:
    """The trainable edge that `edge` means. `Tail-` means the one that leaves Tail."""
    choices = trainable_edges(names)
    if edge is None:
        return choices[-1]
    if is_cut_off(edge):
        meant = [choice for choice in choices if choice.startswith(f"{edge}>")]
        if not meant:
            error = unknown("edge", f"{edge}>...", choices)
            raise UsageError(f"{error} Put the edge in quotes, or the shell takes the arrow.")
        return meant[0]
    head, tails = get_edge(edge)
    for name in [*tails, head]:
        if name not in (ACTION, *names):
            listed = " and ".join(f'"{choice}"' for choice in choices)
            error = unknown("object", name, (ACTION, *names))
            raise UsageError(f"{error} The edges are {listed}; --names changes the names.")
    if edge_name(head, tails) not in choices:
        raise unknown("edge", edge, choices)
    return edge_name(head, tails)
