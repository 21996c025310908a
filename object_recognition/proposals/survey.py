"""Surveying rollouts for objects: those that move, those that rest, and their other shapes.

An object that moves only when it is touched, or only between games, counts once it has stood alone
in several places.
"""

import math
from collections import Counter
from typing import NamedTuple

import numpy as np

from object_recognition.proposals.appearance import (
    Appearance,
    GroupProposal,
    Proposal,
    appearance_of,
    as_single,
    by_appearance,
    cluster_appearances,
    count_moves,
    tell_apart,
)
from object_recognition.proposals.blobs import Background
from object_recognition.proposals.shapes import Template, follow_templates
from object_recognition.settings import ProposalSettings
from rollouts.formats.folders import Rollouts
from rollouts.settings import DEFAULTS, Settings


class Proposals(NamedTuple):
    """All that was proposed, the most seen first."""

    singles: list[Proposal]
    groups: list[GroupProposal]
    """Look-alikes that mingle, and so cannot be told apart in one frame."""


def survey(rollouts: Rollouts, steps: np.ndarray, settings: Settings = DEFAULTS) -> Proposals:
    """Find the objects in the given steps, which rise and come in runs.

    Look-alikes are single objects if each has a lane of its own.
    """
    own = settings[ProposalSettings]
    every = math.ceil(len(steps) / own.background_frames)
    background = Background(list(rollouts.frames_at(steps[::every])), own)
    blobs = background.find_blobs(rollouts.frames_at(steps))
    height, width, _ = rollouts.spaces.frame_shape
    moves = count_moves(blobs, own.max_move * max(height, width), own)
    alike = by_appearance(blobs, own)
    singles, groups = [], []
    for cluster in cluster_appearances(alike, moves, own):
        if sum(moves[appearance] for appearance in cluster.appearances) >= own.min_object_moves:
            if apart := tell_apart(cluster, (0, 0, height, width), own):
                singles += apart
            else:
                groups.append(cluster.blobs)
    singles += _resting(rollouts, steps, background, alike, singles)
    singles = _with_other_shapes(rollouts, steps, background, singles)
    return Proposals(
        sorted(singles, key=lambda proposal: -len(proposal.blobs)),
        sorted(groups, key=lambda group: -len(group)),
    )


def _resting(
    rollouts: Rollouts,
    steps: np.ndarray,
    background: Background,
    alike: dict[Appearance, GroupProposal],
    moving: list[Proposal],
) -> list[Proposal]:
    """Other appearances that show once a frame, and have rested alone in several places."""
    settings = background.settings
    taken = {appearance_of(blob, settings) for one in moving for blob in one.blobs.values()}
    others = [
        g for (size, colour), g in alike.items() if (size, colour) not in taken and min(size) > 1
    ]
    resting: list[Proposal] = []
    for group in sorted(others, key=lambda group: -len(group)):
        proposal = as_single(group, None, settings)
        if not proposal or len(proposal.blobs) < settings.min_rest_presence * len(steps):
            continue
        stays = Counter(blob.box for blob in proposal.blobs.values())
        latest = {
            b.box: t for t, b in proposal.blobs.items() if stays[b.box] >= settings.min_rest_steps
        }
        if len(latest) >= settings.min_rest_places:
            times = sorted(latest.values())[: 3 * settings.min_rest_places]
            shown = zip(rollouts.frames_at(steps[times]), times, strict=True)
            if np.mean([background.stands_alone(f, proposal.blobs[t]) for f, t in shown]) > 0.8:
                resting.append(proposal)
    return resting


def _with_other_shapes(
    rollouts: Rollouts, steps: np.ndarray, background: Background, proposals: list[Proposal]
) -> list[Proposal]:
    """The proposals, with those that have a distinctive shape followed by template matching."""
    templates = {}
    for index, proposal in enumerate(proposals):
        size = proposal.size
        usual = [
            (blob.mask.tobytes(), t) for t, blob in proposal.blobs.items() if blob.size == size
        ]
        commonest = Counter(shape for shape, _ in usual).most_common(1)[0][0]
        blob = proposal.blobs[t := dict(usual)[commonest]]
        if not blob.mask.all() or min(size) >= background.settings.template_min_side:
            (frame,) = rollouts.frames_at(steps[[t]])
            if (template := Template(frame, blob, background)).is_distinctive:
                templates[index] = template
    if not templates:
        return proposals
    known = [proposals[index].blobs for index in templates]
    followed = follow_templates(rollouts.frames_at(steps), list(templates.values()), known)
    result = list(proposals)
    for (index, template), blobs in zip(templates.items(), followed, strict=True):
        if len(blobs) >= len(proposals[index].blobs) / 2:
            centres = np.array([blob.centre for blob in blobs.values()])
            region = proposals[index].region or template.region_without_copies(centres)
            result[index] = Proposal(blobs, region)
    # Other shapes of a sprite, and what it makes with a neighbour, may have been proposed apart.
    kept: list[Proposal] = []
    for proposal in sorted(result, key=lambda proposal: -len(proposal.blobs)):
        followed_too = (k for k in kept if any(k is result[index] for index in templates))
        if not any(_coincide(sprite, proposal, len(steps)) for sprite in followed_too):
            kept.append(proposal)
    return kept


def _coincide(a: Proposal, b: Proposal, steps: int) -> bool:
    close = (np.abs(a.path(steps) - b.path(steps)) < np.maximum(a.size, b.size) / 2).all(axis=1)
    return bool(close.sum() > 0.8 * len(b.blobs))
