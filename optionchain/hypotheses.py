"""For each form of reward: the evidence that proposes an edge, and the rewards that describe it."""

from collections.abc import Sequence

import numpy as np

from changepoint.interaction import (
    Evidence,
    contact_evidence,
    control_evidence,
    find_turns,
    push_evidence,
    removal_evidence,
)
from object_recognition.objects import Objects, touching_distance
from options.edge import Edge
from rewards import BlockReward, BounceReward, ChangepointReward, PushReward
from rewards.base import Reward
from rewards.discovery import bounce_rewards, motion_rewards, push_rewards, reward_class
from rewards.score_reward import ScoreReward
from rollouts.tracks import Tracks, differences
from rollouts.util.plugins import is_plugin

FORMS_BY_DEPTH = (
    (ChangepointReward.form,),
    (PushReward.form, BounceReward.form),
    (BlockReward.form,),
)
"""The forms that an edge can have, by the number of edges below it. A push is tried before a
bounce, because a pushed object also turns beside its tail."""


def weigh(
    forms: Sequence[str], tracks: Tracks, objects: Objects, head: str, tail: str
) -> tuple[str, Evidence]:
    """The first of `forms` that the tracks support; or else the one that came nearest."""
    tried = {}
    for form in forms:
        tried[form] = evidence = _evidence(form, tracks, objects, head, tail)
        if evidence.significant:
            return form, evidence
    return max(tried.items(), key=lambda item: item[1].z)


def _evidence(form: str, tracks: Tracks, objects: Objects, head: str, tail: str) -> Evidence:
    if form == ChangepointReward.form:
        return control_evidence(tracks.actions, tracks.path(head), tracks.starts)
    touch = touching_distance(objects.sizes[head], objects.sizes[tail])
    if form == BlockReward.form:
        standing, path = tracks.attributes[:, tracks.instances(head)], tracks.path(tail)
        steps, blocks = np.nonzero(differences(standing, tracks.starts) < 0)
        speed = np.quantile(np.nan_to_num(np.abs(differences(path, tracks.starts))), 0.9, axis=0)
        return removal_evidence(steps, objects.grids[head].places[blocks], path, touch + speed + 1)
    path = tracks.path(head)
    if form == PushReward.form:
        return push_evidence(path, tracks.position(tail), tracks.starts, touch)
    return contact_evidence(find_turns(path, tracks.starts), path, tracks.position(tail), touch)


def find_rewards(
    form: str, objects: Objects, head: str, tail: str, below: Edge | None, tracks: Tracks
) -> Sequence[Reward]:
    """One for each option of an edge of that form. Only blocks need the edge `below`.

    A user's `module:Class` is given the modes that the class that it derives from would have.
    """
    if is_plugin(form):
        own = reward_class(form)
        found = find_rewards(own.form, objects, head, tail, below, tracks)
        return [own.from_json(reward.to_json()) for reward in found]
    if form == ScoreReward.form:
        return [ScoreReward()]
    if form == ChangepointReward.form:
        return motion_rewards(tracks, head)
    if form == BlockReward.form:
        assert below
        return [BlockReward(head, tail, objects.grids[head].places, below.contact)]
    touch = touching_distance(objects.sizes[head], objects.sizes[tail])
    return (push_rewards if form == PushReward.form else bounce_rewards)(tracks, head, tail, touch)
