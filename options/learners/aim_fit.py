"""Fitting an aim planner in hindsight: every hit is a success for the block that it hit."""

from dataclasses import replace

import numpy as np

from object_recognition.objects import touching_distance
from options.edge import Edge
from options.learners.arrival_fit import find_approaches, straight_arrival
from options.models.aim_planner import AimPlanner, Gallery
from options.multi_option import MultiOption
from options.task import EdgeTask
from rewards import BlockReward, BounceReward

TURNS = np.radians(np.arange(-36, 37, 1.0))
"""How far from its mode's usual angle a bounce may be found to leave."""
TURN_COST = 0.8
"""In perfect hits, for a radian of that."""
MAX_ANGLE = np.radians(80)
HITS_PER_PACE = 15


def fit_aim(task: EdgeTask) -> MultiOption:
    """Find the angles at which each bounce would have been aimed at the block that it did hit."""
    edge, experience = task.edge, task.experience(with_choices=False)
    reward, rally, tracks = edge.rewards[0], edge.below, experience.tracks
    assert isinstance(reward, BlockReward) and rally and isinstance(rally.rewards[0], BounceReward)
    arrival = straight_arrival(rally, edge.state, experience.resp, tracks)
    normal, tangent = arrival.axes

    approaches = find_approaches(experience, arrival, rally.rewards[0])
    shown = reward.changes_in(tracks)
    hit_steps = np.append(np.flatnonzero(shown >= 0), len(tracks))
    next_hit = hit_steps[np.searchsorted(hit_steps, approaches.steps)]
    kept = (approaches.modes >= 0) & (next_hit < np.append(approaches.steps[1:], len(tracks)))
    arrivals, modes, hits = (
        approaches.arrivals.take(kept),
        approaches.modes[kept],
        shown[next_hit[kept]],
    )

    speeds = np.round(np.stack([arrivals.speeds, np.abs(arrivals.drifts)], axis=1))
    paces, counts = np.unique(speeds, axis=0, return_counts=True)
    paces = (
        paces[counts >= HITS_PER_PACE]
        if counts.max(initial=0) >= HITS_PER_PACE
        else np.ones((1, 2))
    )
    usual = np.arctan2(rally.modes.headings @ tangent, rally.modes.headings @ normal)
    touch = touching_distance(
        task.watcher.objects.sizes[edge.head], task.watcher.objects.sizes[edge.tail]
    )
    highest = np.nanquantile(tracks.path(edge.tail) @ normal, 0.998)
    gallery = Gallery(
        edge.state.columns(experience.resp, (edge.head, "bin"))[-1],
        reward.places,
        touch,
        np.array(max(highest, (reward.places @ normal).max() + touch.max())),
        paces.astype(float),
        np.empty(0),
        _outcomes(rally),
    )

    tried = np.clip(usual[:, None] + TURNS, -MAX_ANGLE, MAX_ANGLE)
    standing = experience.states[approaches.steps[kept]][:, gallery.columns]
    landings = gallery.landings(arrival, arrivals.places, tried[modes], standing)
    paid = reward.closeness(reward.places[hits, None], landings) * (landings >= 0)
    totals = np.tile(-TURN_COST * np.abs(TURNS), (len(paces), len(usual), 1))
    np.add.at(totals, (gallery.pace_of(arrivals), modes), paid)
    angles = tried[np.arange(len(usual)), totals.argmax(axis=2)]

    model = AimPlanner(1)
    model.setup(experience.states.shape[1], arrival, replace(gallery, angles=angles))
    return MultiOption.of(model)


def _outcomes(rally: Edge) -> np.ndarray:
    """(options, modes), from the options' trials. A wrong mode is likeliest to be a similar one."""
    trials, successes, contacts = np.array(
        [(t.trials, t.successes, t.contacts) for t in rally.tallies]
    ).T
    right = (successes + 3) / (contacts + 4)
    headings = rally.modes.headings
    wrong = np.exp(2 * headings @ headings.T) * (1 - np.eye(len(headings)))
    wrong *= ((1 - right) / np.maximum(wrong.sum(axis=1), 1e-9))[:, None]
    outcomes = wrong + np.diag(1 - wrong.sum(axis=1))
    return outcomes * ((contacts + 50) / (trials + 50))[:, None]
