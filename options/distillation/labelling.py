"""`generate_soft_dataset`: from rollouts to a soft dataset, a batch of steps at a time."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from options.chain import OptionChain
from options.distillation.dataset import DEFAULT_LAMBDA, SoftDataset, check_lambda, smooth_weight
from options.distillation.teacher import Teacher
from options.edge import Agent, Edge
from options.kind import FAILED, kind_of
from options.state import BATCH, FRAME_BATCH, Piece, pieces
from rollouts.errors import UsageError
from rollouts.formats.dumps import FOCUS_DUMPS, count_steps, read_dump
from rollouts.formats.folders import Rollouts, open_rollouts
from rollouts.storage.files import PathLike
from rollouts.tracks import Tracks


def generate_soft_dataset(
    chain: OptionChain | PathLike,
    edge: str | None = None,
    rollouts: PathLike | None = None,
    weighting_lambda: float = DEFAULT_LAMBDA,
    flatten: bool = False,
    seed: int = 0,
) -> SoftDataset:
    """Every option's action probabilities on every state. This takes no environment step.

    Args:
        chain: a chain, or its run folder.
        edge: by default, the top one.
        rollouts: a rollout folder, or one with only a `focus_dumps.txt`. By default, the run's own.
        weighting_lambda: see `smooth_weight`.
        flatten: give probabilities over the game's actions, on the state of the whole chain.
        seed: draws the goals of an edge that takes them.
    """
    chain = chain if isinstance(chain, OptionChain) else OptionChain.load(chain)
    teacher, run = Teacher(chain.edge(edge), chain.objects, flatten), chain.folder
    check_lambda(weighting_lambda, teacher.num_actions)
    folder = run.rollouts if rollouts is None else Path(rollouts)
    is_runs_folder = folder.resolve() == run.rollouts.resolve()
    dump = folder / FOCUS_DUMPS
    if dump.exists() and {path.stem for path in folder.iterdir()} == {dump.stem}:
        if teacher.needs_frames:
            raise UsageError(f'"{teacher.edge.name}" reads frames, and a dump alone has none.')
        tracks = read_dump(dump).tracks
        tracks = chain.objects.with_scenes(tracks) if teacher.edge.reads_scenes else tracks
        batches, total = tracked_pieces(teacher, tracks, ()), len(tracks)
    else:
        recorded = open_rollouts(folder)
        recorded.match_to(run.env.env_id, run.spaces)
        if not is_runs_folder and dump.exists() and (lines := count_steps(dump)) != len(recorded):
            raise UsageError(
                f"{folder} has {len(recorded)} frames, but {dump.name} has {lines} steps. Run "
                "dump_focus again."
            )
        batches, total = _untracked_pieces(teacher, recorded), len(recorded)
    if not total:
        raise UsageError(f"{folder} holds no steps. Give --record-rollouts.")
    about = {
        "edge": teacher.edge.name,
        "env": run.env.env_id,
        "flatten": teacher.flat,
        "weighting_lambda": weighting_lambda,
        "unpaid_steps": 0 if is_runs_folder else total,
    }
    rng = np.random.default_rng(seed)
    return replace(label(teacher, batches, total, weighting_lambda, rng), about=about)


def label(
    teacher: Teacher,
    batches: Iterable[Piece],
    total: int,
    weighting_lambda: float,
    rng: np.random.Generator,
) -> SoftDataset:
    """Label `total` steps, a batch at a time, so that only the result grows with their number."""
    arrays: dict[str, np.ndarray] = {}
    probs = np.empty((len(teacher.edge.rewards), total, teacher.num_actions), np.float32)
    done = 0
    for tracks, lead, frames in batches:
        states, resp = teacher.state.of(tracks, frames)
        goals = teacher.draw_goals(tracks, rng)
        rows = slice(done, done + len(tracks) - lead)
        fresh = np.arange(lead, len(tracks))
        asked = teacher.probs(tracks, frames, fresh, None if goals is None else goals[fresh])
        probs[:, rows] = smooth_weight(asked, weighting_lambda)
        columns = {
            "states": states,
            "games": tracks.starts.astype(np.int32),
            "taken": teacher.taken(tracks, frames).astype(np.int16),
            "achieved": _outcomes(teacher.edge, tracks).astype(np.int16),
        }
        if goals is not None:
            columns["parameters"] = goals.astype(np.float32)
        for name, values in columns.items():
            if name not in arrays:
                arrays[name] = np.empty((total, *values.shape[1:]), values.dtype)
            arrays[name][rows] = values[lead:]
        done = rows.stop
    _look_ahead(arrays["achieved"], arrays["games"])
    arrays["games"][0] = 0
    np.cumsum(arrays["games"], out=arrays["games"])
    return SoftDataset(soft_actions=probs, resps=resp, about={}, **arrays, **teacher.names(resp))


def tracked_pieces(
    teacher: Teacher, tracks: Tracks, frames: Iterable[np.ndarray], first: int = 0
) -> Iterator[Piece]:
    """Split tracked steps into batches, from step `first` on. `frames` begin at step 0."""
    return pieces(tracks, frames if teacher.needs_frames else None, teacher.memory, first)


def _untracked_pieces(teacher: Teacher, rollouts: Rollouts) -> Iterator[Piece]:
    size = FRAME_BATCH if teacher.needs_frames else BATCH
    frames = rollouts.frames()
    tracks = None
    tracker = teacher.tracker()
    held: list[np.ndarray] = []
    for start in range(0, len(rollouts), size):
        lead, new = min(start, teacher.memory), islice(frames, size)
        if teacher.needs_frames:
            held = [*held[len(held) - lead :], *new]
        more = tracker.follow(rollouts, start, held[lead:] if teacher.needs_frames else new)
        tracks = tracks[-lead:].extended(more) if tracks else more
        yield Piece(tracks, lead, np.array(held))


def _look_ahead(events: np.ndarray, starts: np.ndarray) -> None:
    """Replace each of `EdgeKind.outcomes`, in place, with the next one of its game; or with -1."""
    coming = -1
    for step in range(len(events) - 1, -1, -1):
        event, events[step] = events[step], coming
        if starts[step] or event != -1:
            coming = -1 if starts[step] or event == FAILED else event


def _outcomes(edge: Edge, tracks: Tracks) -> np.ndarray:
    """Return the (N,) `EdgeKind.outcomes`. For an agent, every step counts as a success."""
    if isinstance(edge, Agent):
        return np.zeros(len(tracks), int)
    return kind_of(edge).outcomes(edge, tracks)
