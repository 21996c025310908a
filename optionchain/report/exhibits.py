"""What the page shows of a run's stored play: its objects, their paths, and its options."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np

from changepoint import CHAMP
from changepoint.interaction import champ_with
from object_recognition.objects import Objects
from optionchain.report import charts, clips
from optionchain.report.clips import Clip
from optionchain.report.footage import Footage, busiest
from optionchain.report.saved_run import SavedRun
from options.edge import Agent, Edge, EventEdge
from options.record import OptionStats
from rewards.base import Reward
from rollouts.settings import DEFAULTS
from rollouts.tracks import differences

SHORT_STRETCH, LONG_STRETCH = 400, 1500
"""Steps of stored play that are tracked for one exhibit. Contacts are rare, so need the longer."""
OVERLAY_STEPS = 120
"""Steps in the clip that marks every object."""
PATH_STEPS = 80
"""Steps in the chart of an object's path."""
OVERLAY_MS, OPTION_MS = 66, 130
"""Milliseconds per frame of the objects' clip, at Atari's pace, and of an option's clip."""
MOTION_CLIP, CONTACT_CLIP = (5, 0), (12, 5)
"""Steps that an option's clip shows before and after its reward."""


@dataclass(frozen=True)
class ObjectCard:
    name: str
    colour: str
    crop: str | None
    presence: float | None
    """The share of the tracked steps in which the object is seen.

    A class counts as seen if any instance is. Tiles or a crowd get the mean over their instances.
    """


@dataclass(frozen=True)
class PathCard:
    name: str
    chart: str
    changepoints: int
    steps: int


@dataclass(frozen=True)
class OptionCard:
    description: str
    stats: OptionStats | None
    clip: Clip | None


@dataclass(frozen=True)
class EdgeCard:
    edge: Edge
    options: list[OptionCard]
    modes: str | None
    """A chart of the edge's modes, if it has any."""


@dataclass(frozen=True)
class Exhibits:
    objects: list[ObjectCard] = field(default_factory=list)
    paths: list[PathCard] = field(default_factory=list)
    edges: list[EdgeCard] = field(default_factory=list)
    """A card for each edge, except the agents."""
    overlay: Clip | None = None

    @classmethod
    def of(cls, run: SavedRun) -> "Exhibits":
        objects, rollouts = run.objects, run.rollouts
        if objects is None:
            return cls()
        edges = [edge for edge in run.edges if not isinstance(edge, Agent)]
        if not rollouts:
            cards = [_edge_card(edge, [], objects) for edge in edges]
            return cls(_object_cards([], objects), [], cards)
        track = partial(Footage.ending_at, rollouts=rollouts, objects=objects)
        best = track(busiest(rollouts.rewards, OVERLAY_STEPS), SHORT_STRETCH)
        # An edge's last steps are its trials, in which every option is asked for.
        # An option that shares the value net goes on learning, and shows in the latest play.
        stretches = [
            (len(rollouts), LONG_STRETCH)
            if isinstance(edge, EventEdge)
            else (edge.record.env_steps, LONG_STRETCH if edge.uses else SHORT_STRETCH)
            for edge in edges
        ]
        tracked = {stretch: track(*stretch) for stretch in set(stretches)}
        trials = [tracked[stretch] for stretch in stretches]
        everything = [*trials[1:], best, *trials[:1]]  # those with the most varied play first
        champ = champ_with(edges[0].settings if edges else DEFAULTS)
        stop = busiest(rollouts.rewards[best.first : best.last + 1], OVERLAY_STEPS)
        return cls(
            _object_cards(everything, objects),
            [card for name in objects.singles if (card := _path_card(name, everything, champ))],
            [
                _edge_card(edge, [trial, *(f for f in everything if f is not trial)], objects)
                for edge, trial in zip(edges, trials, strict=True)
            ],
            clips.clip(
                best[max(stop - OVERLAY_STEPS, 0) : stop], objects, objects.names, OVERLAY_MS
            ),
        )


def _object_cards(footage: list[Footage], objects: Objects) -> list[ObjectCard]:
    cards = []
    for name, colour in clips.mark_colours(objects).items():
        crop = next(filter(None, (clips.crop(piece, objects, name) for piece in footage)), None)
        shown = [f.tracks.attributes[:, clips.columns_of(f, objects, name)] for f in footage]
        seen = [
            (present.any(axis=1) if name in objects.classes else present).mean()
            for present in shown
        ]
        cards.append(ObjectCard(name, colour, crop, float(np.mean(seen)) if seen else None))
    return cards


def _path_card(name: str, footage: list[Footage], champ: CHAMP) -> PathCard | None:
    """Chart a piece of the object's path. CHAMP is given the whole, to estimate the noise."""
    whole = next((piece for piece in footage if piece.tracks.attribute(name).any()), None)
    if whole is None:
        return None
    piece = whole.liveliest(name, PATH_STEPS)
    changes = champ.fit_predict(whole.tracks.path(name), whole.tracks.starts)
    changes = changes - (piece.first - whole.first)
    changes = changes[(changes >= 0) & (changes < len(piece))]
    path, starts = piece.tracks.path(name), piece.tracks.starts
    chart = charts.trajectory(piece[-1:].frames()[0], path, starts, piece.first, changes)
    return PathCard(name, chart, len(changes), len(piece))


def _edge_card(edge: Edge, footage: list[Footage], objects: Objects) -> EdgeCard:
    """Find a clip for each option, searching `footage` in order.

    The first piece of footage also gives the measured velocities in the chart of modes.
    """
    reach = CONTACT_CLIP if edge.uses or isinstance(edge, EventEdge) else MOTION_CLIP
    all_stats: list[OptionStats | None] = [*edge.stats] or [None] * len(edge.rewards)
    options = [
        OptionCard(reward.describe(), stats, _example(reward, footage, objects, *reach))
        for reward, stats in zip(edge.rewards, all_stats, strict=True)
    ]
    if not edge.rewards[0].modes:
        return EdgeCard(edge, options, None)
    velocities, modes = np.empty((0, 2)), np.empty(0, int)
    if footage:
        tracks = footage[0].tracks
        modes = edge.rewards[0].changes_in(tracks)
        velocities = differences(tracks.path(edge.head), tracks.starts)
    known = (modes >= 0) & ~np.isnan(velocities[:, 0])
    return EdgeCard(edge, options, charts.mode_arrows(edge.modes, velocities[known], modes[known]))


def _example(
    reward: Reward, footage: list[Footage], objects: Objects, before: int, after: int
) -> Clip | None:
    for piece in footage:
        if steps := piece.best_example(reward, before, after):
            rewarded = piece.rewarded(reward)[steps]
            return clips.clip(piece[steps], objects, reward.names, OPTION_MS, rewarded)
    return None
