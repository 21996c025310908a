"""Fitting an aim planner in hindsight: every hit is a success for the block that it hit."""

from dataclasses import replace

import numpy as np

from options.edge import Edge
from options.kinds.block.planner import AimPlanner, Targets
from options.kinds.block.settings import BlockSettings
from options.kinds.bounce.arrival_fit import bounce_reward_of, find_approaches, straight_arrival
from options.multi_option import MultiOption
from options.training.task import EdgeTask
from rewards import BlockReward


def fit_aim(task: EdgeTask, previous: MultiOption | None) -> AimPlanner:
    """Find the angles at which each bounce would have been aimed at the block that it did hit."""
    edge, experience, own = (
        task.edge,
        task.experience(with_choices=False),
        task.settings[BlockSettings],
    )
    reward, bounce, tracks = edge.rewards[0], edge.below, experience.tracks
    assert isinstance(reward, BlockReward) and bounce
    arrival = straight_arrival(bounce, edge.state, experience, task.settings)
    normal, tangent = arrival.axes

    approaches = find_approaches(experience, arrival, bounce_reward_of(bounce))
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
    speed_bins, counts = np.unique(speeds, axis=0, return_counts=True)
    speed_bins = (
        speed_bins[counts >= own.hits_per_speed]
        if counts.max(initial=0) >= own.hits_per_speed
        else np.ones((1, 2))
    )
    usual = np.arctan2(bounce.modes.headings @ tangent, bounce.modes.headings @ normal)
    touch = task.data.objects.touch(edge.head, edge.tail)
    highest = np.nanquantile(tracks.path(edge.tail) @ normal, 0.998)
    targets = Targets(
        edge.state.columns(experience.resp, (edge.head, "bin"))[-1],
        reward.places,
        touch,
        np.array(max(highest, (reward.places @ normal).max() + touch.max())),
        speed_bins.astype(float),
        np.empty(0),
        _outcomes(bounce),
    )

    turns = np.radians(np.arange(-own.max_turn, own.max_turn + 1.0))
    tried = np.clip(usual[:, None] + turns, *np.radians([-own.max_angle, own.max_angle]))
    standing = experience.states[approaches.steps[kept]][:, targets.columns]
    landings = targets.landings(arrival, arrivals.places, tried[modes], standing)
    earned = reward.closeness(reward.places[hits, None], landings) * (landings >= 0)
    totals = np.tile(-own.turn_cost * np.abs(turns), (len(speed_bins), len(usual), 1))
    np.add.at(totals, (targets.speed_bin_of(arrivals), modes), earned)
    angles = tried[np.arange(len(usual)), totals.argmax(axis=2)]

    model = AimPlanner(1, task.settings)
    model.setup(experience.states.shape[1], arrival, replace(targets, angles=angles))
    return model


def _outcomes(bounce: Edge) -> np.ndarray:
    """(options, modes), from the options' trials. A wrong mode is likeliest to be a similar one."""
    trials, successes, contacts = np.array(
        [(t.trials, t.successes, t.contacts) for t in bounce.stats]
    ).T
    right = (successes + 3) / (contacts + 4)
    headings = bounce.modes.headings
    wrong = np.exp(2 * headings @ headings.T) * (1 - np.eye(len(headings)))
    wrong *= ((1 - right) / np.maximum(wrong.sum(axis=1), 1e-9))[:, None]
    outcomes = wrong + np.diag(1 - wrong.sum(axis=1))
    return outcomes * ((contacts + 50) / (trials + 50))[:, None]
