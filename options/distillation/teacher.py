"""Asking a trained edge what it would do."""

from dataclasses import dataclass, replace

import numpy as np

from object_recognition.objects import Objects
from object_recognition.tracker import Tracker
from options.approximators.base import ActionChoice, softmax
from options.edge import Edge
from options.state import LAST_ACTION, EdgeState
from rollouts.sets import SET_COLUMNS
from rollouts.state import SCENE_FORMS
from rollouts.tracks import Tracks

HEDGE_SHARE = 0.6
"""A DAgger label is (1 - this) x the planner's probabilities + this x a milder softmax."""
HEDGE_TEMPERATURE = 2.0
"""The temperature of the milder softmax in a DAgger label, in units of the planner's costs."""
FLAT_FORMS = ("bounds", "vel", "acc", "feature")
FLAT_STACK = 3
"""Steps in a flattened state. With the forms, it defines the columns of stored datasets."""

_COLUMNS = {
    "set": SET_COLUMNS,
    **dict.fromkeys(("surroundings", "map"), ("red", "green", "blue")),
    "xprox": ("col",),
    "feature": ("present",),
    "bin": ("present",),
    "full": ("row", "col", "present"),
    "multifull": ("row", "col", "present"),
    **dict.fromkeys(("bounds", "multibounds", "prox", "vel", "acc", "camera"), ("row", "col")),
}


def flat_state(edge: Edge, objects: Objects) -> EdgeState:
    """Return the state of a flat student: all that an edge and the edges below it see."""
    names = sorted({*edge.objects, *(objects.singles if edge.reads_scenes else ())})
    forms = [(n, form) for n in names if n in objects.singles for form in FLAT_FORMS]
    forms += [(n, "multifull") for n in names if n in objects.associated]
    forms += [(n, "bin") for n in names if n in objects.grids]
    parts = (part for lower in edge.stack() for part in lower.state.forms)
    forms += dict.fromkeys(part for part in parts if part[1] in SCENE_FORMS)
    forms += [LAST_ACTION]
    return replace(edge.state, forms=tuple(forms), num_stack=FLAT_STACK)


class Teacher:
    """Labels tracks with an edge's probabilities: over its own actions or, if `flat`, the game's.

    The options below a flattened edge are weighed by their own probabilities, but for the lowest,
    which take their best action, as they do in play.
    """

    def __init__(self, edge: Edge, objects: Objects, flat: bool) -> None:
        self.edge, self.flat, self._objects = edge, flat, objects
        self.state = flat_state(edge, objects) if flat else edge.state
        self.through = None if flat else edge.through
        """The edge whose options are the actions; None if those are the game's own."""
        self.num_actions = self.through.num_choices if self.through else edge.state.num_actions
        self.singles = [name for name in edge.objects if name in objects.singles]
        stack = edge.stack()
        self.needs_frames = any(lower.state.needs_frames for lower in stack)
        self.memory = max(
            FLAT_STACK + 2, *(e.state.memory + e.rewards[0].window for e in stack), 10
        )

    def tracker(self) -> Tracker:
        """Make a tracker of every object that the edge and its student read."""
        return self._objects.tracker(
            [*self.edge.objects, *self.state.objects], self.edge.reads_scenes, self.edge.reads_map
        )

    def probs(
        self,
        tracks: Tracks,
        frames: np.ndarray,
        rows: np.ndarray,
        goals: np.ndarray | None,
        hedged: bool = False,
    ) -> np.ndarray:
        """Return (options, n, actions) probabilities at the (n,) `rows`, for (n, 2) `goals`.

        `frames` may be empty unless they are needed. A planner gives a probability near zero both
        to a slightly worse action and to a fatal one. `hedged` mixes in a softmax at a high
        temperature, which tells the two apart.
        """
        ask = _Asking(tracks, frames, rows, hedged)
        return ask.flattened(self.edge, goals) if self.flat else ask.choice(self.edge, goals).probs

    def draw_goals(self, tracks: Tracks, rng: np.random.Generator) -> np.ndarray | None:
        """Draw (N, 2) goals, each present at its step. Returns None if the edge takes no goal."""
        if not self.edge.goals:
            return None
        standing = tracks.attributes[:, tracks.instances(self.edge.head)]
        return self.edge.goals.places[(standing + rng.random(standing.shape)).argmax(axis=1)]

    def taken(self, tracks: Tracks, frames: np.ndarray) -> np.ndarray:
        """Translate the (N,) recorded actions into the edge's actions, or -1 where that fails.

        No action shows which goal was aimed at, so above an edge with goals all are -1.
        """
        if not self.through:
            return tracks.actions
        if any(edge.goals for edge in self.through.stack()):
            return np.full(len(tracks), -1)
        return self.through.choices_in(tracks, lambda: frames)

    def resp(self, frame_shape: tuple[int, ...]) -> np.ndarray:
        """Return the lengths of the parts of the student's state."""
        names, first = self.tracker().names, np.ones(1, bool)
        blank = Tracks.from_sightings(names, np.zeros((1, len(names), 2)), np.zeros(1, int), first)
        return self.state.of(blank, np.zeros((1, *frame_shape)))[1]

    def names(self, resp: np.ndarray) -> dict[str, np.ndarray]:
        """Name each column of a state, each option and each action."""
        columns, parts = [], self.state.forms * self.state.num_stack
        for index, ((name, form), length) in enumerate(zip(parts, resp.tolist(), strict=True)):
            age = self.state.num_stack - 1 - index // len(self.state.forms)
            each = _COLUMNS.get(form) or tuple(map(str, range(length)))
            numbers = range(length // len(each)) if length > len(each) else [""]
            columns += [f"{name}{n}.{form}.{c}[t-{age}]" for n in numbers for c in each]
        if not self.through:
            actions = [f"the game's action {number}" for number in range(self.num_actions)]
        elif not self.through.goals:
            actions = [reward.describe() for reward in self.through.rewards]
        else:
            actions = [f"aim at {self.through.head}{k}" for k in range(self.num_actions)]
        return {
            "column_names": np.array(columns),
            "option_names": np.array([reward.describe() for reward in self.edge.rewards]),
            "action_names": np.array(actions),
        }


@dataclass(frozen=True)
class _Asking:
    """The arguments of `Teacher.probs` that every edge of a stack shares."""

    tracks: Tracks
    frames: np.ndarray
    rows: np.ndarray
    hedged: bool

    def choice(self, edge: Edge, goals: np.ndarray | None) -> ActionChoice:
        states, resp = edge.state.of(self.tracks, self.frames)
        choice = edge.trained_options.determine_action(states[self.rows], resp, goals)
        if not self.hedged or not edge.model.values_are_risks or choice.values is None:
            return choice
        mild = softmax(choice.values / HEDGE_TEMPERATURE)
        return replace(choice, probs=(1 - HEDGE_SHARE) * choice.probs + HEDGE_SHARE * mild)

    def flattened(self, edge: Edge, goals: np.ndarray | None) -> np.ndarray:
        choice, through = self.choice(edge, goals), edge.through
        if not through:
            return choice.probs
        if through.goals:  # too many to weigh: follow the most probable
            return self.flattened(through, through.goals.places[choice.actions[0]])
        one_hot = np.eye(edge.state.num_actions)
        if choice.positions is not None:
            return one_hot[np.array([self._reach(through, each) for each in choice.positions])]
        below = self.flattened(through, None)
        below = below if through.below else one_hot[below.argmax(axis=2)]
        return np.einsum("onc,cna->ona", choice.probs, below)

    def _reach(self, lowest: Edge, positions: np.ndarray) -> np.ndarray:
        """Return the game's (n,) actions that lead to the (n, 2) `positions`."""
        if lowest.model.plans_reach:
            return self.choice(lowest, positions).actions[0]
        modes = lowest.modes.nearest_to(self.tracks.position(lowest.head)[self.rows], positions)
        return self.choice(lowest, None).actions[modes, np.arange(len(modes))]
