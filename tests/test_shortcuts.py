"""Play takes shortcuts for one step. Each must give what the definition for many steps gives."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from options.play.history import History
from options.state import EdgeState
from rewards import BlockReward, BounceReward, PushReward
from rewards.contact import ContactLine
from rewards.modes import Modes
from rollouts.sets import scenes_of_positions
from rollouts.state import SCENE_FORMS, STATE_FORMS
from rollouts.tracks import Tracks

STEPS = 400
CONTACT = ContactLine(np.array([-0.8, 0.6]), 0.0, np.array([30.0, 30.0]))
MODES = Modes(np.eye(2), np.ones(2), 0.75)


@pytest.fixture(scope="module")
def tracks():
    """One game of objects that jump about, rest and flicker."""
    rng, names = np.random.default_rng(0), ["Block1", "Paddle", "Ball", "Block0"]
    sightings = (rng.normal(0, 3, (STEPS, 4, 2)) * (rng.random((STEPS, 4, 1)) < 0.8)).cumsum(0) % 40
    sightings[rng.random((STEPS, 4)) < 0.15] = np.nan
    starts = np.arange(STEPS) == 0
    return Tracks.from_sightings(names, sightings, rng.integers(3, size=STEPS), starts)


@pytest.mark.parametrize("num_stack", [1, 3])
def test_the_newest_state_is_the_last_of_all_states(tracks, num_stack):
    single = sorted(STATE_FORMS.keys() - {"raw", "last_action", *SCENE_FORMS})
    forms = [(name, form) for name in ("Paddle", "Ball") for form in single]
    forms += [("Block", form) for form in ("bin", "multibounds", "multifull")]
    state = EdgeState("Ball", (*forms, ("Action", "last_action")), num_stack, 3)
    state = replace(state, forms=state.forms + tuple(("Action", form) for form in SCENE_FORMS))
    scenes = scenes_of_positions(tracks)
    scenes.surroundings[:] = np.random.default_rng(0).integers(256, size=scenes.surroundings.shape)
    tracks = replace(tracks, scenes=scenes)
    tracker = SimpleNamespace(names=tracks.names, see=lambda frame, *_: frame, reset=lambda: None)
    history, rows = History(tracker, state.memory), []
    for t, sightings in enumerate(np.stack([tracks.path(name) for name in tracks.names], axis=1)):
        tracker.scene = scenes[t : t + 1]
        history.add(sightings)
        rows.append(history.state(state)[0])
        history.actions[-1] = tracks.actions[t]
    np.testing.assert_array_equal(rows, state.of(tracks)[0])


@pytest.mark.parametrize(
    "reward",
    [
        BounceReward("Ball", "Paddle", CONTACT, MODES, 0),
        PushReward("Ball", "Paddle", CONTACT.touch, MODES, 0),
        BlockReward("Block", "Ball", np.eye(2), CONTACT),
    ],
    ids=lambda reward: reward.form,
)
def test_a_glance_overlooks_no_change(tracks, reward):
    windows = (tracks[max(t - reward.window, 0) : t] for t in range(1, STEPS + 1))
    possible = np.array([reward.may_have_changed(window) for window in windows])
    changed = reward.changes_in(tracks) >= 0
    assert changed.sum() > 10 and possible[changed].all() and not possible.all()
