"""Factored states: vectors built from objects' positions. Training and play both use this."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rollouts.edges import ACTION
from rollouts.errors import UsageError
from rollouts.formats.dumps import FOCUS_DUMPS, read_dump
from rollouts.formats.folders import open_rollouts
from rollouts.maps import map_around
from rollouts.scenes import Scenes, positions_of
from rollouts.sets import relative_sets, scene_part
from rollouts.storage.files import PathLike
from rollouts.tracks import Tracks
from rollouts.util.compiled import compiled
from rollouts.util.plugins import canonical, is_plugin, look_up

MEMORY = 3
"""Steps that a state depends on. The form `acc` needs the most."""

POSITION, ATTRIBUTE, OFFSET, VELOCITY, ACCELERATION, LAST_ACTION = range(6)
"""The quantities that a column of a state may hold. `_read_columns` defines each."""
_NO_OBJECT = -1
"""Stands for `Action`, which has no column in the tracks."""


class _ColumnForm(NamedTuple):
    """A state form that is read from positions, attributes and actions."""

    columns: tuple[tuple[int, int], ...]
    """The quantity and the axis (0 for rows, 1 for columns) of each column that it gives."""
    every_instance: bool = False
    """Whether it gives those columns for each of the objects `name0`, `name1`, ..."""


_ArrayForm = Callable[[Tracks, str, str, np.ndarray | None], np.ndarray]
"""Any other form: a function of the tracks, the object, the target and the frames."""


def _raw(tracks: Tracks, name: str, target: str, frames: np.ndarray | None) -> np.ndarray:
    if frames is None:
        raise UsageError('The form "raw" needs frames.')
    return frames.reshape(len(frames), -1)


def _scene_field(field: str, tracks: Tracks, *_: object) -> np.ndarray:
    return scene_part(tracks.scenes or Scenes.empty(len(tracks)), field)


def _map(tracks: Tracks, name: str, *_: object) -> np.ndarray:
    scenes = tracks.scenes or Scenes.empty(len(tracks))
    positions = positions_of(scenes.instances[:, 0]) if name == ACTION else tracks.position(name)
    return map_around(scenes.maps, positions)


def _users_form(
    form: str, function: Callable[..., Any], tracks: Tracks, name: str, target: str, _: object
) -> np.ndarray:
    values = np.asarray(function(tracks, name, target), float)
    if values.ndim != 2 or len(values) != len(tracks) or not np.isfinite(values).all():
        raise UsageError(
            f'The state form "{form}" must give finite numbers of the shape '
            f"({len(tracks)}, columns), one row a step. It gave {values.shape}."
        )
    return values


_BOUNDS = (POSITION, 0), (POSITION, 1)
_FEATURE = ((ATTRIBUTE, 0),)
STATE_FORMS: dict[str, _ColumnForm | _ArrayForm] = {
    "bounds": _ColumnForm(_BOUNDS),
    "prox": _ColumnForm(((OFFSET, 0), (OFFSET, 1))),
    "xprox": _ColumnForm(((OFFSET, 1),)),
    "vel": _ColumnForm(((VELOCITY, 0), (VELOCITY, 1))),
    "acc": _ColumnForm(((ACCELERATION, 0), (ACCELERATION, 1))),
    "feature": _ColumnForm(_FEATURE),
    "last_action": _ColumnForm(((LAST_ACTION, 0),)),
    "full": _ColumnForm(_BOUNDS + _FEATURE),
    "multibounds": _ColumnForm(_BOUNDS, every_instance=True),
    "multifull": _ColumnForm(_BOUNDS + _FEATURE, every_instance=True),
    "bin": _ColumnForm(_FEATURE, every_instance=True),
    "raw": _raw,
    "set": lambda tracks, name, *_: relative_sets(tracks, name),
    "surroundings": partial(_scene_field, "surroundings"),
    "camera": partial(_scene_field, "camera"),
    "map": _map,
}
SCENE_FORMS = ("set", "surroundings", "camera", "map")
"""The forms that read `Tracks.scenes`."""
ACTION_FORMS = ("last_action", "surroundings", "camera")
"""The forms that belong to `Action`, and to no object."""


def _state_form(form: str) -> _ColumnForm | _ArrayForm:
    """Look up a built-in form, or `module:function`, which takes tracks, a name and the target."""
    found = look_up("state form", form, STATE_FORMS)
    return partial(_users_form, form, found) if is_plugin(form) else found


@compiled
def _read_columns(
    columns: np.ndarray,
    positions: np.ndarray,
    attributes: np.ndarray,
    actions: np.ndarray,
    starts: np.ndarray,
) -> np.ndarray:
    """Compute (N, D) values from tracks. Each of the (D, 4) `columns` is a quantity, an object (or
    for `LAST_ACTION`, an action), an axis, and the object that an `OFFSET` is measured from."""
    values = np.zeros((len(actions), len(columns)), np.float32)
    for t in range(len(actions)):
        for i in range(len(columns)):
            quantity, k, axis = columns[i, 0], columns[i, 1], columns[i, 2]
            if quantity == LAST_ACTION:
                values[t, i] = t > 0 and not starts[t] and actions[t - 1] == k
            elif quantity == ATTRIBUTE:
                values[t, i] = actions[t] if k == _NO_OBJECT else attributes[t, k]
            elif quantity == POSITION:
                values[t, i] = _coordinate(positions, t, k, axis)
            elif quantity == OFFSET:
                target = _coordinate(positions, t, columns[i, 3], axis)
                values[t, i] = target - _coordinate(positions, t, k, axis)
            elif _is_followed(attributes, starts, t, k):
                move = positions[t, k, axis] - positions[t - 1, k, axis]
                if quantity == VELOCITY:
                    values[t, i] = move
                elif _is_followed(attributes, starts, t - 1, k):
                    values[t, i] = move - (positions[t - 1, k, axis] - positions[t - 2, k, axis])
    return values


@compiled
def _coordinate(positions: np.ndarray, t: int, k: int, axis: int) -> float:
    return 0.0 if k == _NO_OBJECT else positions[t, k, axis]


@compiled
def _is_followed(attributes: np.ndarray, starts: np.ndarray, t: int, k: int) -> bool:
    """Whether object `k` is present at step `t` and at the step before, within one game."""
    if k == _NO_OBJECT or t == 0 or starts[t]:
        return False
    return attributes[t, k] != 0 and attributes[t - 1, k] != 0


class _Layout(NamedTuple):
    """Where the columns of a state come from, in tracks of the objects `names`."""

    names: tuple[str, ...]
    columns: np.ndarray
    """The table that `_read_columns` takes, for all the parts that have a `_ColumnForm`."""
    spans: list[slice]
    """The rows of that table that belong to each part."""
    lengths: np.ndarray
    """(parts,): the length of each of those spans."""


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
        self._forms = [_state_form(form) for _, form in state_forms]
        for name, form in state_forms:
            if form in ACTION_FORMS and name != ACTION:
                raise UsageError(f'The form "{form}" belongs to "{ACTION}", not to "{name}".')
        self.target = target
        self.state_forms = [(name, canonical(form)) for name, form in state_forms]
        self.num_actions = num_actions
        self._has_array_form = any(map(callable, self._forms))
        self._reads_last_action = (ACTION, "last_action") in self.state_forms
        self._reads_action = any(
            (ACTION, form) in self.state_forms for form in ("feature", "full", "multifull", "bin")
        )
        self._layout: _Layout | None = None
        self._recent: deque[dict[str, tuple[float, ...]]] = deque(maxlen=MEMORY)

    def get_states(
        self, tracks: Tracks, frames: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Every step's state, (N, D) float32, and the length of each part, (parts,).

        `frames`, (N, H, W, C), is needed by the form `raw` alone.
        """
        if self._layout is None or self._layout.names != tracks.names:
            self._layout = self._layout_in(tracks)
        if self._reads_last_action and self.num_actions:
            highest = max(tracks.actions.tolist(), default=0)  # for a few steps, quicker than NumPy
            if highest >= self.num_actions:
                raise UsageError(f"Action {highest} does not fit {self.num_actions} actions.")
        actions = tracks.attribute(ACTION) if self._reads_action else tracks.actions
        values = _read_columns(
            self._layout.columns,
            np.ascontiguousarray(tracks.positions, float),
            np.ascontiguousarray(tracks.attributes, float),
            np.ascontiguousarray(actions, int),
            np.ascontiguousarray(tracks.starts, bool),
        )
        if not self._has_array_form:
            return values, self._layout.lengths.copy()
        parts = [
            form(tracks, name, self.target, frames) if callable(form) else values[:, span]
            for (name, _), form, span in zip(
                self.state_forms, self._forms, self._layout.spans, strict=True
            )
        ]
        lengths = np.array([part.shape[1] for part in parts])
        return np.concatenate(parts, axis=1, dtype=np.float32), lengths

    def _layout_in(self, tracks: Tracks) -> _Layout:
        columns: list[tuple[int, int, int, int]] = []
        spans = []
        for (name, _), form in zip(self.state_forms, self._forms, strict=True):
            first = len(columns)
            if isinstance(form, _ColumnForm):
                columns += self._columns_of(tracks, name, form)
            spans.append(slice(first, len(columns)))
        lengths = np.array([span.stop - span.start for span in spans])
        return _Layout(tracks.names, np.array(columns, int).reshape(-1, 4), spans, lengths)

    def _columns_of(
        self, tracks: Tracks, name: str, form: _ColumnForm
    ) -> list[tuple[int, int, int, int]]:
        """The rows that one part adds to the table that `_read_columns` takes."""

        def index(name: str) -> int:
            return _NO_OBJECT if name == ACTION else tracks.index(name)

        first_quantity = form.columns[0][0]
        target = index(self.target) if first_quantity == OFFSET else _NO_OBJECT
        if first_quantity == LAST_ACTION:
            if not self.num_actions:
                raise UsageError('The form "last_action" needs GetState(..., num_actions=).')
            objects = list(range(self.num_actions))
        elif form.every_instance and name != ACTION:
            objects = tracks.instances(name).tolist()
        else:
            objects = [index(name)]
        return [(quantity, k, axis, target) for k in objects for quantity, axis in form.columns]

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
    if "map" in forms:
        raise UsageError(f'{path} holds no map. Give the form "map" the tracks of `chain.tracks`.')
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
    """The least and the greatest value of each column of a folder's states, as (2, D)."""
    states, _ = load_states(state, folder, filename)
    return np.stack([states.min(axis=0), states.max(axis=0)])
