"""Finding a game's objects, and naming them by what they do."""

from collections import defaultdict
from dataclasses import dataclass, field
from statistics import median

import numpy as np

from changepoint.interaction import (
    Evidence,
    contact_evidence,
    control_evidence,
    find_turns,
    push_evidence,
)
from object_recognition.objects import touching_distance
from object_recognition.proposals.appearance import GroupProposal, Proposal
from object_recognition.proposals.survey import survey
from optionchain.naming import group_name, numbered_names
from optionchain.run import MAX_EXPLORING, NotYetFound
from rollouts.edges import ACTION
from rollouts.formats.folders import Rollouts
from rollouts.tracks import Tracks

MAX_OTHERS = 2
"""Single objects without a role that get a focus model; and as many crowds."""
MIN_PRESENCE = 0.2
"""The share of frames in which such an object must have been proposed."""
MIN_CROWD = 3
"""Objects of one size that are proposed apart, and yet make a crowd."""
PROMISING_Z = 1.5
ENOUGH_FOR_CONTROL = 5000
"""Random steps after which an action that has moved nothing never will."""


@dataclass
class Cast:
    """Proposals by name."""

    singles: dict[str, Proposal]
    crowds: dict[str, GroupProposal] = field(default_factory=dict)
    doubt: NotYetFound | None = None
    """Set if nothing was yet shown to be bounced or pushed by the first object."""
    promising: bool = False
    """Whether more play is likely to remove the doubt."""


def name_objects(rollouts: Rollouts, names: tuple[str, ...]) -> Cast:
    """What the action moves most, what that bounces or pushes most, and then the rest.

    Raises `NotYetFound` if nothing follows the action.
    """
    steps = min(len(rollouts), MAX_EXPLORING)
    actions, starts = rollouts.actions[:steps], rollouts.starts[:steps]
    proposals, throngs = survey(rollouts, np.arange(steps))
    paths = [proposal.path(steps) for proposal in proposals]
    controls = [control_evidence(actions, path, starts) for path in paths]
    if not any(evidence.significant for evidence in controls):
        raise NotYetFound(_nothing_controllable(proposals, throngs, controls), ENOUGH_FOR_CONTROL)
    # A missile follows the action closely too, but is seldom there.
    told = np.array([e.significant * (e.observed - e.chance) for e in controls])
    first = int(np.argmax(told * [len(proposal.blobs) for proposal in proposals]))

    def held(index: int) -> np.ndarray:
        """Two objects that touch make one blob, so each is taken to be where it last was."""
        return Tracks.from_sightings(["it"], paths[index][:, None], actions, starts).position("it")

    contacts, tail = {}, held(first)
    for index in sorted(set(range(len(paths))) - {first}):
        touch = touching_distance(proposals[first].size, proposals[index].size)
        bounces = contact_evidence(find_turns(paths[index], starts), paths[index], tail, touch)
        pushes = push_evidence(held(index), tail, starts, 1.5 * touch)
        contacts[index] = pushes if pushes.observed and not bounces.significant else bounces

    common = [i for i in contacts if len(proposals[i].blobs) >= MIN_PRESENCE * steps]
    alike = _alike([i for i in common if not contacts[i].significant], proposals)
    throngs = [_merged([proposals[i] for i in crowd]) for crowd in alike] + throngs
    throngs = [t for t in throngs if len(t) >= MIN_PRESENCE * steps][:MAX_OTHERS]
    contacts = {i: e for i, e in contacts.items() if not any(i in crowd for crowd in alike)}

    cast = Cast({names[0]: proposals[first]})
    for throng in throngs:
        cast.crowds[group_name([*names, *cast.crowds])] = throng
    likely = [i for i in contacts if i in common or contacts[i].observed > contacts[i].chance + 1]
    if not likely:
        cast.doubt = NotYetFound(
            f"No edge {names[0]}->{names[1]}: {names[0]} is the only single object found."
        )
        return cast
    second = max(
        likely, key=lambda i: (contacts[i].significant, contacts[i].observed > 0, contacts[i].z)
    )
    if not contacts[second].significant:
        cast.doubt = no_contact(contacts[second], names[0], names[1])
        cast.promising = contacts[second].z >= PROMISING_Z
    others = [proposals[i] for i in common if i in contacts and i != second][:MAX_OTHERS]
    cast.singles[names[1]] = proposals[second]
    cast.singles |= dict(zip(numbered_names(len(others), names), others, strict=True))
    return cast


def no_contact(evidence: Evidence, tail: str, head: str) -> NotYetFound:
    return NotYetFound(
        f"No edge {tail}->{head}: no object was seen to be bounced or pushed by {tail} clearly "
        "more often than by chance. The likeliest changed its motion beside it "
        f"{evidence.observed:.0f} times, where chance gives {evidence.chance:.1f}."
    )


def throng_size(throng: GroupProposal) -> tuple[int, int]:
    """The usual height and width of one of a crowd."""
    sizes = [blob.size for blobs in throng.values() for blob in blobs]
    return int(median(size[0] for size in sizes)), int(median(size[1] for size in sizes))


def _alike(indices: list[int], proposals: list[Proposal]) -> list[list[int]]:
    by_size = defaultdict(list)
    for index in indices:
        by_size[proposals[index].size].append(index)
    return [crowd for crowd in by_size.values() if len(crowd) >= MIN_CROWD]


def _merged(proposals: list[Proposal]) -> GroupProposal:
    throng: GroupProposal = defaultdict(list)
    for proposal in proposals:
        for t, blob in proposal.blobs.items():
            throng[t].append(blob)
    return dict(sorted(throng.items()))


def _nothing_controllable(
    proposals: list[Proposal], throngs: list[GroupProposal], controls: list[Evidence]
) -> str:
    seen = ["{}x{} px".format(*proposal.size) for proposal in proposals[:5]]
    seen += ["many of {}x{} px".format(*throng_size(throng)) for throng in throngs[:3]]
    if not seen:
        saw = "Nothing was seen to travel across a background that stands still."
    else:
        most = max((e.observed - e.chance for e in controls), default=0)
        saw = (
            f"Of {len(proposals) + len(throngs)} moving objects found ({', '.join(seen)}), none "
            f"responds to the actions: the most that they tell about any is {most:.2f} nats."
        )
    return (
        f"No edge from {ACTION}: nothing on the screen is controllable. {saw} Either the player "
        "was not found, or the environment seems to ignore its actions."
    )
