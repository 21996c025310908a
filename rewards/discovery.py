"""From tracks to rewards: changepoints, then modes, then one reward for each."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from changepoint import CHAMP, ModeClustering
from changepoint.interaction import MIN_MOVE, MIN_SHOVE, Turns, find_turns, near_tail
from changepoint.transforms import headings, mean_velocities
from rewards.base import Reward
from rewards.block_reward import BlockReward
from rewards.bounce_reward import BounceReward, Contact
from rewards.changepoint_reward import ChangepointReward, Modes
from rewards.push_reward import PushReward, pushes
from rewards.score_reward import ScoreReward
from rollouts.errors import UsageError
from rollouts.tracks import Tracks, differences
from rollouts.util.plugins import look_up, plugin_name

REST_SHARE = 0.25
"""An object slower than this share of its top speed is at rest."""
MOTION_SHARE, BOUNCE_SHARE = 0.04, 0.08
"""The least share of segments that makes a mode. Contacts are few, and a rare kind of them gives
too few examples to learn an option from."""
COARSE, FINE = 0.15, 0.07
"""Radians between two directions that do not yet make two modes."""
THIN = 0.2
"""A tail that spreads less than this much across its path as along it moves on a line."""

reward_forms: dict[str, type[Reward]] = {
    reward.form: reward
    for reward in (ChangepointReward, BounceReward, PushReward, BlockReward, ScoreReward)
}


def rewards_from_json(content: Sequence[dict[str, Any]]) -> list[Reward]:
    return [reward_class(r.get("class", r["form"])).from_json(r) for r in content]


def rewards_to_json(rewards: Sequence[Reward]) -> list[dict[str, Any]]:
    """A user's class is named beside the form that it derives from."""
    return [
        r.to_json() | ({} if is_built_in(r) else {"class": plugin_name(type(r))}) for r in rewards
    ]


def reward_class(name: str) -> type[Reward]:
    """A built-in form, or `module:Class` for a subclass of one."""
    return look_up("reward form", name, reward_forms, Reward)


def is_built_in(reward: Reward) -> bool:
    return type(reward) is reward_forms[reward.form]


def motion_rewards(tracks: Tracks, head: str) -> list[ChangepointReward]:
    """One reward for each way in which `head` moves between its changepoints."""
    path = tracks.path(head)
    velocities = mean_velocities(path, CHAMP().fit(path, tracks.starts).segments_)
    velocities = velocities[~np.isnan(velocities[:, 0])]
    if len(velocities) < 2:
        raise UsageError(f"{head} changed its motion too seldom to show modes. Raise --max-steps.")
    top_speed = np.quantile(np.linalg.norm(velocities, axis=1), 0.9)
    modes = _find_modes(velocities, max(REST_SHARE * float(top_speed), MIN_MOVE), MOTION_SHARE)
    return [ChangepointReward(head, modes, mode) for mode in range(len(modes))]


def bounce_rewards(
    tracks: Tracks, head: str, tail: str, touch: np.ndarray
) -> list[ChangepointReward]:
    """One reward for each way in which `head` leaves after a changepoint beside `tail`.

    `touch`, (2,), is the distance between their centres when they touch, along each axis.
    """
    head_path, tail_path = tracks.path(head), tracks.path(tail)
    turns = find_turns(head_path, tracks.starts)
    near = near_tail(turns, head_path, tail_path, touch)
    normal = _normal(tail_path, (turns.outgoing - turns.incoming)[near].sum(axis=0))
    bounces = near & (turns.incoming @ normal < -MIN_MOVE) & (turns.outgoing @ normal > MIN_MOVE)
    if bounces.sum() < 2:
        raise UsageError(f"No edge {tail}->{head}: {head} was not seen to bounce off {tail}.")
    contact = Contact(normal, _turning_depth(head_path @ normal, turns, bounces, normal), touch)
    resolution = FINE if is_deft(tail_path, tracks.starts, contact) else COARSE
    modes = _find_modes(turns.outgoing[bounces], MIN_MOVE, BOUNCE_SHARE, resolution)
    return [BounceReward(head, tail, contact, modes, mode) for mode in range(len(modes))]


def is_deft(tail_path: np.ndarray, starts: np.ndarray, contact: Contact) -> bool:
    """Whether the tail's steps are small enough to choose which part of it meets the head."""
    steps = np.abs(differences(tail_path @ contact.tangent, starts))
    return bool(np.nanquantile(steps, 0.9) < 0.6 * np.abs(contact.tangent) @ contact.touch)


def push_rewards(
    tracks: Tracks, head: str, tail: str, touch: np.ndarray
) -> list[ChangepointReward]:
    """One reward for each direction in which `head` moves while `tail` is beside it."""
    moves = pushes(tracks.path(head), tracks.path(tail), tracks.starts, touch, MIN_SHOVE)
    moves = moves[~np.isnan(moves[:, 0])]
    if len(moves) < 2:
        raise UsageError(f"No edge {tail}->{head}: {tail} was not seen to push {head}.")
    # A push that begins within a step moves the head too little to show its direction well.
    speeds = np.linalg.norm(moves, axis=1)
    usual = float(np.median(speeds))
    modes = _find_modes(moves[speeds >= 0.75 * usual], max(MIN_SHOVE, usual / 2), BOUNCE_SHARE)
    return [PushReward(head, tail, touch, modes, mode) for mode in range(len(modes))]


def _find_modes(
    velocities: np.ndarray, rest_speed: float, min_share: float, resolution: float = COARSE
) -> Modes:
    """Cluster by direction alone: games often speed up, and no option can help that."""
    directions = headings(velocities, rest_speed)
    clustering = ModeClustering(resolution, min_share).fit(directions)
    centres, labels = headings(clustering.centres_, 0.5), clustering.predict(directions)
    speeds = np.linalg.norm(velocities, axis=1)
    usual = [np.median(speeds[labels == mode]) for mode in range(len(centres))]
    return Modes(centres, np.array(usual), rest_speed)


def _normal(tail_path: np.ndarray, kick: np.ndarray) -> np.ndarray:
    """Across the tail's line if it keeps to one, else along the head's total change of velocity."""
    places = tail_path[~np.isnan(tail_path[:, 0])]
    _, axes = np.linalg.eigh(np.cov(places.T))
    across, along = np.ptp(np.quantile(places @ axes, [0.02, 0.98], axis=0), axis=0)
    if across >= THIN * along:
        return headings(kick, 0)
    return axes[:, 0] * np.sign(axes[:, 0] @ kick)


def _turning_depth(depth: np.ndarray, turns: Turns, kept: np.ndarray, normal: np.ndarray) -> float:
    """The usual depth at which the line coming in meets the line going out."""
    before, after = turns.before[kept], turns.after[kept]
    inward, outward = turns.incoming[kept] @ normal, turns.outgoing[kept] @ normal
    time = (depth[after] - outward * (after - before) - depth[before]) / (inward - outward)
    return float(np.median(depth[before] + inward * time))
