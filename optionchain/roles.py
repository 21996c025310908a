"""Finding a game's objects, and naming them by what they do."""

import numpy as np

from changepoint.interaction import Evidence, contact_evidence, control_evidence, find_turns
from object_recognition.objects import touching_distance
from object_recognition.proposals import Proposal, propose_objects
from optionchain.naming import numbered_names
from optionchain.run import MAX_EXPLORING, NotYetFound
from rollouts.edges import ACTION
from rollouts.folders import Rollouts
from rollouts.tracks import Tracks

MAX_OTHERS = 2
"""Objects without a role that get a focus model."""
MIN_PRESENCE = 0.2
"""The share of frames in which such an object must have been proposed."""
ENOUGH_FOR_CONTROL = 5000
"""Random steps after which an action that has moved nothing never will."""


def name_objects(
    rollouts: Rollouts, names: tuple[str, ...], need_contact: bool
) -> dict[str, Proposal]:
    """Proposals by name: what the action moves most, what that turns most, and then the rest.

    Raises `NotYetFound` if nothing follows the action or, with `need_contact`, nothing is turned.
    """
    steps = min(len(rollouts), MAX_EXPLORING)
    actions, starts = rollouts.actions[:steps], rollouts.starts[:steps]
    proposals = propose_objects(rollouts, np.arange(steps))
    paths = [proposal.path(steps) for proposal in proposals]
    controls = [control_evidence(actions, path, starts) for path in paths]
    if not any(evidence.significant for evidence in controls):
        raise NotYetFound(
            f"No edge from {ACTION}: nothing on the screen is controllable. Of {len(proposals)} "
            "moving objects found, none responds to the actions, so the environment seems to "
            "ignore its actions.",
            ENOUGH_FOR_CONTROL,
        )
    first = int(np.argmax([e.significant * (e.observed - e.chance) for e in controls]))
    tail = Tracks.from_sightings(names[:1], paths[first][:, None], actions, starts).position(
        names[0]
    )
    contacts = {
        index: contact_evidence(
            find_turns(path, starts),
            path,
            tail,
            touching_distance(proposals[first].size, proposals[index].size),
        )
        for index, path in enumerate(paths)
        if index != first
    }
    named = {names[0]: proposals[first]}
    if not contacts:
        if need_contact:
            raise NotYetFound(
                f"No edge {names[0]}->{names[1]}: {names[0]} is the only object found."
            )
        return named
    second = max(
        contacts, key=lambda i: (contacts[i].significant, contacts[i].observed > 0, contacts[i].z)
    )
    if need_contact:
        require_contact(contacts[second], names[0], names[1])
    named[names[1]] = proposals[second]
    others = [proposals[index] for index in contacts if index != second]
    others = [p for p in others if len(p.blobs) >= MIN_PRESENCE * steps][:MAX_OTHERS]
    return named | dict(zip(numbered_names(len(others), names), others, strict=True))


def require_contact(evidence: Evidence, tail: str, head: str) -> None:
    """Raise `NotYetFound` unless the head turns beside the tail more often than by chance."""
    if not evidence.significant:
        raise NotYetFound(
            f"No edge {tail}->{head}: no object was seen to bounce off {tail} clearly more often "
            f"than by chance. The likeliest turned beside it {evidence.observed:.0f} times, where "
            f"chance gives {evidence.chance:.1f}."
        )
