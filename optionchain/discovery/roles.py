"""Finding a game's objects, and naming them by what they do."""

from collections import defaultdict
from dataclasses import dataclass, field
from statistics import median

import numpy as np

from changepoint.interaction import (
    Evidence,
    bounce_evidence,
    control_evidence,
    push_evidence,
)
from object_recognition.objects import touching_distance
from object_recognition.proposals.appearance import GroupProposal, Proposal
from object_recognition.proposals.survey import survey
from optionchain.run.settings import NamingSettings
from options.training.budget import Budget
from rollouts.edges import ACTION, group_name, numbered_names
from rollouts.formats.folders import Rollouts
from rollouts.settings import Settings
from rollouts.tracks import Tracks

MIN_STEPS = 100
"""Fewer show nothing."""


@dataclass
class NamedProposals:
    singles: dict[str, Proposal] = field(default_factory=dict)
    crowds: dict[str, GroupProposal] = field(default_factory=dict)
    lack: str | None = None
    """Set if nothing follows the action, or if nothing is bounced or pushed by what does."""
    promising: bool = False
    """Whether more play is likely to show that."""


def name_objects(rollouts: Rollouts, names: tuple[str, ...], settings: Settings) -> NamedProposals:
    """What the action moves most, what that bounces or pushes most, and then the rest.

    These tests choose the objects that get a focus model. Edges are tested later, on their tracks.
    """
    steps, own = min(len(rollouts), settings[Budget].max_random_steps), settings[NamingSettings]
    if steps < MIN_STEPS:
        return NamedProposals(lack="There are too few steps to find anything.")
    actions, starts = rollouts.actions[:steps], rollouts.starts[:steps]
    proposals, groups = survey(rollouts, np.arange(steps), settings)
    paths = [proposal.path(steps) for proposal in proposals]
    controls = [control_evidence(actions, path, starts, settings) for path in paths]
    if not any(evidence.significant for evidence in controls):
        return NamedProposals(lack=_nothing_controllable(proposals, groups, controls))
    # A missile follows the action closely too, but is seldom there.
    told = np.array([e.observed - e.chance if e.significant else 0 for e in controls])
    first = int(np.argmax(told * [len(proposal.blobs) for proposal in proposals]))

    def held(index: int) -> np.ndarray:
        """Two objects that touch make one blob, so each is taken to be where it last was."""
        return Tracks.from_sightings(["it"], paths[index][:, None], actions, starts).position("it")

    contacts, tail = {}, held(first)
    for index in sorted(set(range(len(paths))) - {first}):
        touch = touching_distance(proposals[first].size, proposals[index].size)
        bounces = bounce_evidence(paths[index], tail, starts, touch, settings)
        pushes = push_evidence(held(index), tail, starts, 1.5 * touch, settings)
        contacts[index] = pushes if pushes.observed and not bounces.significant else bounces

    common = [i for i in contacts if len(proposals[i].blobs) >= own.min_presence * steps]
    alike = _alike([i for i in common if not contacts[i].significant], proposals, own.min_crowd)
    groups = [_merged([proposals[i] for i in crowd]) for crowd in alike] + groups
    groups = [t for t in groups if len(t) >= own.min_presence * steps][: own.max_crowds]
    contacts = {i: e for i, e in contacts.items() if not any(i in crowd for crowd in alike)}

    named = NamedProposals({names[0]: proposals[first]})
    for group in groups:
        named.crowds[group_name([*names, *named.crowds])] = group
    likely = [i for i in contacts if i in common or contacts[i].observed > contacts[i].chance + 1]
    if not likely:
        named.lack = f"No edge {names[0]}->{names[1]}: {names[0]} is the only single object found."
        return named
    second = max(
        likely, key=lambda i: (contacts[i].significant, contacts[i].observed > 0, contacts[i].z)
    )
    if not contacts[second].significant:
        named.lack = _no_contact(contacts[second], names[0], names[1])
        named.promising = contacts[second].z >= own.promising_z
    others = [proposals[i] for i in common if i in contacts and i != second][: own.max_others]
    named.singles[names[1]] = proposals[second]
    named.singles |= dict(zip(numbered_names(len(others), names), others, strict=True))
    return named


def _no_contact(evidence: Evidence, tail: str, head: str) -> str:
    return (
        f"No edge {tail}->{head}: no object was seen to be bounced or pushed by {tail} clearly "
        "more often than by chance. The likeliest changed its motion beside it "
        f"{evidence.observed:.0f} times, where chance gives {evidence.chance:.1f}."
    )


def group_size(group: GroupProposal) -> tuple[int, int]:
    """The usual height and width of one of a crowd."""
    sizes = [blob.size for blobs in group.values() for blob in blobs]
    return int(median(size[0] for size in sizes)), int(median(size[1] for size in sizes))


def _alike(indices: list[int], proposals: list[Proposal], least: int) -> list[list[int]]:
    by_size = defaultdict(list)
    for index in indices:
        by_size[proposals[index].size].append(index)
    return [crowd for crowd in by_size.values() if len(crowd) >= least]


def _merged(proposals: list[Proposal]) -> GroupProposal:
    group: GroupProposal = defaultdict(list)
    for proposal in proposals:
        for t, blob in proposal.blobs.items():
            group[t].append(blob)
    return dict(sorted(group.items()))


def _nothing_controllable(
    proposals: list[Proposal], groups: list[GroupProposal], controls: list[Evidence]
) -> str:
    seen = ["{}x{} px".format(*proposal.size) for proposal in proposals[:5]]
    seen += ["many of {}x{} px".format(*group_size(group)) for group in groups[:3]]
    if not seen:
        saw = "Nothing was seen to travel across a background that stands still."
    else:
        most = max((e.observed - e.chance for e in controls), default=0)
        saw = (
            f"Of {len(proposals) + len(groups)} moving objects found ({', '.join(seen)}), none "
            f"responds to the actions: the most that they tell about any is {most:.2f} nats."
        )
    return (
        f"No edge from {ACTION}: nothing on the screen is controllable. {saw} Either the player "
        "was not found, or the environment seems to ignore its actions."
    )
