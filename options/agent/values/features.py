"""What the value net reads: a row of features for each instance of a set, and one for the rest.

Stored weights assume every number here, so none is a setting. Lengths are in units of 1/210 of the
frame's longer side.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rollouts.scenes import DISPLAY, SETTLED
from rollouts.sets import SET_COLUMNS, SET_SIZE, WIDTH
from rollouts.storage.keys import array, key
from rollouts.util.compiled import compiled

INSTANCE_FEATURES, PLAYER_FEATURES = 40, 40
PRESENT = 20
"""The feature that is 1 for any instance. It serves as the bias."""
ODD_INSTANCE_FEATURES = ([0, 1, 2, 4, 5, 7, 8, 9], [10, 11, 12, 14, 15, 17, 18, 19])
ODD_PLAYER_FEATURES = ([0, 1, 2, 4, 5, 6, 8, 10, 25], [12, 13, 14, 16, 17, 18, 20, 22, 25])
"""The features that change their sign when the rows, or the columns, of the frame are reversed."""
SIDE_AND_HEADING = ([2, 4], [12, 14])
"""For each axis, the features of an instance's offset from the player, and of its velocity."""
_NEARNESS = [3, 13]
_STILLNESS = 24
_IS_GAUGE = 27
_TOUCHING = 1.9
"""The nearness along an axis at a gap of a quarter of a unit. With none it is 2."""
CODE = 9
"""The number of random Fourier features of a colour, which tell colours apart despite noise."""
MAX_INPUT = 6.0
"""The context is clipped at so many standard deviations, so that no jump dominates it."""
_ROW, _VELOCITY, _SIZE, _FILL, _LEAN, _SLANT, _COLOUR, _LABEL, _STILL, _UNSEEN = map(
    SET_COLUMNS.index,
    (
        "row",
        "row_velocity",
        "height",
        "fill",
        "row_lean",
        "slant",
        "red",
        "label",
        "still",
        "unseen",
    ),
)


class Inputs(NamedTuple):
    instances: np.ndarray
    """The float32 (N, SET_SIZE, INSTANCE_FEATURES) set. A row with no instance is all 0."""
    context: np.ndarray
    """The float32 (N, C) context: the player, and then the `Encoder.others`, standardised."""


@dataclass(frozen=True)
class Encoder:
    """Turns an edge's states into the value net's `Inputs`."""

    sets: np.ndarray = array("sets")
    """The (2, columns) columns of a state that hold the set of the step before, and of this one."""
    others: np.ndarray = array("others")
    """The columns that are read as they are: surroundings, camera, last actions, a user's own."""
    frame_size: np.ndarray = array("frame_size")
    code: np.ndarray = array("code")
    """The (CODE, 4) Fourier features of colours: a frequency for each channel, and a phase."""
    mean: np.ndarray = array("mean")
    scale: np.ndarray = array("scale")
    """The `others` are standardised as (x - mean) * scale."""
    reads_gauges: bool = key("reads_gauges", False, bool)
    """Before version 3 of `edge.json`, a gauge had the features of any other instance."""

    def __call__(self, states: np.ndarray) -> Inputs:
        """Encode (N, D) states as the net's inputs."""
        instances = np.zeros((len(states), SET_SIZE, INSTANCE_FEATURES), np.float32)
        context = np.zeros((len(states), PLAYER_FEATURES + len(self.mean)), np.float32)
        firsts = self.sets[:, 0].copy()
        _encode(states, firsts, self.frame_size, self.code, self.reads_gauges, instances, context)
        scaled = (self.unscaled(states) - self.mean) * self.scale
        scaled.clip(-MAX_INPUT, MAX_INPUT, out=context[:, PLAYER_FEATURES:])
        return Inputs(instances, context)

    def unscaled(self, states: np.ndarray) -> np.ndarray:
        """The (N, F) `others` of (N, D) states."""
        return states[:, self.others]


def touching(instances: np.ndarray) -> np.ndarray:
    """Count, at each of N steps, the `Inputs.instances` that move and touch the player."""
    touches = instances[:, :, _NEARNESS].min(axis=2) > _TOUCHING
    moves = (instances[:, :, _STILLNESS] < 1) & (instances[:, :, _IS_GAUGE] == 0)
    return np.asarray((touches & moves).sum(axis=1))


@compiled
def _encode(
    states: np.ndarray,
    firsts: np.ndarray,
    frame_size: np.ndarray,
    code: np.ndarray,
    reads_gauges: bool,
    instances: np.ndarray,
    context: np.ndarray,
) -> None:
    unit = max(frame_size[0], frame_size[1], 84) / 210
    for n, state in enumerate(states):
        before, player = state[firsts[0] :], state[firsts[1] :]
        _player(player, before, frame_size, unit, code, context[n])
        for k in range(SET_SIZE):
            one = player[(k + 1) * WIDTH :]
            if one[0] and reads_gauges and one[_LABEL] == DISPLAY:
                _gauge(one, unit, code, instances[n, k])
            elif one[0]:
                _instance(one, player, frame_size, unit, code, instances[n, k])


@compiled
def _player(
    one: np.ndarray,
    before: np.ndarray,
    frame_size: np.ndarray,
    unit: float,
    code: np.ndarray,
    out: np.ndarray,
) -> None:
    for axis in range(2):
        along = out[12 * axis :]
        place = one[_ROW + axis] - (frame_size[axis] - 1) / 2
        along[0] = 4 * place / frame_size[axis]
        along[1] = _squash(one[_VELOCITY + axis] / (3 * unit))
        along[2] = _squash(before[_VELOCITY + axis] / (3 * unit))
        along[3] = np.log(max(one[_SIZE + axis], 1) / (8 * unit))
        along[4] = _squash(12 * one[_LEAN + axis])
        along[5] = _squash(12 * before[_LEAN + axis])
        for octave in range(3):
            phase = place / (4 * unit * 2**octave)
            along[6 + 2 * octave] = 0.6 * np.sin(phase)
            along[7 + 2 * octave] = 0.6 * np.cos(phase)
    out[24] = 2 * one[_FILL] - 1
    out[25] = _squash(4 * one[_SLANT])
    out[26] = min(one[_UNSEEN], 2) / 2
    out[27] = one[_STILL] / SETTLED
    _colour(one, code, out[28:])


@compiled
def _instance(
    one: np.ndarray,
    player: np.ndarray,
    frame_size: np.ndarray,
    unit: float,
    code: np.ndarray,
    out: np.ndarray,
) -> None:
    distance = speed = closing = 0.0
    for axis in range(2):
        along = out[10 * axis :]
        offset = one[_ROW + axis] / unit
        velocity = one[_VELOCITY + axis] / unit
        relative = velocity - player[_VELOCITY + axis] / unit
        gap = max(abs(offset) - (one[_SIZE + axis] + player[_SIZE + axis]) / (2 * unit), 0)
        along[0] = offset / 60
        along[1] = _squash(offset / 4)
        along[2] = _squash(offset / 16)
        along[3] = 2 * np.exp(-gap / 5)
        along[4] = _squash(velocity / 2)
        along[5] = 0.5 * _squash(relative / 3)
        along[6] = 0.7 * np.log(one[_SIZE + axis] / (6 * unit))
        along[7] = 0.5 * _squash(8 * one[_LEAN + axis])
        along[8] = (one[_ROW + axis] + player[_ROW + axis] + 0.5) / frame_size[axis] - 0.5
        along[9] = _squash((offset + 6 * velocity) / 12)
        distance = distance + offset**2
        speed = speed + velocity**2
        closing -= offset * velocity
    # When the instance will be nearest to where the player is now, and how near.
    time = max(closing, 0) / (speed + 0.05)
    miss = np.sqrt(max(distance - time * max(closing, 0), 0))
    out[PRESENT] = 1
    out[21] = 3 * np.exp(-np.sqrt(distance) / 20)
    out[22] = 2 * np.exp(-miss / 10 - time / 15)
    out[23] = _squash(closing / (np.sqrt(distance) + 1))
    out[_STILLNESS] = one[_STILL] / SETTLED
    out[25] = min(one[_UNSEEN], 1)
    out[26] = one[_FILL] - 0.5
    out[_IS_GAUGE] = one[_LABEL] == DISPLAY
    _colour(one, code, out[28:])


@compiled
def _gauge(one: np.ndarray, unit: float, code: np.ndarray, out: np.ndarray) -> None:
    """Encode a gauge by its length, finely, and not by its place. No mirror changes these."""
    length = max(one[_SIZE], one[_SIZE + 1]) / unit
    for axis in range(2):
        out[10 * axis + 6] = 0.7 * np.log(one[_SIZE + axis] / (6 * unit))
    out[3] = length / 16
    out[13] = np.sin(length / 4)
    out[21] = np.cos(length / 4)
    out[22] = np.sin(length / 10)
    out[23] = np.cos(length / 10)
    out[25] = _squash((one[_VELOCITY] + one[_VELOCITY + 1]) / (2 * unit))
    out[PRESENT] = 1
    out[_IS_GAUGE] = 1
    _colour(one, code, out[28:])


@compiled
def _colour(one: np.ndarray, code: np.ndarray, out: np.ndarray) -> None:
    red, green, blue = one[_COLOUR], one[_COLOUR + 1], one[_COLOUR + 2]
    out[0] = red / 128 - 1
    out[1] = green / 128 - 1
    out[2] = blue / 128 - 1
    for k in range(CODE):
        out[3 + k] = 0.8 * np.cos(
            code[k, 0] * red + code[k, 1] * green + code[k, 2] * blue + code[k, 3]
        )


@compiled
def _squash(x: float) -> float:
    """A sigmoid like tanh, and several times as quick."""
    return x / np.sqrt(1 + x * x)
