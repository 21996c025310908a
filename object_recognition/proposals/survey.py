"""Surveying rollouts for objects: those that travel, those that rest, and their other shapes.

An object that moves only when it is touched, or only between games, counts once it has stood alone
in several places.
"""

import math
from collections import Counter, defaultdict
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from object_recognition.proposals.appearance import (
    GroupProposal,
    Kind,
    Look,
    Proposal,
    count_moves,
    group_looks,
    look_of,
    single,
    tell_apart,
)
from object_recognition.proposals.blobs import Blob, Scenery
from object_recognition.proposals.shapes import MIN_THICKNESS, Outline, follow_outlines
from rollouts.formats.folders import Rollouts

SCENERY_SAMPLE = 101
MIN_MOVES_OF_OBJECT = 12
MIN_RESTING_PLACES = 4
MIN_REST = 10
"""Steps in one place."""


class Proposals(NamedTuple):
    """All that was proposed, the most seen first."""

    singles: list[Proposal]
    throngs: list[GroupProposal]
    """Look-alikes that mingle, and so cannot be told apart in one frame."""


def propose_objects(rollouts: Rollouts, steps: np.ndarray) -> list[Proposal]:
    """The single objects of `survey`."""
    return survey(rollouts, steps).singles


def survey(rollouts: Rollouts, steps: np.ndarray) -> Proposals:
    """Find the objects in the given steps, which rise and come in runs.

    Look-alikes are single objects if each has a lane of its own.
    """
    every = math.ceil(len(steps) / SCENERY_SAMPLE)
    scenery = Scenery(list(rollouts.frames_at(steps[::every])))
    blobs = scenery.find_blobs(rollouts.frames_at(steps))
    height, width, _ = rollouts.spaces.frame_shape
    moves = count_moves(blobs, reach=max(height, width) / 4)
    singles, throngs = [], []
    for kind in group_looks(blobs, moves):
        if kind.moves >= MIN_MOVES_OF_OBJECT:
            apart = tell_apart(kind, (0, 0, height, width))
            singles += apart
            throngs += [] if apart else [kind.blobs]
    singles += _resting(rollouts, steps, scenery, blobs, singles)
    singles = _with_other_shapes(rollouts, steps, scenery, singles)
    return Proposals(
        sorted(singles, key=lambda proposal: -len(proposal.blobs)),
        sorted(throngs, key=lambda throng: -len(throng)),
    )


def _resting(
    rollouts: Rollouts,
    steps: np.ndarray,
    scenery: Scenery,
    blobs: list[list[Blob]],
    travellers: list[Proposal],
) -> list[Proposal]:
    """Other looks that show once a frame, and have rested in several places, clear of all else."""
    taken = {look_of(blob) for proposal in travellers for blob in proposal.blobs.values()}
    kinds: dict[Look, Kind] = defaultdict(Kind)
    for t, found in enumerate(blobs):
        for blob in found:
            if (look := look_of(blob)) not in taken and min(blob.size) > 1:
                kinds[look].blobs.setdefault(t, []).append(blob)
    resting: list[Proposal] = []
    for kind in sorted(kinds.values(), key=lambda kind: -len(kind.blobs)):
        proposal = single(kind, None)
        if not proposal or len(proposal.blobs) < len(steps) / 3:
            continue
        stays = Counter(blob.box for blob in proposal.blobs.values())
        latest = {blob.box: t for t, blob in proposal.blobs.items() if stays[blob.box] >= MIN_REST}
        if len(latest) >= MIN_RESTING_PLACES:
            times = sorted(latest.values())[: 3 * MIN_RESTING_PLACES]
            shown = zip(rollouts.frames_at(steps[times]), times, strict=True)
            if np.mean([scenery.stands_alone(f, proposal.blobs[t]) for f, t in shown]) > 0.8:
                resting.append(proposal)
    return resting


def _with_other_shapes(
    rollouts: Rollouts, steps: np.ndarray, scenery: Scenery, proposals: list[Proposal]
) -> list[Proposal]:
    """The proposals, with those that have a telling outline followed by it."""
    outlines = {}
    for index, proposal in enumerate(proposals):
        size = proposal.size
        usual = [
            (blob.mask.tobytes(), t) for t, blob in proposal.blobs.items() if blob.size == size
        ]
        commonest = Counter(shape for shape, _ in usual).most_common(1)[0][0]
        blob = proposal.blobs[t := dict(usual)[commonest]]
        if not blob.mask.all() or min(size) >= MIN_THICKNESS:
            (frame,) = rollouts.frames_at(steps[[t]])
            if (outline := Outline(frame, blob, scenery)).telling:
                outlines[index] = outline
    if not outlines:
        return proposals
    known = [proposals[index].blobs for index in outlines]
    followed = follow_outlines(rollouts.frames_at(steps), list(outlines.values()), known)
    result = list(proposals)
    for (index, outline), blobs in zip(outlines.items(), followed, strict=True):
        if len(blobs) >= len(proposals[index].blobs) / 2:
            centres = np.array([blob.centre for blob in blobs.values()])
            region = proposals[index].region or outline.away_from_twins(centres)
            result[index] = replace(proposals[index], blobs=blobs, region=region)
    # Other shapes of a sprite, and what it makes with a neighbour, may have been proposed apart.
    kept: list[Proposal] = []
    for proposal in sorted(result, key=lambda proposal: -len(proposal.blobs)):
        followed_too = (k for k in kept if any(k is result[index] for index in outlines))
        if not any(_coincide(sprite, proposal, len(steps)) for sprite in followed_too):
            kept.append(proposal)
    return kept


def _coincide(a: Proposal, b: Proposal, steps: int) -> bool:
    close = (np.abs(a.path(steps) - b.path(steps)) < np.maximum(a.size, b.size) / 2).all(axis=1)
    return bool(close.sum() > 0.8 * len(b.blobs))
