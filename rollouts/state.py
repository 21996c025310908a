"""Factored states: vectors built from objects' positions."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rollouts.edges import ACTION
from rollouts.errors import UsageError
from rollouts.formats.dumps import FOCUS_DUMPS, read_dump
from rollouts.formats.folders import open_rollouts
from rollouts.scenes import Scenes
from rollouts.sets import relative_sets, scene_part
from rollouts.storage.files import PathLike
from rollouts.tracks import Tracks
from rollouts.util.plugins import canonical, is_plugin, look_up

MEMORY = 3
"""Steps that the longest-looking form, `acc`, needs."""


@dataclass(frozen=True)
class _Source:
    """What a state form may read."""

    tracks: Tracks
    target: str
    num_actions: int | None
    frames: np.ndarray | None


def _bounds(source: _Source, name: str) -> np.ndarray:
    return source.tracks.position(name)


def _prox(source: _Source, name: str) -> np.ndarray:
    return source.tracks.position(source.target) - source.tracks.position(name)


def _feature(source: _Source, name: str) -> np.ndarray:
    return source.tracks.attribute(name)[:, None]


def _full(source: _Source, name: str) -> np.ndarray:
    return np.hstack([_bounds(source, name), _feature(source, name)])


def _difference(source: _Source, name: str, order: int) -> np.ndarray:
    """Zero unless the object is present in all of the `order + 1` steps, within one game."""
    values = source.tracks.position(name)
    result = np.zeros(values.shape)
    if name != ACTION:
        present = source.tracks.attribute(name) != 0
        valid = present[1:] & present[:-1] & ~source.tracks.starts[1:]
        values = values[1:] - values[:-1]
        if order == 2:
            values, valid = values[1:] - values[:-1], valid[1:] & valid[:-1]
        np.copyto(result[order:], values, where=valid[:, None])
    return result


def _last_action(source: _Source, name: str) -> np.ndarray:
    if not source.num_actions:
        raise UsageError('The form "last_action" needs GetState(..., num_actions=).')
    tracks = source.tracks
    if tracks.actions.max(initial=0) >= source.num_actions:
        raise UsageError(
            f"Action {tracks.actions.max()} does not fit {source.num_actions} actions."
        )
    one_hot = np.zeros((len(tracks), source.num_actions))
    one_hot[1:] = tracks.actions[:-1, None] == np.arange(source.num_actions)
    one_hot[tracks.starts] = 0
    return one_hot


def _raw(source: _Source, name: str) -> np.ndarray:
    if source.frames is None:
        raise UsageError('The form "raw" needs frames.')
    return source.frames.reshape(len(source.frames), -1)


def _of_scenes(source: _Source, form: str) -> np.ndarray:
    return scene_part(source.tracks.scenes or Scenes.empty(len(source.tracks)), form)


_Form = Callable[[_Source, str], np.ndarray]


def _of_every_instance(form: _Form, parts: slice) -> _Form:
    """`parts` picks what `form` gives from an object's row, column and attribute."""

    def of_all(source: _Source, name: str) -> np.ndarray:
        if name == ACTION:
            return form(source, name)
        tracks, columns = source.tracks, source.tracks.instances(name)
        values = [*tracks.positions.transpose(2, 0, 1), tracks.attributes][parts]
        return np.stack([table[:, columns] for table in values], axis=2).reshape(len(tracks), -1)

    return of_all


STATE_FORMS: dict[str, _Form] = {
    "bounds": _bounds,
    "prox": _prox,
    "xprox": lambda source, name: _prox(source, name)[:, 1:],
    "vel": lambda source, name: _difference(source, name, 1),
    "acc": lambda source, name: _difference(source, name, 2),
    "feature": _feature,
    "last_action": _last_action,
    "full": _full,
    "multibounds": _of_every_instance(_bounds, slice(0, 2)),
    "multifull": _of_every_instance(_full, slice(0, 3)),
    "bin": _of_every_instance(_feature, slice(2, 3)),
    "raw": _raw,
    "set": lambda source, name: relative_sets(source.tracks, name),
    "surroundings": lambda source, name: _of_scenes(source, "surroundings"),
    "camera": lambda source, name: _of_scenes(source, "camera"),
}
SCENE_FORMS = ("set", "surroundings", "camera")
"""Those that read `Tracks.scenes`."""
ACTION_FORMS = ("last_action", "surroundings", "camera")
"""Those that belong to `Action`, and to no object."""


def state_form(form: str) -> _Form:
    """A built-in form; or `module:function`, which takes tracks, a name and the target."""
    if found := STATE_FORMS.get(form):
        return found
    function = look_up("state form", form, STATE_FORMS)

    def users_own(source: _Source, name: str) -> np.ndarray:
        values = np.asarray(function(source.tracks, name, source.target), float)
        if values.ndim != 2 or len(values) != len(source.tracks) or not np.isfinite(values).all():
            raise UsageError(
                f'The state form "{form}" must give finite numbers of the shape '
                f"({len(source.tracks)}, columns), one row a step. It gave {values.shape}."
            )
        return values

    return users_own if is_plugin(form) else function


class GetState:
    """Joins `(object, form)` parts into one state vector. docs/python.md lists the forms.

    Args:
        target: the object that `prox` and `xprox` measure from; an edge's head.
        state_forms: the parts, in order.
        num_actions: the width of `last_action`. `load_states` can take it from the dump.
    """

    def __init__(
        self, target: str, state_forms: Sequence[tuple[str, str]], num_actions: int | None = None
    ) -> None:
        if not state_forms:
            raise UsageError("A state needs at least one (object, form) pair.")
        for name, form in state_forms:
            state_form(form)
            if form in ACTION_FORMS and name != ACTION:
                raise UsageError(f'The form "{form}" belongs to "{ACTION}", not to "{name}".')
        self.target = target
        self.state_forms = [(name, canonical(form)) for name, form in state_forms]
        self.num_actions = num_actions
        self._recent: deque[dict[str, tuple[float, ...]]] = deque(maxlen=MEMORY)

    def get_states(
        self, tracks: Tracks, frames: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Every step's state, (N, D) float32, and the length of each part, (parts,).

        `frames`, (N, H, W, C), is needed by the form `raw` alone.
        """
        source = _Source(tracks, self.target, self.num_actions, frames)
        parts = [state_form(form)(source, name) for name, form in self.state_forms]
        return np.concatenate(parts, axis=1, dtype=np.float32), np.array(
            [part.shape[1] for part in parts]
        )

    def get_state(
        self, objects: Mapping[str, Sequence[float]], frame: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The next step's state, (D,), and the length of each part.

        `objects` is one line of a dump: each name's `(row, col, attribute)`. Differences come
        from the calls before, so call `reset` when a game starts.
        """
        self._recent.append({name: tuple(entry) for name, entry in objects.items()})
        names = tuple(name for name in objects if name != ACTION)
        rows = [[step.get(name, (0, 0, 0)) for name in names] for step in self._recent]
        table = np.array(rows, dtype=float).reshape(len(rows), len(names), 3)
        actions = np.array([step[ACTION][2] if ACTION in step else -1 for step in self._recent])
        tracks = Tracks(
            names, table[..., :2], table[..., 2], actions.astype(int), np.arange(len(rows)) == 0
        )
        frames = None if frame is None else np.stack([frame] * len(rows))
        states, resp = self.get_states(tracks, frames)
        return states[-1], resp

    def reset(self) -> None:
        """Forget the steps that `get_state` has seen."""
        self._recent.clear()


def load_states(
    state: GetState,
    folder: PathLike,
    filename: str = FOCUS_DUMPS,
    length_constraint: int | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Read a rollout folder's dump as (N, D) states, with the length of each part, (parts,).

    `length_constraint` keeps only the last so many steps, with the values that they have in the
    whole dump.
    """
    if length_constraint is not None and length_constraint < 1:
        raise UsageError(f"length_constraint must be 1 or more, or None, not {length_constraint}.")
    path = Path(folder) / filename
    dump = read_dump(path)
    total = len(dump.tracks)
    kept = min(length_constraint or total, total)
    first = max(total - kept - (MEMORY - 1), 0)
    forms = {form for _, form in state.state_forms}
    if "last_action" in forms and not dump.num_actions:
        raise UsageError(f'{path} has no "{ACTION}" entries, which "last_action" needs.')
    frames = None
    if "raw" in forms:
        rollouts = open_rollouts(folder)
        if len(rollouts) != total:
            raise UsageError(f"{folder} has {len(rollouts)} frames, but {path.name} {total} steps.")
        frames = np.stack(list(rollouts.frames(first)))
    reader = GetState(state.target, state.state_forms, state.num_actions or dump.num_actions)
    states, resps = reader.get_states(dump.tracks[first:], frames)
    return states[-kept:], resps


def compute_minmax(state: GetState, folder: PathLike, filename: str = FOCUS_DUMPS) -> np.ndarray:
    """(2, D): the least and the greatest value of each column of the folder's states."""
    states, _ = load_states(state, folder, filename)
    return np.stack([states.min(axis=0), states.max(axis=0)])
