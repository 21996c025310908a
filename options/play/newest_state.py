"""The newest state of a game in play, read off its last few steps in one compiled loop.

`EdgeState.of` defines the states, and is quick for many steps. For one step nearly all its time
goes into calling NumPy, so here each column of the state gets a recipe that is worked out once.
"""

import numpy as np

from options.state import EdgeState
from rollouts.edges import ACTION
from rollouts.state import SCENE_FORMS, GetState
from rollouts.tracks import Tracks
from rollouts.util.compiled import compiled

POSITION, PRESENCE, OFFSET, VELOCITY, ACCELERATION, LAST_ACTION, SCENE = range(7)

_BOUNDS, _FEATURE = [(POSITION, 0), (POSITION, 1)], [(PRESENCE, 0)]
_OF_ONE = {
    "bounds": _BOUNDS,
    "prox": [(OFFSET, 0), (OFFSET, 1)],
    "xprox": [(OFFSET, 1)],
    "vel": [(VELOCITY, 0), (VELOCITY, 1)],
    "acc": [(ACCELERATION, 0), (ACCELERATION, 1)],
    "feature": _FEATURE,
    "full": _BOUNDS + _FEATURE,
}
"""The columns of each form, as a quantity and an axis."""
_OF_EVERY_INSTANCE = {"multibounds": _BOUNDS, "multifull": _BOUNDS + _FEATURE, "bin": _FEATURE}


class NewestState:
    """Gives the last row of `state.of`, for one game's tracks of the same objects as `sample`."""

    def __init__(self, state: EdgeState, sample: Tracks, frames: np.ndarray | None) -> None:
        self._state, self.resp = state, state.of(sample, frames)[1]
        self._recipes = _recipes(state, sample, self.resp)
        self._scene_parts = [
            (state.columns(self.resp, part), GetState(state.target, [part]))
            for part in state.forms
            if part[1] in SCENE_FORMS
        ]
        self._target = sample.names.index(state.target) if state.target in sample.names else -1

    def __call__(self, recent: Tracks, frames: np.ndarray | None) -> np.ndarray:
        """float32 (D,)."""
        if self._recipes is None:
            return self._state.of(recent, frames)[0][-1]
        state = _read(
            self._recipes, self._target, recent.positions, recent.attributes, recent.actions
        )
        if self._scene_parts:
            last = recent[-self._state.num_stack :]
            for columns, reader in self._scene_parts:
                values = reader.get_states(last)[0]
                if len(values) < len(columns):  # a game's first step repeats
                    state[columns] = values[0]
                state[columns[-len(values) :]] = values
        return state


def _recipes(state: EdgeState, tracks: Tracks, resp: np.ndarray) -> np.ndarray | None:
    """(D, 4): each column's age in steps, quantity, object or action, and axis.

    None if a part has no recipe, as the frame and a user's own form have not.
    """
    columns = []
    for (name, form), length in zip(state.forms, resp.tolist(), strict=False):
        if form in SCENE_FORMS:
            columns += [(SCENE, 0, 0)] * length
        elif form == "last_action":
            columns += [(LAST_ACTION, action, 0) for action in range(state.num_actions)]
        elif form in _OF_ONE and ACTION not in (name, state.target):
            columns += [(what, tracks.names.index(name), axis) for what, axis in _OF_ONE[form]]
        elif form in _OF_EVERY_INSTANCE and name != ACTION:
            each = _OF_EVERY_INSTANCE[form]
            columns += [(what, k, axis) for k in tracks.instances(name) for what, axis in each]
        else:
            return None
    return np.array([(age, *c) for age in reversed(range(state.num_stack)) for c in columns])


@compiled
def _read(
    recipes: np.ndarray, target: int, places: np.ndarray, present: np.ndarray, actions: np.ndarray
) -> np.ndarray:
    state = np.zeros(len(recipes), np.float32)
    for i in range(len(recipes)):
        age, what, k, axis = recipes[i, 0], recipes[i, 1], recipes[i, 2], recipes[i, 3]
        t = max(len(actions) - 1 - age, 0)
        if what == SCENE:
            continue
        if what == POSITION:
            state[i] = places[t, k, axis]
        elif what == PRESENCE:
            state[i] = present[t, k]
        elif what == OFFSET:
            state[i] = places[t, target, axis] - places[t, k, axis]
        elif what == LAST_ACTION:
            state[i] = t >= 1 and actions[t - 1] == k
        elif t >= 1 and present[t, k] and present[t - 1, k]:
            move = places[t, k, axis] - places[t - 1, k, axis]
            if what == VELOCITY:
                state[i] = move
            elif t >= 2 and present[t - 2, k]:
                state[i] = move - (places[t - 1, k, axis] - places[t - 2, k, axis])
    return state
