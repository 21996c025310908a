"""The newest state of a game in play, read off its last few steps in one compiled loop.

`EdgeState.of` defines the states, and is quick for many steps. For one step nearly all its time
goes into calling NumPy, so here each column of the state gets a recipe that is worked out once.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from options.state import EdgeState
from rollouts.edges import ACTION
from rollouts.scenes import Scenes
from rollouts.sets import scene_part
from rollouts.state import SCENE_FORMS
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
            (state.columns(self.resp, part)[:, 0].tolist(), part[1])
            for part in state.forms
            if part[1] in SCENE_FORMS
        ]
        self._target = sample.names.index(state.target) if state.target in sample.names else -1

    def __call__(
        self, recent: Tracks, frames: np.ndarray | None, scenes: Sequence[Scenes]
    ) -> np.ndarray:
        """float32 (D,). `scenes` are those of the recent steps, one each, if it reads any."""
        if self._recipes is None:
            return self._state.of(with_scenes(recent, scenes), frames)[0][-1]
        state = _read(
            self._recipes, self._target, recent.positions, recent.attributes, recent.actions
        )
        for firsts, form in self._scene_parts:
            for age, first in enumerate(reversed(firsts)):
                values = scene_part(scenes[max(len(scenes) - 1 - age, 0)], form)[0]
                state[first : first + len(values)] = values
        return state


def with_scenes(recent: Tracks, scenes: Sequence[Scenes]) -> Tracks:
    return replace(recent, scenes=Scenes.joined(list(scenes)[-len(recent) :])) if scenes else recent


def _recipes(state: EdgeState, tracks: Tracks, resp: np.ndarray) -> np.ndarray | None:
    """(D, 4): each column's age in steps, quantity, object or action, and axis.

    None if a part has no recipe, as the frame and a user's own form have not.
    """
    columns = []
    for (name, form), length in zip(state.forms, resp.tolist(), strict=False):
        if form in SCENE_FORMS and name == ACTION:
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
